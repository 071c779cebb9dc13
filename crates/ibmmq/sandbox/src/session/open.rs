//! MQOPEN, MQCLOSE and MQINQ.

use libmqm_sys as mq;
use mqseal_mqformat::options::check_open;
use mqseal_mqformat::pcf;
use mqseal_mqformat::routing::Destination;
use mqseal_mqi::{Hobj, Reason, Target};

use super::{Handle, INPUT, Route, Session, commands, parse_selector, topics};
use crate::authority::Holder;
use crate::store::{Change, State};
use crate::{Queue, QueueKind};
use Attribute::{Name, Number, Unfit};

/// An attribute that MQINQ gives.
pub(crate) enum Attribute {
    Number(i32),
    Name(String),
    /// This type of queue has no such attribute.
    Unfit,
}

impl Session {
    /// Also returns how each queue of a distribution list fared.
    pub fn open(
        &mut self,
        target: &mut Target,
        options: i32,
    ) -> Result<(Hobj, Vec<Reason>), Reason> {
        let reads = options & (INPUT | mq::MQOO_BROWSE) != 0;
        check_open(options)?;
        if self.manager.config().max_handles.is_some_and(|most| self.handles.len() >= most) {
            return Err(mq::MQRC_HANDLE_NOT_AVAILABLE);
        }
        let selector = parse_selector(&target.selector)?;
        if selector.is_some() && !reads {
            return Err(mq::MQRC_SELECTOR_INVALID_FOR_TYPE);
        }
        let manager = self.manager.clone();
        let (here, mut store) = (&manager.config().name, manager.0.store.begin()?);
        let alternate = options & mq::MQOO_ALTERNATE_USER_AUTHORITY != 0;
        alternate.then(|| self.holder(&store).on_manager("altusr")).transpose()?;
        let user = &if alternate { &target.alternate_user } else { &self.user }.clone();
        if let Some(queue) = commands::default_object(&target.name)
            && !store.queues.contains_key(&queue.name)
        {
            store.change(Change::Define { queue, owner: None })?;
        }
        let model = store.queues.get(&target.name).map(|queue| &queue.definition);
        let model = model.filter(|queue| queue.kind == QueueKind::Model).cloned();
        if let Some(model) = &model {
            Holder { state: &store, user }.to_open(&model.name, options)?;
            let unique = format!("{:016X}", store.changes);
            let name = target.dynamic_name.replace('*', &unique);
            if !Queue::is_valid_name(&name) || store.queues.contains_key(&name) {
                return Err(mq::MQRC_DYNAMIC_Q_NAME_ERROR);
            }
            let queue = Queue { name: name.clone(), kind: QueueKind::Local, ..model.clone() };
            store.change(Change::Define { queue, owner: Some(self.owner) })?;
            target.name = name;
        }
        let holder = Holder { state: &store, user };
        let resolve = |queue, there: &str| {
            let route = resolve(&store, here, queue, there, options)?;
            // A name on another queue manager is checked on the transmission queue.
            let checked = if there.is_empty() || there == here { queue } else { there };
            // Whoever makes a dynamic queue has every authority on it.
            let made = model.is_some()
                || self.handles.values().any(|it| it.temporary && it.named == checked);
            if made { Ok(route) } else { holder.to_open(checked, options).map(|()| route) }
        };
        let route = match target.kind {
            mq::MQOT_Q if !target.list.is_empty() => Route::List(
                target.list.iter().map(|to| resolve(&to.queue, &to.queue_manager)).collect(),
            ),
            mq::MQOT_Q => resolve(&target.name, &target.queue_manager)?,
            mq::MQOT_TOPIC => Route::Topic(topics::join(&store, &target.name, &target.topic)?),
            mq::MQOT_Q_MGR if options & mq::MQOO_OUTPUT != 0 => {
                return Err(mq::MQRC_OPTION_NOT_VALID_FOR_TYPE);
            }
            mq::MQOT_Q_MGR => holder.on_manager("inq").map(|()| Route::List(Vec::new()))?,
            _ => return Err(mq::MQRC_OBJECT_TYPE_ERROR),
        };
        if reads && !matches!(route, Route::Local(_)) {
            return Err(mq::MQRC_OPTION_NOT_VALID_FOR_TYPE);
        }
        if let Route::Local(queue) = &route
            && options & INPUT != 0
        {
            let is_exclusive = options & mq::MQOO_INPUT_EXCLUSIVE != 0;
            let rivals = if is_exclusive { INPUT } else { mq::MQOO_INPUT_EXCLUSIVE };
            if store.open_count(queue, rivals) > 0 {
                return Err(mq::MQRC_OBJECT_IN_USE);
            }
        }
        let local = |queue: &str| Destination { queue: queue.into(), queue_manager: here.clone() };
        let mut responses = Vec::new();
        match &route {
            Route::Local(queue) => target.resolved = local(queue),
            Route::Remote(to) if options & mq::MQOO_RESOLVE_LOCAL_Q != 0 => {
                target.resolved = local(&to.queue_manager);
            }
            Route::Remote(to) => target.resolved = to.clone(),
            Route::Topic(topic) => {
                holder.on_topic(topic, "pub")?;
                target.resolved_topic = Some(topic.clone());
            }
            Route::List(all) => {
                responses.extend(all.iter().map(|one| one.as_ref().err().map_or(0, |why| *why)));
            }
            Route::Subscription(_) => {}
        }
        if !responses.is_empty() && !responses.contains(&0) {
            return Err(responses[0]);
        }
        let handle = Handle::new(route, &target.name, options);
        let handle = Handle { selector, temporary: model.is_some(), ..handle };
        Ok((self.add(&mut store, handle)?, responses))
    }

    /// Only a dynamic queue can be deleted by a close.
    pub fn check_close(&self, hobj: Hobj, options: i32) -> Result<(), Reason> {
        let handle = self.handles.get(&hobj).ok_or(mq::MQRC_HOBJ_ERROR)?;
        let deletes = options & (mq::MQCO_DELETE | mq::MQCO_DELETE_PURGE) != 0;
        if deletes && !handle.temporary { Err(mq::MQRC_OPTION_NOT_VALID_FOR_TYPE) } else { Ok(()) }
    }

    pub fn close(&mut self, hobj: Hobj, options: i32) -> Result<(), Reason> {
        let mut handle = self.handles.remove(&hobj).ok_or(mq::MQRC_HOBJ_ERROR)?;
        let mut store = self.manager.0.store.begin()?;
        if store.open.contains_key(&(self.owner, hobj)) {
            store.change(Change::Close { owner: self.owner, handle: hobj })?;
        }
        match handle.route {
            Route::Local(queue) if handle.temporary => store.change(Change::Delete { queue }),
            Route::Local(queue) => handle.position.unlock(&mut store, &queue),
            Route::Subscription(name) => topics::close(&mut store, name, options),
            _ => Ok(()),
        }
    }

    /// A number, or a name.
    pub fn inquire(&self, hobj: Hobj, attribute: i32) -> Result<Attribute, Reason> {
        let handle = self.handles.get(&hobj).ok_or(mq::MQRC_HOBJ_ERROR)?;
        if handle.options & mq::MQOO_INQUIRE == 0 {
            return Err(mq::MQRC_NOT_OPEN_FOR_INQUIRE);
        }
        let (config, store) = (self.manager.config(), self.manager.0.store.begin()?);
        let Some(queue) = store.queues.get(&handle.named) else {
            return match attribute {
                mq::MQIA_CODED_CHAR_SET_ID => Ok(Number(config.ccsid)),
                mq::MQIA_MAX_MSG_LENGTH => Ok(Number(config.max_length as i32)),
                mq::MQIA_MAX_UNCOMMITTED_MSGS => {
                    Ok(Number(config.max_uncommitted.unwrap_or(999_999_999) as i32))
                }
                mq::MQCA_Q_MGR_NAME => Ok(Name(config.name.clone())),
                _ => Err(mq::MQRC_SELECTOR_ERROR),
            };
        };
        let definition = &queue.definition;
        let of_local = match attribute {
            mq::MQCA_Q_NAME => return Ok(Name(definition.name.clone())),
            mq::MQIA_PROPERTY_CONTROL => return Ok(Number(definition.propctl)),
            mq::MQIA_CURRENT_Q_DEPTH => Number(queue.depth() as i32),
            mq::MQIA_OPEN_INPUT_COUNT => {
                let is_served =
                    handle.named == pcf::COMMAND_QUEUE && !config.command_server_stopped;
                Number(store.open_count(&handle.named, INPUT) as i32 + i32::from(is_served))
            }
            mq::MQIA_OPEN_OUTPUT_COUNT => {
                Number(store.open_count(&handle.named, mq::MQOO_OUTPUT) as i32)
            }
            mq::MQIA_MSG_DELIVERY_SEQUENCE => Number(mq::MQMDS_PRIORITY),
            mq::MQIA_DEFINITION_TYPE if queue.owner.is_some() => {
                Number(mq::MQQDT_TEMPORARY_DYNAMIC)
            }
            mq::MQIA_DEFINITION_TYPE => Number(mq::MQQDT_PREDEFINED),
            mq::MQIA_MAX_MSG_LENGTH => Number(definition.max_length as i32),
            mq::MQCA_BACKOUT_REQ_Q_NAME => Name(definition.backout_queue.clone()),
            mq::MQCA_STREAM_QUEUE_NAME => Name(definition.stream_queue.clone()),
            _ => return Err(mq::MQRC_SELECTOR_ERROR),
        };
        Ok(if definition.kind == QueueKind::Local { of_local } else { Unfit })
    }
}

/// Follows a name to where its messages go. Authority is checked on the name that was given.
pub(super) fn resolve(
    state: &State,
    here: &str,
    name: &str,
    there: &str,
    options: i32,
) -> Result<Route, Reason> {
    let remote = |queue: &str, there: &str| {
        let to = Destination { queue: queue.into(), queue_manager: there.into() };
        let known = state.queues.contains_key(there);
        if known { Ok(Route::Remote(to)) } else { Err(mq::MQRC_UNKNOWN_REMOTE_Q_MGR) }
    };
    if !there.is_empty() && there != here {
        return remote(name, there);
    }
    let find = |name: &str| state.queues.get(name).map(|queue| &queue.definition);
    let named = find(name).ok_or(mq::MQRC_UNKNOWN_OBJECT_NAME)?;
    if named.denied & options != 0 {
        return Err(mq::MQRC_NOT_AUTHORIZED);
    }
    let base = match &named.kind {
        QueueKind::Alias(base) => find(base).ok_or(mq::MQRC_UNKNOWN_ALIAS_BASE_Q)?,
        QueueKind::Topic(_) => return Err(mq::MQRC_UNKNOWN_OBJECT_NAME),
        _ => named,
    };
    match &base.kind {
        QueueKind::Local => Ok(Route::Local(base.name.clone())),
        QueueKind::Remote { queue, queue_manager } => remote(queue, queue_manager),
        QueueKind::Topic(topic) => Ok(Route::Topic(topic.clone())),
        QueueKind::Alias(_) => Err(mq::MQRC_ALIAS_BASE_Q_TYPE_ERROR),
        QueueKind::Model => Err(mq::MQRC_Q_TYPE_ERROR),
    }
}
