//! The broker's limits on memory hold for sealed messages.

use mqseal_tests::Site;

use crate::{clients, rule};

#[test]
fn a_backlog_with_large_properties_fits_a_small_heap() {
    let (mut clients, site) = (clients!(), Site::new(&rule("")));
    let mut broker = site.broker("broker");
    broker.settings.java.extend(["-Xmx256m", "-XX:+ExitOnOutOfMemoryError"].map(String::from));
    broker.settings.elements = "<destinationPolicy><policyMap/></destinationPolicy>
        <systemUsage><systemUsage><memoryUsage><memoryUsage percentOfJvmHeap='70'/></memoryUsage>
        <tempUsage><tempUsage limit='2 gb'/></tempUsage></systemUsage></systemUsage>"
        .into();
    broker.start();
    let whole = clients.run(&["Sizes.backlog", &broker.as_user("app"), "SEALED.Q", "14000"]);
    assert_eq!(whole, ["14000"]);
}

#[test]
fn a_producer_is_credited_with_what_it_counted() {
    let (mut clients, site) = (clients!(), Site::new(&rule("")));
    let mut broker = site.broker("broker");
    broker.settings.elements = "<destinationPolicy><policyMap><policyEntries>
        <policyEntry queue='>' memoryLimit='1mb'>
          <pendingQueuePolicy><vmQueueCursor/></pendingQueuePolicy>
        </policyEntry></policyEntries></policyMap></destinationPolicy>
        <destinationInterceptors><virtualDestinationInterceptor><virtualDestinations>
          <virtualTopic name='VirtualTopic.>'/>
          <compositeQueue name='INTO.PLAIN'><forwardTo><queue physicalName='PLAIN.IN'/></forwardTo></compositeQueue>
          <compositeQueue name='INTO.SEALED'><forwardTo><queue physicalName='SEALED.IN'/></forwardTo></compositeQueue>
        </virtualDestinations></virtualDestinationInterceptor></destinationInterceptors>"
        .into();
    broker.start();
    let who = broker.as_user("app");

    let [plain, sealed] = ["PLAIN.FULL", "SEALED.FULL"].map(|queue| {
        let seen = clients.run(&["Sizes.fill", &who, queue]);
        assert_eq!(seen[1], "0", "{queue}: {seen:?}");
        seen[0].parse::<u32>().unwrap()
    });
    // An envelope takes a little more of the queue's memory.
    assert!((plain * 2 / 3..=plain).contains(&sealed), "{sealed} against {plain}");

    for p in ["PLAIN", "SEALED"] {
        clients.receive(&who, &format!("Consumer.A.VirtualTopic.{p}"), "", 0);
    }
    // The broker credits a message once for each place that takes it.
    for to in ["#.Q", "topic://#.T", "INTO.#", "#.A,#.B,OTHER", "topic://VirtualTopic.#"] {
        let [plain, sealed] =
            ["PLAIN", "SEALED"].map(|p| clients.run(&["Sizes.credit", &who, &to.replace('#', p)]));
        assert_eq!(sealed, plain, "{to}");
    }
}
