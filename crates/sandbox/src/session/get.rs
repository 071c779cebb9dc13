//! MQGET, up to the point at which the message would be converted.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use libmqm_sys::{self as mq, MQGMO, MQMD};
use mqseal_mqformat::properties::{self, Request};
use mqseal_mqformat::{MqProperty, Shape, descriptor, field, format, routing};
use mqseal_mqi::{Hobj, Reason, Status};

use super::find::{BROWSE, Position, Search};
use super::put::Storing;
use super::{Handle, INPUT, Route, Session, now, reports};
use crate::store::{Access, Change, Key, Message};

/// A message that was copied to a buffer, whole or in part.
pub(crate) struct Fetched {
    pub status: Status,
    pub length: usize,
    /// For the getter's message handle.
    pub properties: Vec<MqProperty>,
}

impl Session {
    /// One attempt, with no waiting. `None` is the answer to an unlock.
    pub fn fetch(
        &mut self,
        hobj: Hobj,
        (md, gmo): (&mut MQMD, &mut MQGMO),
        buffer: &mut [u8],
    ) -> Result<Option<Fetched>, Reason> {
        let handle = self.handles.get_mut(&hobj).ok_or(mq::MQRC_HOBJ_ERROR)?;
        let queue = check(handle, gmo.Options)?.to_owned();
        let (options, config) = (gmo.Options, self.manager.config());
        let has = |option| options & option != 0;
        let mut store = self.manager.0.store.begin()?;
        let named = store.queues.get(&handle.named).ok_or(mq::MQRC_Q_DELETED)?;
        let has_handle = gmo.MsgHandle != mq::MQHM_NONE;
        let request = Request { options, has_handle, propctl: named.definition.propctl };
        request.check()?;
        let position = &mut handle.position;
        if has(mq::MQGMO_UNLOCK) {
            position.locked.ok_or(mq::MQRC_NO_MSG_LOCKED)?;
            return position.unlock(&mut store, &queue).map(|()| None);
        }
        if has(mq::MQGMO_BROWSE_FIRST) {
            (position.cursor, position.groups[1]) = (None, None);
        }

        let (keys, message, mut found) = loop {
            let stored = store.queues.get(&queue).ok_or(mq::MQRC_Q_DELETED)?;
            let search = Search { queue: stored, selector: handle.selector.as_ref(), md, gmo };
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
            let storing = &mut Storing { store: &mut store, config, unit: None };
            reports::send(storing, &message, mq::MQFB_EXPIRATION);
        };

        let Message { attached, data, .. } = &*message;
        let delivery = properties::deliver(request, Shape::of(&found), data, attached)?;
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
                if has(mq::MQGMO_LOCK) {
                    let (key, owner) = (keys[0], Some(self.owner));
                    store.change(Change::Lock { queue, key, owner })?;
                    position.locked = Some(key);
                }
            } else {
                let persistent = found.Persistence == mq::MQPER_PERSISTENT;
                let joins = has(mq::MQGMO_SYNCPOINT)
                    || has(mq::MQGMO_SYNCPOINT_IF_PERSISTENT) && persistent;
                let unit = joins.then_some(self.owner);
                remove(&mut store, &queue, &keys, unit)?;
                position.locked.take_if(|key| *key == keys[0]);
                position.marks.remove(&keys[0]);
                reports::send(
                    &mut Storing { store: &mut store, config, unit },
                    &message,
                    mq::MQFB_COD,
                );
            }
        }
        Ok(Some(Fetched { status, length, properties: delivery.properties }))
    }

    /// Whether a get with these options may be made on a handle.
    pub fn check_get(&self, hobj: Hobj, options: i32) -> Result<(), Reason> {
        check(self.handles.get(&hobj).ok_or(mq::MQRC_HOBJ_ERROR)?, options).map(drop)
    }
}

/// The handle's queue, if the options are consistent and it is open for them.
fn check(handle: &Handle, options: i32) -> Result<&str, Reason> {
    let count = |mask: i32| (options & mask).count_ones();
    let in_unit = mq::MQGMO_SYNCPOINT | mq::MQGMO_SYNCPOINT_IF_PERSISTENT;
    let marking = mq::MQGMO_MARK_BROWSE_HANDLE | mq::MQGMO_UNMARK_BROWSE_HANDLE;
    let browsing = count(BROWSE | mq::MQGMO_UNLOCK) > 0;
    if count(BROWSE | mq::MQGMO_MSG_UNDER_CURSOR | mq::MQGMO_UNLOCK) > 1
        || count(in_unit | mq::MQGMO_NO_SYNCPOINT) > 1
        || count(marking | mq::MQGMO_LOCK) > 1
        || browsing && count(in_unit) > 0
        || !browsing && count(marking | mq::MQGMO_LOCK | mq::MQGMO_UNMARKED_BROWSE_MSG) > 0
    {
        return Err(mq::MQRC_OPTIONS_ERROR);
    }
    let needs_cursor = browsing || count(mq::MQGMO_MSG_UNDER_CURSOR) > 0;
    match &handle.route {
        _ if needs_cursor && handle.options & mq::MQOO_BROWSE == 0 => {
            Err(mq::MQRC_NOT_OPEN_FOR_BROWSE)
        }
        Route::Local(queue) if browsing || handle.options & INPUT != 0 => Ok(queue),
        _ => Err(mq::MQRC_NOT_OPEN_FOR_INPUT),
    }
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
