//! MQPUT.

use std::sync::Arc;

use libmqm_sys::{self as mq, MQMD, MQPMO};
use mqseal_mqformat::{MqProperty, Shape, chain, field, format, properties, routing};
use mqseal_mqi::{Hobj, Reason};

use super::open::resolve;
use super::{Handle, Route, Session, check_unit, commands, now, reports, topics};
use crate::Config;
use crate::store::{Access, Change, Message, Owner};

/// The queue manager's side of one put.
pub(super) struct Storing<'a, 'b> {
    pub store: &'a mut Access<'b>,
    pub config: &'a Config,
    /// Whose unit of work it belongs to.
    pub unit: Option<Owner>,
    /// It is outside a unit of work that its connection has under way.
    beside_unit: bool,
}

impl Session {
    /// Returns how each queue of a distribution list fared.
    pub fn put(
        &mut self,
        hobj: Hobj,
        md: &mut MQMD,
        pmo: &mut MQPMO,
        attached: Vec<MqProperty>,
        data: &[u8],
    ) -> Result<Vec<Reason>, Reason> {
        let handle = self.handles.get_mut(&hobj).ok_or(mq::MQRC_HOBJ_ERROR)?;
        check(handle, md, pmo)?;
        let config = self.manager.config();
        let mut stored = *md;
        let data = &data[routing::absorb_mde(&mut stored, data)..];
        let shape = Shape::of(&stored).inheriting(config.ccsid);
        properties::check_put(shape, data, pmo.Version >= 3)?;
        properties::merge(shape, data, &attached)?;
        let mut data = data.to_vec();
        chain::resolve_inherited(shape, &mut data);

        let mut store = self.manager.0.store.begin()?;
        let id = |kind| identifier(config, kind, store.changes);
        let mut group = handle.putting;
        fill_identity(&mut stored, pmo.Options, &mut group, id);
        fill_context(&mut stored, pmo.Options, &self.user);
        let outputs = MQMD { Version: md.Version, ..stored };
        shape.apply(&mut stored);
        fill_defaults(&mut stored, config);

        let unit = (pmo.Options & mq::MQPMO_SYNCPOINT != 0).then_some(self.owner);
        let beside_unit = unit.is_none() && store.has_unit(self.owner);
        let mut storing = Storing { store: &mut store, config, unit, beside_unit };
        let message = Arc::new(Message::new(stored, attached, data));
        let mut responses = Vec::new();
        match &handle.route {
            Route::List(all) => {
                let mut send = |route: &Result<_, Reason>| storing.send(&route.clone()?, &message);
                responses.extend(all.iter().map(|route| send(route).err().unwrap_or(0)));
            }
            Route::Topic(topic) => {
                let retain = pmo.Options & mq::MQPMO_RETAIN != 0;
                topics::publish(&mut storing, topic, &message, retain)?;
            }
            route => storing.send(route, &message)?,
        }
        let (queue, there) = match &handle.route {
            Route::Local(queue) => (queue.as_str(), config.name.as_str()),
            Route::Remote(to) => (to.queue.as_str(), to.queue_manager.as_str()),
            _ => ("", ""),
        };
        (pmo.ResolvedQName, pmo.ResolvedQMgrName) = (field::padded(queue), field::padded(there));
        let (given, format) = (Shape::of(md), md.Format);
        *md = outputs;
        given.apply(md);
        (md.Format, handle.putting) = (format, group);
        Ok(responses)
    }
}

impl<'a, 'b> Storing<'a, 'b> {
    pub fn new(store: &'a mut Access<'b>, config: &'a Config, unit: Option<Owner>) -> Self {
        Self { store, config, unit, beside_unit: false }
    }

    pub fn send(&mut self, route: &Route, message: &Arc<Message>) -> Result<(), Reason> {
        match route {
            Route::Local(queue) if commands::serve(self, queue, message) => Ok(()),
            Route::Local(queue) => {
                self.segment(queue, message)?;
                self.stream(queue, message);
                reports::send(self, message, mq::MQFB_COA);
                Ok(())
            }
            Route::Remote(to) => {
                let (md, data) = (&message.md, &message.data);
                let merged = properties::merge(Shape::of(md), data, &message.attached)?;
                let (mut inner, mut outer) = (*md, MQMD { Report: 0, MsgFlags: 0, ..*md });
                merged.shape.apply(&mut inner);
                let own = Shape::new(format::XQH, mq::MQENC_NATIVE, self.config.ccsid);
                own.apply(&mut outer);
                let data = [routing::build_xqh(own, to, &inner), merged.join(data)].concat();
                self.store(&to.queue_manager, Arc::new(Message::new(outer, Vec::new(), data)))
            }
            Route::Topic(topic) => topics::publish(self, topic, message, false),
            Route::List(_) | Route::Subscription(_) => Err(mq::MQRC_HOBJ_ERROR),
        }
    }

    /// Gives the queue's STREAMQ its copy, which asks for no reports and is not streamed again.
    fn stream(&mut self, queue: &str, message: &Message) {
        let name = self.store.queues.get(queue).map(|it| it.definition.stream_queue.as_str());
        let Some(name) = name.filter(|name| !name.is_empty()) else { return };
        let md = MQMD { Report: message.md.Report & !reports::ANY, ..message.md };
        let copy = Arc::new(Message::new(md, message.attached.clone(), message.data.clone()));
        let _ = match resolve(self.store, &self.config.name, name, "", 0) {
            Ok(Route::Local(queue)) => self.segment(&queue, &copy),
            route => route.and_then(|route| self.send(&route, &copy)),
        };
    }

    /// Stores a message, in pieces if it is too long and allows that.
    fn segment(&mut self, queue: &str, message: &Arc<Message>) -> Result<(), Reason> {
        let definition = &self.store.queues.get(queue).ok_or(mq::MQRC_Q_DELETED)?.definition;
        let room = definition.max_length.min(self.config.max_length);
        let md = message.md;
        if message.data.len() <= room || md.MsgFlags & mq::MQMF_SEGMENTATION_ALLOWED == 0 {
            return self.store(queue, message.clone());
        }
        if self.beside_unit && md.Persistence == mq::MQPER_PERSISTENT {
            return Err(mq::MQRC_UOW_NOT_AVAILABLE);
        }
        let size = (room / 16 * 16).max(16);
        let pieces = message.data.chunks(size).enumerate();
        let last = pieces.len() - 1;
        for (index, piece) in pieces {
            let ending = if index == last { mq::MQMF_LAST_SEGMENT } else { 0 };
            let md = MQMD {
                MsgFlags: md.MsgFlags | mq::MQMF_SEGMENT | ending,
                Offset: (index * size) as i32,
                OriginalLength: piece.len() as i32,
                ..md
            };
            let attached = if index == 0 { message.attached.clone() } else { Vec::new() };
            self.store(queue, Arc::new(Message::new(md, attached, piece.into())))?;
        }
        Ok(())
    }

    pub fn store(&mut self, queue: &str, message: Arc<Message>) -> Result<(), Reason> {
        let stored = self.store.queues.get(queue).ok_or(mq::MQRC_Q_DELETED)?;
        let most = stored.definition.max_depth;
        if message.data.len() > self.config.max_length {
            return Err(mq::MQRC_MSG_TOO_BIG_FOR_Q_MGR);
        } else if message.data.len() > stored.definition.max_length {
            return Err(mq::MQRC_MSG_TOO_BIG_FOR_Q);
        } else if stored.entries.len() >= most && stored.depth() >= most {
            return Err(mq::MQRC_Q_FULL);
        }
        check_unit(self.store, self.config, self.unit, 1)?;
        let (key, owner) = (self.store.next_key(message.md.Priority), self.unit);
        self.store.change(Change::Put { queue: queue.into(), key, owner, time: now(), message })
    }
}

/// A new MsgId, CorrelId or GroupId.
pub(super) fn identifier(config: &Config, kind: u8, number: u64) -> [u8; 24] {
    let mut id = field::bytes(field::padded(&format!("AMQ {}", config.name)));
    id[16..].copy_from_slice(&number.to_be_bytes());
    id[16] = kind;
    id
}

fn check(handle: &Handle, md: &MQMD, pmo: &MQPMO) -> Result<(), Reason> {
    let sets_context = pmo.Options & mq::MQPMO_SET_ALL_CONTEXT != 0;
    Err(match () {
        () if handle.options & mq::MQOO_OUTPUT == 0 => mq::MQRC_NOT_OPEN_FOR_OUTPUT,
        () if sets_context && handle.options & mq::MQOO_SET_ALL_CONTEXT == 0 => {
            mq::MQRC_NOT_OPEN_FOR_SET_ALL
        }
        () if md.Priority < mq::MQPRI_PRIORITY_AS_Q_DEF => mq::MQRC_PRIORITY_ERROR,
        () if md.Expiry == 0 || md.Expiry < mq::MQEI_UNLIMITED => mq::MQRC_EXPIRY_ERROR,
        () if (md.MsgType == mq::MQMT_REQUEST || md.Report & reports::ANY != 0)
            && field::text(&md.ReplyToQ).is_empty() =>
        {
            mq::MQRC_MISSING_REPLY_TO_Q
        }
        () => return Ok(()),
    })
}

fn fill_identity(
    md: &mut MQMD,
    options: i32,
    group: &mut Option<([u8; 24], i32)>,
    id: impl Fn(u8) -> [u8; 24],
) {
    if options & mq::MQPMO_NEW_MSG_ID != 0 || md.MsgId == [0; 24] {
        md.MsgId = id(0);
    }
    if options & mq::MQPMO_NEW_CORREL_ID != 0 {
        md.CorrelId = id(1);
    }
    let last = md.MsgFlags & mq::MQMF_LAST_MSG_IN_GROUP != 0;
    if last {
        md.MsgFlags |= mq::MQMF_MSG_IN_GROUP;
    }
    let grouped = md.MsgFlags & mq::MQMF_MSG_IN_GROUP != 0;
    if options & mq::MQPMO_LOGICAL_ORDER != 0 {
        (md.GroupId, md.MsgSeqNumber) = group.map_or(([0; 24], 1), |(id, last)| (id, last + 1));
    }
    if md.MsgFlags != 0 && md.GroupId == [0; 24] {
        md.GroupId = id(2);
    }
    *group = (grouped && !last).then_some((md.GroupId, md.MsgSeqNumber));
}

fn fill_context(md: &mut MQMD, options: i32, user: &str) {
    if options & mq::MQPMO_SET_ALL_CONTEXT == 0 {
        let time = jiff::Timestamp::now();
        md.UserIdentifier = field::padded(user);
        (md.PutApplType, md.PutApplName) = (mq::MQAT_UNIX, field::padded("sandbox"));
        md.PutDate = field::padded(&time.strftime("%Y%m%d").to_string());
        md.PutTime = field::padded(&time.strftime("%H%M%S%2f").to_string());
    }
}

fn fill_defaults(md: &mut MQMD, config: &Config) {
    (md.Priority, md.BackoutCount) = (md.Priority.max(0), 0);
    if md.Persistence == mq::MQPER_PERSISTENCE_AS_Q_DEF {
        md.Persistence = mq::MQPER_PERSISTENT;
    }
    if !field::text(&md.ReplyToQ).is_empty() && field::text(&md.ReplyToQMgr).is_empty() {
        md.ReplyToQMgr = field::padded(&config.name);
    }
}
