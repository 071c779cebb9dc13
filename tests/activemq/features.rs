//! Each of the broker's features behaves the same with the plugin, or is warned of in its log.

mod table;

use std::collections::BTreeSet;
use std::fs;
use std::net::UdpSocket;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use mqseal_tests::activemq::{Broker, Clients};
use mqseal_tests::ibmmq::{eventually, settle};
use mqseal_tests::{Site, files_holding, tool};

use crate::{clients, rule};
use table::{Class, Feature, Host, TRIED};

const BEAN: &str = "bean xmlns='http://www.springframework.org/schema/beans'";

/// The properties that the features read.
const CLEAR: &str = "properties.clear = ['n', 'key', 'barred', 'PTP_CLIENTID']";

/// A feature on a destination of its own.
struct Trial {
    feature: &'static Feature,
    is_covered: bool,
    name: String,
}

impl Trial {
    fn all(host: Host) -> Vec<Self> {
        let features = TRIED.iter().enumerate().filter(|(_, it)| it.host == host);
        let both = features.flat_map(|(row, feature)| {
            [("SEALED", true), ("PLAIN", false)].map(|(side, is_covered)| Self {
                feature,
                is_covered,
                name: format!("{side}.{}.{row:02}", feature.name),
            })
        });
        both.collect()
    }

    fn kind_and_method(&self) -> (&str, &str) {
        self.feature.scenario.split_once(' ').unwrap()
    }

    fn destination(&self) -> String {
        format!("{}://{}", self.kind_and_method().0, self.name)
    }

    fn entry(&self) -> String {
        let Feature { name, attributes, element, children, .. } = self.feature;
        let element = element.map(|(parent, own)| format!("<{parent}><{name} {own}/></{parent}>"));
        let (kind, element) = (self.kind_and_method().0, element.unwrap_or_default());
        format!("<policyEntry {kind}='{{}}' {attributes}>{element}{children}</policyEntry>")
            .replace("{}", &self.name)
    }
}

/// Runs each trial's own scenario, or else `method`.
fn run(clients: &mut Clients, broker: &Broker, trials: &[&Trial], method: &str) -> Vec<String> {
    let scenario = |trial: &&Trial| {
        let method = if method.is_empty() { trial.kind_and_method().1 } else { method };
        format!("{method} {}", trial.destination())
    };
    let scenarios: Vec<_> = trials.iter().map(scenario).collect();
    let seen = clients.run(&["Features.run", &broker.as_user("app"), &scenarios.join(",")]);
    assert_eq!(seen.len(), trials.len());
    seen
}

/// A broker with the trials' policy entries, and the classes that they name.
fn broker_for(site: &Site, trials: &[Trial]) -> Broker {
    let mut broker = site.broker("broker");
    let path = tool("activemq-clients").unwrap();
    let classes = Path::new(path.to_str().unwrap().split(':').next().unwrap());
    for class in fs::read_dir(classes).unwrap().flatten() {
        if class.file_name().to_string_lossy().starts_with("FeatureBeans") {
            fs::copy(class.path(), broker.dir.join("conf").join(class.file_name())).unwrap();
        }
    }
    broker.settings.attributes = "populateJMSXUserID='true'".into();
    broker.settings.elements = format!(
        "<destinationPolicy><policyMap><policyEntries>{}</policyEntries></policyMap></destinationPolicy>",
        trials.iter().map(Trial::entry).collect::<String>()
    );
    broker
}

/// Runs the trials without the plugin and then with it, and leaves the second broker running.
fn compare(clients: &mut Clients, site: &Site, broker: &mut Broker, trials: &[Trial]) {
    let trials: Vec<_> = trials.iter().collect();
    let plugins = broker.settings.first_plugins.clone();
    broker.settings.first_plugins = plugins.replace(&site.bean(), "");
    broker.start();
    let without = run(clients, broker, &trials, "");
    broker.kill();
    fs::remove_dir_all(broker.data()).unwrap();
    fs::remove_file(broker.dir.join("activemq.log")).unwrap();
    broker.settings.first_plugins = plugins;
    broker.start();
    let with = run(clients, broker, &trials, "");

    let mut faults = Vec::new();
    for ((trial, without), with) in trials.iter().zip(without).zip(with) {
        let differs = trial.is_covered && matches!(trial.feature.class, Class::Differs(_));
        let worked = without.split('|').next() == Some(trial.feature.gives);
        let finished = !with.starts_with("threw") && !with.contains("nothing");
        if !worked || !finished || differs == (with == without) {
            faults.push(format!("{}\n without: {without:.500}\n with:    {with:.500}", trial.name));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

/// What the plugin has said of the configuration.
pub(crate) fn warnings(broker: &Broker) -> Vec<String> {
    let log = broker.log();
    let said = log.lines().filter_map(|line| line.split_once(" WARN mqseal: "));
    said.map(|(_, text)| text.to_owned()).filter(|text| text.contains("To mend it")).collect()
}

#[test]
fn most_features_behave_the_same_and_are_not_warned_of() {
    let (mut clients, site, trials) = (clients!(), Site::new(&rule("")), Trial::all(Host::Quiet));
    let mut broker = broker_for(&site, &trials);
    let store = |filter| {
        format!(
            "<filteredKahaDB {filter}><persistenceAdapter>
               <kahaDB journalMaxFileLength='1mb' enableJournalDiskSyncs='false'/>
             </persistenceAdapter></filteredKahaDB>"
        )
    };
    broker.settings.elements += &format!(
        "<persistenceAdapter><mKahaDB directory='{}/stores'><filteredPersistenceAdapters>{}{}
         </filteredPersistenceAdapters></mKahaDB></persistenceAdapter>",
        broker.data().display(),
        store("topic='>'"),
        store("")
    );
    broker.settings.last_plugins = "<loggingBrokerPlugin/><destinationPathSeparatorPlugin/>
        <timeStampingBrokerPlugin zeroExpirationOverride='3600000'/>
        <discardingDLQBrokerPlugin dropAll='false' dropOnly='.*discardingDLQ.*'/>
        <redeliveryPlugin><redeliveryPolicyMap><redeliveryPolicyMap><redeliveryPolicyEntries>
          <redeliveryPolicy queue='*.redeliveryPlugin.*' maximumRedeliveries='9'/>
        </redeliveryPolicyEntries></redeliveryPolicyMap></redeliveryPolicyMap></redeliveryPlugin>"
        .into();
    compare(&mut clients, &site, &mut broker, &trials);

    let durables: Vec<_> = trials.iter().filter(|it| it.kind_and_method().1 == "durable").collect();
    run(&mut clients, &broker, &durables, "leave");
    broker.stop();
    broker.start();
    for (trial, seen) in durables.iter().zip(run(&mut clients, &broker, &durables, "resume")) {
        assert!(seen.starts_with("1 3 99|"), "{}: {seen}", trial.name);
    }
    broker.stop();
    for marker in ["SECRET", "RENAMED"] {
        assert!(!broker.holding(&format!("{marker}-PLAIN")).is_empty());
        let leaks = broker.holding(&format!("{marker}-SEALED"));
        assert!(leaks.is_empty(), "{leaks:?}");
    }
    assert_eq!(warnings(&broker), [""; 0]);
}

#[test]
fn a_broker_that_stores_in_memory_differs_only_in_the_traced_path() {
    let (mut clients, site, trials) = (clients!(), Site::new(&rule("")), Trial::all(Host::Memory));
    let mut broker = broker_for(&site, &trials);
    broker.settings.elements +=
        "<persistenceAdapter><memoryPersistenceAdapter/></persistenceAdapter>";
    broker.settings.last_plugins =
        "<forcePersistencyModeBrokerPlugin persistenceFlag='true'/><traceBrokerPathPlugin/>".into();
    compare(&mut clients, &site, &mut broker, &trials);
    let said = warnings(&broker);
    assert!(said.len() == 1 && said[0].starts_with("traceBrokerPathPlugin"), "{said:?}");
    assert!(said[0].contains("encrypt_rfh2_header = false"), "{said:?}");
    try_remedies(&mut clients, &site, &broker, &trials);
}

/// A port that takes a trace, and whether a covered message has come to it.
fn trace_listener() -> (u16, Arc<AtomicBool>) {
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    let (port, leaked) = (socket.local_addr().unwrap().port(), Arc::new(AtomicBool::new(false)));
    let seen = leaked.clone();
    std::thread::spawn(move || {
        let mut packet = vec![0; 1 << 16];
        while let Ok(length) = socket.recv(&mut packet) {
            if memchr::memmem::find(&packet[..length], b"TRACED-SEALED").is_some() {
                seen.store(true, Ordering::Relaxed);
            }
        }
    });
    (port, leaked)
}

/// The warnings about a trial's feature, which for a policy entry name its destination.
fn about<'a>(trial: &Trial, said: &'a [String]) -> Vec<&'a String> {
    let name = trial.feature.name;
    let own = format!("{name} on {} ", trial.destination());
    let is_general =
        |it: &str| it.starts_with(&format!("{name} ")) && !it.starts_with(&format!("{name} on "));
    said.iter().filter(|it| it.starts_with(&own) || trial.is_covered && is_general(it)).collect()
}

/// Follows each warning whose remedy is in the policy, after which the messages come as they should.
fn try_remedies(clients: &mut Clients, site: &Site, broker: &Broker, trials: &[Trial]) {
    let remedies = [
        ("properties.clear", rule(CLEAR)),
        ("plaintext = \"allow\"", rule("plaintext = 'allow'")),
        ("encrypt_rfh2_header", rule("encrypt_rfh2_header = false")),
    ];
    for (remedy, rules) in remedies {
        let is_mended = |it: &&Trial| it.is_covered && it.feature.class == Class::Differs(remedy);
        let mended: Vec<_> = trials.iter().filter(is_mended).collect();
        if mended.is_empty() {
            continue;
        }
        site.set_rules(&rules);
        settle();
        for (trial, seen) in mended.iter().zip(run(clients, broker, &mended, "")) {
            assert_eq!(seen.split('|').next(), Some(trial.feature.gives), "{}", trial.name);
        }
    }
}

#[test]
fn the_rest_are_warned_of_once_and_only_where_a_rule_reaches() {
    let (mut clients, site, trials) = (clients!(), Site::new(&rule("")), Trial::all(Host::Warned));
    let (mut broker, (port, traced)) = (broker_for(&site, &trials), trace_listener());
    let cache = broker.data().join("selectors");
    broker.settings.elements += &format!(
        "<destinationInterceptors><mirroredQueue prefix='Mirror.'/></destinationInterceptors>
         <messageAuthorizationPolicy><{BEAN} class='FeatureBeans$Authorization'/></messageAuthorizationPolicy>"
    );
    broker.settings.first_plugins.insert_str(0, "<destinationPathSeparatorPlugin/>");
    broker.settings.last_plugins = format!(
        "<loggingBrokerPlugin logProducerEvents='true'/><statisticsBrokerPlugin/>
         <virtualSelectorCacheBrokerPlugin persistFile='{}'/>
         <{BEAN} class='FeatureBeans$LoopbackTrace'><property name='destination' value='udp://127.0.0.1:{port}'/></bean>",
        cache.display()
    );
    compare(&mut clients, &site, &mut broker, &trials);

    assert!(broker.log().contains("SECRET-SEALED.loggingBrokerPlugin"));
    eventually(|| {
        clients.send(&broker.as_user("app"), "SEALED.TRACED", "TRACED-SEALED", "");
        traced.load(Ordering::Relaxed)
    });
    let stored = |text| !files_holding(&broker.data().join("kahadb"), text).is_empty();
    assert!(stored("SECRET-PLAIN") && stored("RENAMED-SEALED") && !stored("SECRET-SEALED"));

    let at_start = warnings(&broker);
    for trial in &trials {
        if let Class::Differs(remedy) | Class::Leaks(remedy) = trial.feature.class {
            let said = about(trial, &at_start);
            assert_eq!(said.len(), usize::from(trial.is_covered), "{}: {at_start:#?}", trial.name);
            assert!(said.iter().all(|it| it.contains(remedy)), "{said:?}");
        }
    }
    assert!(!at_start.concat().contains("PLAIN"), "{at_start:#?}");

    let more = "[[protect]]\nname = 'more'\ntopics = ['PLAIN/uniquePropertyMessageEvictionStrategy/#']\nallow.get = ['user:app']\n";
    site.set_rules(&(rule("") + more));
    eventually(|| warnings(&broker).len() > at_start.len());
    settle();
    let later = warnings(&broker).split_off(at_start.len());
    assert!(later.len() == 1 && later[0].contains("topic://PLAIN.uniqueProperty"), "{later:#?}");

    try_remedies(&mut clients, &site, &broker, &trials);
    broker.stop();
    assert!(!files_holding(&cache, "SECRET-SEALED").is_empty());

    site.run(&["audit", "verify"]).ok();

    site.set_rules(&rule(CLEAR));
    let said = warnings(&broker).len();
    broker.start();
    let mended = warnings(&broker).split_off(said).concat();
    assert!(
        mended.contains("messageAuthorizationPolicy") && !mended.contains("is sealed"),
        "{mended}"
    );
    broker.stop();

    site.set_rules("");
    let before = warnings(&broker);
    broker.start();
    assert_eq!(warnings(&broker), before);
}

#[test]
fn every_element_of_the_schema_is_classed() {
    let mut clients = clients!();
    let jar = tool("activemq").unwrap().join("optional");
    let schema = clients.run(&["Schema.elements", jar.to_str().unwrap()]);
    assert!(schema.len() > 100, "{schema:?}");
    let mut classed: BTreeSet<_> = TRIED.iter().map(|feature| feature.name).collect();
    let lists = [
        table::SAME_ELSEWHERE,
        table::CAUGHT_ELSEWHERE,
        table::NOT_TRIED,
        table::NEVER_MEETS_A_MESSAGE,
    ];
    for name in lists.into_iter().flat_map(str::split_whitespace) {
        assert!(classed.insert(name), "{name} is classed twice");
    }
    let unclassed: Vec<_> = schema.iter().filter(|it| !classed.contains(it.as_str())).collect();
    assert!(unclassed.is_empty(), "{unclassed:?}");
}
