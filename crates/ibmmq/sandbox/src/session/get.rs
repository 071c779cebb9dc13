//! MQGET, up to the point at which the message would be converted.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use libmqm_sys::{self as mq, MQGMO, MQMD};
use mqseal_mqformat::options::{self, BROWSE, Getter};
use mqseal_mqformat::properties::{self, Request};
use mqseal_mqformat::{MqProperty, Shape, descriptor, field, format, routing};
use mqseal_mqi::{Hobj, Reason, Status};

use super::find::{Position, Search};
use super::put::Storing;
use super::{Handle, INPUT, Route, Session, check_unit, now, reports};
use crate::store::{Access, Change, Key, Message, State};

/// A get's descriptor and options, which are outputs too.
pub(crate) struct Getting<'a> {
    pub md: &'a mut MQMD,
    pub gmo: &'a mut MQGMO,
    /// How the names of the exit's own properties start, if it has any.
    pub exit_properties: Option<&'a str>,
}

/// A message that was copied to a buffer, whole or in part.
pub(crate) struct Fetched {
    pub status: Status,
    pub length: usize,
    /// For the getter's message handle.
    pub properties: Vec<MqProperty>,
    /// For the exit's.
    pub hidden: Vec<MqProperty>,
}

impl Session {
    /// Refuses what is wrong with a get or a consumer, whatever is on the queue.
    pub fn check_get(
        &self,
        hobj: Hobj,
        md: Option<&MQMD>,
        gmo: &MQGMO,
        by: Getter,
    ) -> Result<(), Reason> {
        let handle = self.handles.get(&hobj).ok_or(mq::MQRC_HOBJ_ERROR)?;
        options::check_get(gmo, md.map(|md| md.Version), by)?;
        let request = request(&*self.manager.0.store.begin()?, handle, gmo)?;
        request.check()?;
        if md.is_none() && (by == Getter::Get || request.has_handle) {
            request.check_without_descriptor()?;
        }
        let in_order = gmo.Options & mq::MQGMO_LOGICAL_ORDER != 0;
        let by_token = gmo.MatchOptions & mq::MQMO_MATCH_MSG_TOKEN != 0;
        if in_order && by_token && self.manager.config().switches.token_refused_in_logical_order {
            return Err(mq::MQRC_MATCH_OPTIONS_ERROR);
        }
        queue_of(handle, gmo.Options).map(drop)
    }

    /// MQGMO_UNLOCK.
    pub fn unlock(&mut self, hobj: Hobj) -> Result<Status, Reason> {
        let handle = self.handles.get_mut(&hobj).ok_or(mq::MQRC_HOBJ_ERROR)?;
        if handle.position.locked.is_none() {
            return Ok(Status::warning(mq::MQRC_NO_MSG_LOCKED));
        }
        let queue = queue_of(handle, mq::MQGMO_UNLOCK)?.to_owned();
        handle.position.unlock(&mut self.manager.0.store.begin()?, &queue).map(|()| Status::OK)
    }

    /// One attempt at a get that has been [checked](Self::check_get), with no waiting.
    pub fn fetch(
        &mut self,
        hobj: Hobj,
        Getting { md, gmo, exit_properties }: Getting<'_>,
        buffer: &mut [u8],
    ) -> Result<Fetched, Reason> {
        let handle = self.handles.get_mut(&hobj).ok_or(mq::MQRC_HOBJ_ERROR)?;
        let queue = queue_of(handle, gmo.Options)?.to_owned();
        let (options, config) = (gmo.Options, self.manager.config());
        let has = |option| options & option != 0;
        let mut store = self.manager.0.store.begin()?;
        let request = request(&store, handle, gmo)?;
        let (position, co_operates) = (&mut handle.position, handle.options & mq::MQOO_CO_OP != 0);
        begin(position, options)?;

        let (keys, message, mut found) = loop {
            let stored = store.queues.get(&queue).ok_or(mq::MQRC_Q_DELETED)?;
            let selector = handle.selector.as_ref();
            let search = Search { queue: stored, selector, md, gmo, co_operates };
            let keys = match search.run(position) {
                Ok(keys) => keys,
                Err(reason) => {
                    if has(BROWSE) {
                        position.unlock(&mut store, &queue)?;
                    }
                    return store.reap().and(Err(reason));
                }
            };
            let entry = &stored.entries[&keys[0]];
            let (mut message, mut found) = (entry.message.clone(), entry.descriptor());
            if keys.len() > 1 {
                let data = keys.iter().flat_map(|key| &stored.entries[key].message.data);
                found.MsgFlags &= !(mq::MQMF_SEGMENT | mq::MQMF_LAST_SEGMENT);
                found.OriginalLength = mq::MQOL_UNDEFINED;
                let attached = message.attached.clone();
                message = Arc::new(Message::new(found, attached, data.copied().collect()));
            }
            if found.Expiry != mq::MQEI_UNLIMITED {
                found.Expiry = (i64::from(found.Expiry) - (now() - entry.time) / 100).max(0) as i32;
            }
            if found.Expiry != 0 {
                break (keys, message, found);
            }
            remove(&mut store, &queue, &keys, None)?;
            let storing = &mut Storing::new(&mut store, config, None);
            reports::send(storing, &message, mq::MQFB_EXPIRATION);
        };

        let persistent = found.Persistence == mq::MQPER_PERSISTENT;
        let unit = joins(options, persistent).then_some(self.owner);
        // The queue manager reassembles in a unit of work of its own, and there can be only one.
        let reassembles = keys.len() > 1 && persistent && !has(BROWSE);
        if reassembles && unit.is_none() && store.has_unit(self.owner) {
            return Err(mq::MQRC_UOW_NOT_AVAILABLE);
        }
        let is_hidden = |it: &MqProperty| exit_properties.is_some_and(|p| it.name.starts_with(p));
        let (hidden, attached): (Vec<_>, _) = message.attached.iter().cloned().partition(is_hidden);
        let data = &message.data;
        let delivery = properties::deliver(request, Shape::of(&found), data, &attached)?;
        delivery.message.shape.apply(&mut found);
        let mut extension = Vec::new();
        if md.Version == 1 && descriptor::needs_version_2(&found) {
            let own = Shape::new(format::MDE, mq::MQENC_NATIVE, config.ccsid);
            extension = routing::build_mde(own, &found);
            own.apply(&mut found);
        }
        let parts = [&extension, &*delivery.message.headers, &data[delivery.message.payload..]];
        let length = fill(buffer, parts);
        self.manager.0.reads.fetch_add(usize::from(length <= buffer.len()), Ordering::Relaxed);
        let status = Status::warning(match length > buffer.len() {
            false if changes_unit(position, options) && in_group(position, &found) => {
                mq::MQRC_INCONSISTENT_UOW
            }
            false => mq::MQRC_NONE,
            true if has(mq::MQGMO_ACCEPT_TRUNCATED_MSG) => mq::MQRC_TRUNCATED_MSG_ACCEPTED,
            true => mq::MQRC_TRUNCATED_MSG_FAILED,
        });
        *md = MQMD { Version: md.Version, ..found };
        describe(gmo, &found, keys[0], &queue);
        gmo.ReturnedLength = length.min(buffer.len()) as i32;

        if status.reason != mq::MQRC_TRUNCATED_MSG_FAILED {
            position.follow_group(&found, has(BROWSE));
            if has(BROWSE) {
                browsed(position, options, keys[0], found.BackoutCount);
                position.unlock(&mut store, &queue)?;
                let key = keys[0];
                if has(mq::MQGMO_MARK_BROWSE_CO_OP | mq::MQGMO_UNMARK_BROWSE_CO_OP) {
                    let marked = has(mq::MQGMO_MARK_BROWSE_CO_OP);
                    store.change(Change::Mark { queue, key, marked })?;
                } else if has(mq::MQGMO_LOCK) {
                    store.change(Change::Lock { queue, key, owner: Some(self.owner) })?;
                    position.locked = Some(key);
                }
            } else {
                check_unit(&store, config, unit, keys.len())?;
                remove(&mut store, &queue, &keys, unit)?;
                position.locked.take_if(|key| *key == keys[0]);
                position.marks.remove(&keys[0]);
                position.last_get = (persistent, unit.is_some());
                if unit.is_none() && config.switches.removal_returns_no_token {
                    gmo.MsgToken = [0; 16];
                }
                reports::send(&mut Storing::new(&mut store, config, unit), &message, mq::MQFB_COD);
            }
        }
        Ok(Fetched { status, length, properties: delivery.properties, hidden })
    }
}

fn request(state: &State, handle: &Handle, gmo: &MQGMO) -> Result<Request, Reason> {
    let propctl = state.queues.get(&handle.named).ok_or(mq::MQRC_Q_DELETED)?.definition.propctl;
    Ok(Request { options: gmo.Options, has_handle: gmo.MsgHandle != mq::MQHM_NONE, propctl })
}

/// The handle's queue, if it is open for these options.
fn queue_of(handle: &Handle, options: i32) -> Result<&str, Reason> {
    let (has, opened) = (|mask| options & mask != 0, |mask| handle.options & mask != 0);
    let browsing = has(BROWSE | mq::MQGMO_UNLOCK);
    let co_operates = has(mq::MQGMO_MARK_BROWSE_CO_OP | mq::MQGMO_UNMARK_BROWSE_CO_OP);
    match &handle.route {
        _ if (browsing || has(mq::MQGMO_MSG_UNDER_CURSOR)) && !opened(mq::MQOO_BROWSE) => {
            Err(mq::MQRC_NOT_OPEN_FOR_BROWSE)
        }
        _ if co_operates && !opened(mq::MQOO_CO_OP) => Err(mq::MQRC_OPTIONS_ERROR),
        Route::Local(queue) if browsing || opened(INPUT) => Ok(queue),
        _ => Err(mq::MQRC_NOT_OPEN_FOR_INPUT),
    }
}

/// Holds a get to what the handle's earlier ones did, and starts a new sweep if it asks for one.
fn begin(position: &mut Position, options: i32) -> Result<(), Reason> {
    let in_order = options & mq::MQGMO_LOGICAL_ORDER != 0;
    if options & mq::MQGMO_BROWSE_FIRST != 0 {
        (position.cursor, position.groups[1], position.in_order) = (None, None, Some(in_order));
    } else if options & mq::MQGMO_BROWSE_NEXT != 0 && position.in_order == Some(!in_order) {
        return Err(mq::MQRC_INCONSISTENT_BROWSE);
    } else if in_order && changes_unit(position, options) {
        return Err(mq::MQRC_INCONSISTENT_UOW);
    }
    Ok(())
}

fn joins(options: i32, persistent: bool) -> bool {
    options & mq::MQGMO_SYNCPOINT != 0
        || options & mq::MQGMO_SYNCPOINT_IF_PERSISTENT != 0 && persistent
}

/// Whether a get inside a group differs from the last in being in a unit of work.
fn changes_unit(position: &Position, options: i32) -> bool {
    let (persistent, in_unit) = position.last_get;
    options & BROWSE == 0 && position.groups[0].is_some() && joins(options, persistent) != in_unit
}

fn in_group(position: &Position, md: &MQMD) -> bool {
    position.groups[0].is_some_and(|(id, _)| id == md.GroupId)
}

fn remove(
    store: &mut Access<'_>,
    queue: &str,
    keys: &[Key],
    owner: Option<crate::store::Owner>,
) -> Result<(), Reason> {
    keys.iter().try_for_each(|&key| store.change(Change::Get { queue: queue.into(), key, owner }))
}

fn browsed(position: &mut Position, options: i32, key: Key, backouts: i32) {
    position.cursor = Some(key);
    position.in_order = Some(options & mq::MQGMO_LOGICAL_ORDER != 0);
    if options & mq::MQGMO_MARK_BROWSE_HANDLE != 0 {
        position.marks.insert(key, backouts);
    } else if options & mq::MQGMO_UNMARK_BROWSE_HANDLE != 0 {
        position.marks.remove(&key);
        position.passed[1].0 = position.passed[1].0.min(key);
    }
}

/// Copies as much of `parts` as fits, and returns their whole length.
fn fill(mut buffer: &mut [u8], parts: [&[u8]; 3]) -> usize {
    for part in parts {
        let (now, rest) = buffer.split_at_mut(part.len().min(buffer.len()));
        now.copy_from_slice(&part[..now.len()]);
        buffer = rest;
    }
    parts.iter().map(|part| part.len()).sum()
}

fn describe(gmo: &mut MQGMO, md: &MQMD, key: Key, queue: &str) {
    let status = |flags: &[(i32, u8)]| {
        flags.iter().find(|(flag, _)| md.MsgFlags & flag != 0).map_or(b' ', |found| found.1) as _
    };
    gmo.GroupStatus = status(&[(mq::MQMF_LAST_MSG_IN_GROUP, b'L'), (mq::MQMF_MSG_IN_GROUP, b'G')]);
    gmo.SegmentStatus = status(&[(mq::MQMF_LAST_SEGMENT, b'L'), (mq::MQMF_SEGMENT, b'S')]);
    gmo.Segmentation = status(&[(mq::MQMF_SEGMENTATION_ALLOWED, b'A')]);
    (gmo.ResolvedQName, gmo.MsgToken) = (field::padded(queue), key.token());
}
