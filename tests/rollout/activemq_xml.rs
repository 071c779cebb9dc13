//! `doctor` on `activemq.xml`.

use mqseal_tests::{Site, installed, tool};

use crate::{RULES, findings, shell};

const LOGIN: &str = "<jaasAuthenticationPlugin configuration='activemq'/>";

fn site() -> Option<Site> {
    tool("activemq")?;
    let site = Site::new(RULES);
    shell(site.dir(), &format!("cp -r '{}' lib", installed("lib/mqseal/activemq").display()));
    Some(site)
}

fn xml(beans: &str, plugins: &str, elements: &str) -> String {
    format!(
        "<beans xmlns='http://www.springframework.org/schema/beans'>{beans}
         <broker xmlns='http://activemq.apache.org/schema/core'>{elements}
         <plugins>{plugins}</plugins></broker></beans>"
    )
}

#[test]
fn the_bean_must_be_first_and_name_this_policy() {
    let Some(site) = site() else { return };
    let (bean, policy) = (site.bean(), site.policy().display().to_string());
    let good = format!("{bean}{LOGIN}");
    for (plugins, found) in [
        (good.clone(), ""),
        (format!("<!-- {bean} -->{LOGIN}"), "problem not-loaded"),
        (format!("{LOGIN}{bean}"), "problem plugin-order"),
        (format!("{good}{bean}"), "problem loaded-twice"),
        (bean.clone(), "problem no-authentication"),
        (good.replace(&policy, "/etc/hostname"), "problem other-policy"),
        (good.replace(&policy, "${activemq.conf}/policy.toml"), "unchecked not-understood"),
        (good.replace("xmlns=", "id="), "problem bean"),
        (format!("{good}<loggingBrokerPlugin logAll='true'/>"), "problem traces-plaintext"),
        (format!("{good}<loggingBrokerPlugin logAll='false' logConnectionEvents='true'/>"), ""),
    ] {
        assert_eq!(findings(&site, xml("", &plugins, "")).join(", "), found, "{plugins}");
    }
    let named = bean.replace("<bean ", "<bean id='seal' ");
    assert_eq!(findings(&site, xml(&named, &format!("<ref bean='seal'/>{LOGIN}"), "")), [""; 0]);
    shell(site.dir(), "echo >>lib/mqseal-activemq.jar; rm lib/*.so");
    assert_eq!(findings(&site, xml("", &good, "")), ["warning other-version", "problem missing"]);
}

#[test]
fn destinations_that_a_rule_misses_are_named() {
    let Some(site) = site() else { return };
    let plugins = format!("{}{LOGIN}", site.bean());
    let declared = |name| format!("<destinations><queue physicalName='{name}'/></destinations>");
    let composite = |attributes, targets: &str| {
        let targets = targets.split(' ').map(|name| format!("<queue physicalName='{name}'/>"));
        let targets: String = targets.collect();
        format!("<compositeQueue {attributes}><forwardTo>{targets}</forwardTo></compositeQueue>")
    };
    for (elements, found) in [
        (declared("OTHER,PAY.IN"), ""),
        (declared("PAYMENTS.IN"), "warning matches-nothing"),
        (declared("pay.in"), "problem matches-nothing"),
        (composite("name='IN'", "PAY.A PAY.B"), ""),
        (composite("name='IN'", "A B"), ""),
        (composite("name='IN'", "PAY.A COPY"), "problem missed-forward"),
        (composite("name='IN' forwardOnly='false'", "PAY.A"), "problem missed-forward"),
        (composite("name='PAY.IN'", "COPY"), "warning missed-forward"),
        ("<virtualTopic name='T.>' prefix='PAY.*.'/>".into(), "warning missed-subscription"),
        ("<networkConnector userName='bridge'/>".into(), "warning bridge"),
    ] {
        assert_eq!(findings(&site, xml("", &plugins, &elements)).join(", "), found, "{elements}");
    }
}
