//! An MQOD and an MQSD as owned values, with no pointer in them.

use libmqm_sys::{self as mq, MQOD, MQOR, MQSD};
use mqseal_mqformat::routing::Destination;
use mqseal_mqformat::{defaults, field};

use crate::{Reason, raw};

/// The longest topic string, in bytes.
pub(crate) const MAX_TOPIC: usize = 10_240;

/// What an MQOPEN or MQPUT1 names.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Target {
    /// `MQOT_*`.
    pub kind: i32,
    /// The queue or topic object. Opening a model queue replaces it with the new queue's name.
    pub name: String,
    /// The queue manager that owns it, or blank.
    pub queue_manager: String,
    /// The pattern for a dynamic queue's name.
    pub dynamic_name: String,
    /// The user under `MQOO_ALTERNATE_USER_AUTHORITY`.
    pub alternate_user: String,
    /// The topic string.
    pub topic: String,
    /// The selector, or empty.
    pub selector: String,
    /// A distribution list's queues.
    pub list: Vec<Destination>,
    /// Output: the queue that the name resolved to.
    pub resolved: Destination,
    /// Output: the whole topic string, if it resolved to a topic.
    pub resolved_topic: Option<String>,
}

/// What an MQSUB asks for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Subscription {
    /// `MQSO_*`.
    pub options: i32,
    /// The topic object, or blank.
    pub object: String,
    /// The topic string. As an output, the whole of it.
    pub topic: String,
    /// The subscription's name.
    pub name: String,
    /// The selector, or empty. Resuming gives the stored one.
    pub selector: String,
}

impl Target {
    /// A queue.
    pub fn queue(name: &str) -> Self {
        Self {
            kind: mq::MQOT_Q,
            name: name.into(),
            dynamic_name: "AMQ.*".into(),
            ..Self::default()
        }
    }

    /// A topic.
    pub fn topic(topic: &str) -> Self {
        Self { kind: mq::MQOT_TOPIC, topic: topic.into(), ..Self::default() }
    }

    /// The same, with a selector.
    pub fn selecting(self, selector: &str) -> Self {
        Self { selector: selector.into(), ..self }
    }

    /// The caller's MQOD, with offsets turned into pointers, and what it names.
    ///
    /// # Safety
    /// As for [`raw::read`], and what the MQOD points to is readable.
    pub unsafe fn read(from: *const MQOD) -> Result<(MQOD, Self), Reason> {
        // SAFETY: as the caller vouches.
        let mut od = unsafe { raw::read(from) }.ok_or(mq::MQRC_OD_ERROR)?;
        let base = from.cast();
        for text in [&mut od.ObjectString, &mut od.SelectionString, &mut od.ResObjectString] {
            raw::anchor(base, text);
        }
        od.ObjectRecPtr = raw::locate(base, od.ObjectRecPtr, od.ObjectRecOffset);
        od.ResponseRecPtr = raw::locate(base, od.ResponseRecPtr, od.ResponseRecOffset);
        (od.ObjectRecOffset, od.ResponseRecOffset) = (0, 0);
        let count = usize::try_from(od.RecsPresent).map_err(|_| mq::MQRC_RECS_PRESENT_ERROR)?;
        let mut list = Vec::new();
        for index in 0..count {
            let records = Some(od.ObjectRecPtr.cast::<MQOR>()).filter(|first| !first.is_null());
            // SAFETY: RecsPresent says that this record exists.
            let record = records.and_then(|first| unsafe { raw::load(first.add(index)) });
            let record = record.ok_or(mq::MQRC_OBJECT_RECORDS_ERROR)?;
            list.push(Destination {
                queue: field::text(&record.ObjectName),
                queue_manager: field::text(&record.ObjectQMgrName),
            });
        }
        // SAFETY: both are anchored, and the caller vouches for their texts.
        let (topic, selector) = unsafe {
            let is_topic = od.ObjectType == mq::MQOT_TOPIC;
            let topic = if is_topic { raw::text(&od.ObjectString) } else { Some(String::new()) };
            (topic, raw::text(&od.SelectionString))
        };
        let target = Self {
            kind: od.ObjectType,
            name: field::text(&od.ObjectName),
            queue_manager: field::text(&od.ObjectQMgrName),
            dynamic_name: field::text(&od.DynamicQName),
            alternate_user: field::text(&od.AlternateUserId),
            topic: topic.ok_or(mq::MQRC_OBJECT_STRING_ERROR)?,
            selector: selector.ok_or(mq::MQRC_SELECTION_STRING_ERROR)?,
            list,
            ..Self::default()
        };
        Ok((od, target))
    }

    /// Runs `call` with an MQOD that names this, and takes its outputs.
    pub(crate) fn with_descriptor<T>(&mut self, call: impl FnOnce(&mut MQOD) -> T) -> T {
        let record = |to: &Destination| MQOR {
            ObjectName: field::padded(&to.queue),
            ObjectQMgrName: field::padded(&to.queue_manager),
        };
        let mut records: Vec<_> = self.list.iter().map(record).collect();
        let mut topic = vec![0; MAX_TOPIC];
        let mut od = MQOD {
            ObjectType: self.kind,
            ObjectName: field::padded(&self.name),
            ObjectQMgrName: field::padded(&self.queue_manager),
            DynamicQName: field::padded(&self.dynamic_name),
            AlternateUserId: field::padded(&self.alternate_user),
            RecsPresent: records.len() as i32,
            ObjectString: raw::input(&self.topic),
            SelectionString: raw::input(&self.selector),
            ResObjectString: raw::output(&mut topic),
            ..defaults::OD
        };
        if !records.is_empty() {
            od.ObjectRecPtr = records.as_mut_ptr().cast();
        }
        let result = call(&mut od);
        self.take_outputs(&od, &topic);
        result
    }

    /// Takes the outputs of a call whose ResObjectString pointed at `topic`.
    pub fn take_outputs(&mut self, od: &MQOD, topic: &[u8]) {
        self.name = field::text(&od.ObjectName);
        self.resolved = Destination {
            queue: field::text(&od.ResolvedQName),
            queue_manager: field::text(&od.ResolvedQMgrName),
        };
        self.resolved_topic =
            (od.ResolvedType == mq::MQOT_TOPIC).then(|| raw::written(&od.ResObjectString, topic));
    }
}

impl Subscription {
    /// The caller's MQSD, with offsets turned into pointers, and what it asks for.
    ///
    /// # Safety
    /// As for [`raw::read`], and what the MQSD points to is readable.
    pub unsafe fn read(from: *const MQSD) -> Result<(MQSD, Self), Reason> {
        // SAFETY: as the caller vouches.
        let mut sd = unsafe { raw::read(from) }.ok_or(mq::MQRC_SD_ERROR)?;
        let MQSD { ObjectString, SubName, SubUserData, SelectionString, ResObjectString, .. } =
            &mut sd;
        for text in [ObjectString, SubName, SubUserData, SelectionString, ResObjectString] {
            raw::anchor(from.cast(), text);
        }
        // SAFETY: each is anchored, and the caller vouches for its text.
        let text = |text, reason| unsafe { raw::text(text) }.ok_or(reason);
        let subscription = Self {
            options: sd.Options,
            object: field::text(&sd.ObjectName),
            topic: text(&sd.ObjectString, mq::MQRC_OBJECT_STRING_ERROR)?,
            name: text(&sd.SubName, mq::MQRC_SUB_NAME_ERROR)?,
            selector: text(&sd.SelectionString, mq::MQRC_SELECTION_STRING_ERROR)?,
        };
        Ok((sd, subscription))
    }
}
