//! Which queues there are, as the command server tells it.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context as _, bail};
use libmqm_sys::{self as mq, MQGMO, MQMD, MQPMO};
use mqseal_mqformat::lookup::Stored as Properties;
use mqseal_mqformat::pcf::{self, Parameter};
use mqseal_mqformat::{Shape, defaults, field};
use mqseal_mqi::Target;
use mqseal_property::{Lookup, Value};

use super::manager::{Manager, failure};
use super::queue::Queue;
use crate::brokers::Stored;
use crate::context::Refused;

/// How long the command server has to answer, in seconds.
const PATIENCE: i32 = 30;

/// Of the `SYSTEM.` queues, those that hold applications' messages. MQ lets nobody read some others.
const APPLICATIONS: [&str; 11] = [
    "AMQP.",
    "CLUSTER.TRANSMIT.",
    "DEAD.",
    "DEFAULT.",
    "FTE.",
    "JMS.",
    "MANAGED.",
    "MQTT.",
    "REST.",
    "RETAINED.",
    "SAMPLE.",
];

/// The local queues. One that only its alias's rule covers goes by that alias.
pub fn queues(manager: &Manager) -> anyhow::Result<BTreeSet<String>> {
    let policy = manager.policy();
    let is_covered = |name: &str| policy.find_with_dynamic(name).is_some();
    let mut queues = inquire(manager, mq::MQQT_LOCAL)?;
    queues.retain(|name| {
        let is_for_applications = |rest: &str| APPLICATIONS.iter().any(|it| rest.starts_with(it));
        name.strip_prefix("SYSTEM.").is_none_or(is_for_applications) || is_covered(name)
    });
    for alias in inquire(manager, mq::MQQT_ALIAS)?.into_iter().filter(|name| is_covered(name)) {
        match Queue::open(manager.mqi, &alias, mq::MQOO_BROWSE) {
            Ok(base) if !is_covered(&base.name) && queues.remove(&base.name) => {
                queues.insert(alias);
            }
            // It leads to a queue that is listed, or to no local queue.
            Ok(_)
            | Err(
                mq::MQRC_OPTION_NOT_VALID_FOR_TYPE
                | mq::MQRC_UNKNOWN_ALIAS_BASE_Q
                | mq::MQRC_ALIAS_BASE_Q_TYPE_ERROR
                | mq::MQRC_Q_TYPE_ERROR
                | mq::MQRC_UNKNOWN_OBJECT_NAME,
            ) => {}
            Err(reason) => return Err(failure("MQOPEN", &alias, reason)),
        }
    }
    Ok(queues)
}

/// The ids of the clear messages that only their topic's rule covers, by topic.
pub fn clear_publications(
    manager: &Manager,
    queues: &BTreeSet<String>,
) -> anyhow::Result<BTreeMap<String, Vec<String>>> {
    let (policy, mut all) = (manager.policy(), BTreeMap::<_, Vec<_>>::new());
    let has_topics = policy.rules.iter().any(|rule| !rule.topics.is_empty());
    for name in queues.iter().filter(|name| has_topics && policy.find_with_dynamic(name).is_none())
    {
        let Some(mut queue) = manager.open(name, mq::MQOO_BROWSE)? else { continue };
        queue.survey(&mut |message| {
            if message.stored() == Stored::Clear
                && let Some(Value::Text(topic)) =
                    Properties(&message.parts().properties()).value("mqps.Top").as_deref()
                && policy.rule_for_topic(topic).is_some()
            {
                all.entry(topic.clone()).or_default().push(message.id());
            }
        })?;
    }
    Ok(all)
}

/// Inquire Queue Names, for one `MQQT_*` type.
fn inquire(manager: &Manager, kind: i32) -> anyhow::Result<BTreeSet<String>> {
    let (mqi, name) = (manager.mqi, &manager.name);
    let unanswered = || {
        Refused(format!(
            "{name}'s command server does not answer, so its queues cannot be listed: start it \
             with `strmqcsv {name}`"
        ))
    };
    let open = |target: &mut Target, options| {
        let name = target.name.clone();
        Queue::open_target(mqi, target, options).map_err(|reason| failure("MQOPEN", &name, reason))
    };
    let commands = open(&mut Target::queue(pcf::COMMAND_QUEUE), mq::MQOO_OUTPUT)?;
    if commands.number(mq::MQIA_OPEN_INPUT_COUNT)? == 0 {
        bail!(unanswered());
    }
    let dynamic_name = "AMQ.MQSEAL.*".into();
    let mut model = Target { dynamic_name, ..Target::queue(pcf::MODEL_QUEUE) };
    let mut replies = open(&mut model, mq::MQOO_INPUT_EXCLUSIVE)?;
    let parameters = vec![
        (mq::MQCA_Q_NAME, Parameter::Text("*".into())),
        (mq::MQIA_Q_TYPE, Parameter::Number(kind)),
    ];
    let (kind, command) = (pcf::COMMAND, pcf::INQUIRE_Q_NAMES);
    let request = pcf::Message { kind, command, is_last: true, reason: 0, parameters };
    let mut md = MQMD {
        MsgType: mq::MQMT_REQUEST,
        ReplyToQ: field::padded(&model.name),
        Persistence: mq::MQPER_NOT_PERSISTENT,
        Expiry: PATIENCE * 10,
        ..defaults::MD
    };
    pcf::SHAPE.apply(&mut md);
    let mut pmo = MQPMO { Options: mq::MQPMO_NO_SYNCPOINT, ..defaults::PMO };
    let sent = mqi.put(commands.hobj, &mut md, &mut pmo, &request.build()).check();
    sent.map_err(|reason| failure("MQPUT", pcf::COMMAND_QUEUE, reason))?;

    let (options, mut names) = (mq::MQGMO_WAIT | mq::MQGMO_NO_SYNCPOINT, BTreeSet::new());
    let gmo = MQGMO { Options: options, WaitInterval: PATIENCE * 1000, ..defaults::GMO };
    loop {
        let reply = replies.get(gmo)?.ok_or_else(unanswered)?;
        let response = pcf::Message::read(Shape::of(&reply.md), &reply.data)
            .with_context(|| format!("{name}'s command server did not answer in PCF"))?;
        match (response.reason, response.parameter(pcf::Q_NAMES)) {
            (0, Some(Parameter::Names(more))) => names.extend(more.iter().cloned()),
            (0 | mq::MQRC_UNKNOWN_OBJECT_NAME, _) => {}
            (reason, _) => return Err(failure("Inquire Queue Names", name, reason)),
        }
        if response.is_last {
            names.remove(&model.name);
            return Ok(names);
        }
    }
}
