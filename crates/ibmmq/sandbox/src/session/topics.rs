//! MQSUB, and publishing.

use std::sync::Arc;

use libmqm_sys::{self as mq, MQMD};
use mqseal_mqformat::MqProperty;
use mqseal_mqformat::options::check_subscribe;
use mqseal_mqi::{Hobj, Reason, Subscription};
use mqseal_property::Value;

use super::put::{Storing, identifier};
use super::{Handle, Route, Session, parse_selector};
use crate::store::{Access, Change, Message, State, Subscriber};
use crate::{Queue, QueueKind};

impl Session {
    /// Returns the handles of the queue and of the subscription.
    pub fn subscribe(&mut self, to: &mut Subscription, hobj: Hobj) -> Result<(Hobj, Hobj), Reason> {
        let manager = self.manager.clone();
        let mut store = manager.0.store.begin()?;
        let options = to.options;
        let has = |option| options & option != 0;
        check_subscribe(options)?;
        if has(mq::MQSO_DURABLE) && to.name.is_empty() {
            return Err(mq::MQRC_SUB_NAME_ERROR);
        }
        let name = if to.name.is_empty() { store.changes.to_string() } else { to.name.clone() };
        let subscriber = match store.subscribers.get(&name) {
            Some(existing) if has(mq::MQSO_RESUME) => self
                .holder(&store)
                .on_topic(&existing.topic, "resume")
                .map(|()| existing.clone())?,
            Some(existing) if has(mq::MQSO_ALTER) && existing.selector != to.selector => {
                return Err(mq::MQRC_SELECTOR_NOT_ALTERABLE);
            }
            Some(existing) if has(mq::MQSO_ALTER) => existing.clone(),
            Some(_) => return Err(mq::MQRC_SUB_ALREADY_EXISTS),
            None if has(mq::MQSO_CREATE) => self.create(&mut store, &name, to, hobj)?,
            None => return Err(mq::MQRC_NO_SUBSCRIPTION),
        };
        let Subscriber { topic, selector, queue, managed, .. } = subscriber;
        (to.topic, to.selector) = (topic, selector);
        let reading = mq::MQOO_INPUT_AS_Q_DEF | mq::MQOO_BROWSE;
        let handle = Handle::new(Route::Local(queue.clone()), &queue, reading);
        let hobj = if managed {
            self.add(&mut store, Handle { managed, options: reading | mq::MQOO_INQUIRE, ..handle })?
        } else if hobj == mq::MQHO_NONE {
            let opened = self.holder(&store).to_open(&queue, reading);
            opened
                .and_then(|()| self.add(&mut store, handle))
                .map_err(|_| mq::MQRC_INVALID_DESTINATION)?
        } else {
            hobj
        };
        Ok((hobj, self.add(&mut store, Handle::new(Route::Subscription(name), "", 0))?))
    }

    fn create(
        &self,
        store: &mut Access<'_>,
        name: &str,
        to: &Subscription,
        hobj: Hobj,
    ) -> Result<Subscriber, Reason> {
        parse_selector(&to.selector)?;
        let topic = join(store, &to.object, &to.topic)?;
        self.holder(store).on_topic(&topic, "sub")?;
        let owner = (to.options & mq::MQSO_DURABLE == 0).then_some(self.owner);
        let managed = to.options & mq::MQSO_MANAGED != 0;
        let given = self.handles.get(&hobj).filter(|handle| !handle.managed);
        let queue = match given.map(|handle| &handle.route) {
            _ if managed => {
                let kind = if owner.is_some() { "NDURABLE" } else { "DURABLE" };
                let name = format!("SYSTEM.MANAGED.{kind}.{:016X}", store.changes);
                store.change(Change::Define { queue: Queue::local(&name), owner })?;
                name
            }
            Some(Route::Local(queue)) => queue.clone(),
            _ => return Err(mq::MQRC_HOBJ_ERROR),
        };
        let subscriber = Subscriber { topic, selector: to.selector.clone(), queue, managed, owner };
        store.change(Change::Subscribe { name: name.into(), subscriber: subscriber.clone() })?;
        if to.options & mq::MQSO_NEW_PUBLICATIONS_ONLY == 0 {
            let retained = store.retained.clone();
            let mut storing = Storing::new(store, self.manager.config(), None);
            for (topic, message) in &retained {
                copy(&mut storing, &subscriber, topic, message, true)?;
            }
        }
        Ok(subscriber)
    }
}

pub(super) fn close(store: &mut Access<'_>, name: String, options: i32) -> Result<(), Reason> {
    let ends = |found: &&Subscriber| found.owner.is_some() || options & mq::MQCO_REMOVE_SUB != 0;
    match store.subscribers.get(&name).filter(ends) {
        Some(_) => store.change(Change::Unsubscribe { name }),
        None => Ok(()),
    }
}

/// The whole topic string: a topic object's, if one is named, and then `topic`.
pub(super) fn join(state: &State, object: &str, topic: &str) -> Result<String, Reason> {
    match state.queues.get(object).map(|found| &found.definition.kind) {
        Some(QueueKind::Topic(start)) if topic.is_empty() => Ok(start.clone()),
        Some(QueueKind::Topic(start)) => Ok(format!("{start}/{topic}")),
        _ if object.is_empty() && !topic.is_empty() => Ok(topic.into()),
        _ => Err(mq::MQRC_UNKNOWN_OBJECT_NAME),
    }
}

pub(super) fn publish(
    storing: &mut Storing<'_, '_>,
    topic: &str,
    message: &Arc<Message>,
    retain: bool,
) -> Result<(), Reason> {
    if retain {
        storing.store.change(Change::Retain { topic: topic.into(), message: message.clone() })?;
    }
    let all: Vec<_> = storing.store.subscribers.values().cloned().collect();
    all.iter().try_for_each(|subscriber| copy(storing, subscriber, topic, message, false))
}

/// Gives a subscriber its copy, if it wants one.
fn copy(
    storing: &mut Storing<'_, '_>,
    to: &Subscriber,
    topic: &str,
    message: &Message,
    retained: bool,
) -> Result<(), Reason> {
    let levels = |text| str::split(text, '/').collect::<Vec<_>>();
    if !fits(&levels(&to.topic), &levels(topic)) {
        return Ok(());
    }
    let mut attached = message.attached.clone();
    attached.retain(|property| !matches!(property.name.as_str(), "mqps.Top" | "mqps.Ret"));
    attached.push(MqProperty::new("mqps.Top", Value::Text(topic.into())));
    attached.extend(retained.then(|| MqProperty::new("mqps.Ret", Value::Bool(true))));
    let md = MQMD { MsgId: identifier(storing.config, 4, storing.store.changes), ..message.md };
    let copy = Message::new(md, attached, message.data.clone());
    match parse_selector(&to.selector)? {
        Some(selector) if !copy.matches(&md, &selector) => Ok(()),
        _ => storing.store(&to.queue, Arc::new(copy)),
    }
}

fn fits(filter: &[&str], topic: &[&str]) -> bool {
    match (filter, topic) {
        (["#", rest @ ..], _) => (0..=topic.len()).any(|skipped| fits(rest, &topic[skipped..])),
        ([wanted, rest @ ..], [level, deeper @ ..]) => {
            (*wanted == "+" || wanted == level) && fits(rest, deeper)
        }
        _ => filter.is_empty() && topic.is_empty(),
    }
}
