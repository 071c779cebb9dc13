//! Calls on one connection, through an MQIEP.

use libmqm_sys::exits::MQIEP;
use libmqm_sys::{self as mq, MQCBD, MQGMO, MQMD, MQPMO, MQSD};
use mqseal_mqformat::{defaults, field};

use crate::target::MAX_TOPIC;
use crate::{Reason, Subscription, Target, raw};

/// An object handle.
pub type Hobj = i32;

/// A call's CompCode and Reason.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status {
    /// `MQCC_*`.
    pub code: i32,
    /// `MQRC_*`.
    pub reason: Reason,
}

/// How a get ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Got {
    /// CompCode and Reason.
    pub status: Status,
    /// DataLength, which may exceed the buffer's.
    pub length: usize,
}

/// A connection handle with the table of calls that serves it.
#[derive(Clone, Copy)]
pub struct Mqi {
    pub(crate) table: *const MQIEP,
    /// The connection handle.
    pub hconn: i32,
}

// SAFETY: the table is never written, and MQ lets any thread call its entries.
unsafe impl Send for Mqi {}
// SAFETY: as above.
unsafe impl Sync for Mqi {}

/// Calls an entry of the table, adding CompCode and Reason. It needs an `unsafe` block.
macro_rules! call {
    ($mqi:expr, $entry:ident($($argument:expr),*)) => {{
        let mut status = $crate::Status::failed(libmqm_sys::MQRC_FUNCTION_NOT_SUPPORTED);
        if let Some(entry) = (*$mqi.table).$entry {
            entry($($argument,)* &mut status.code, &mut status.reason);
        }
        status
    }};
}
pub(crate) use call;

impl Status {
    /// Success.
    pub const OK: Self = Self { code: mq::MQCC_OK, reason: mq::MQRC_NONE };

    /// A failure.
    pub const fn failed(reason: Reason) -> Self {
        Self { code: mq::MQCC_FAILED, reason }
    }

    /// A warning, or success if there is no reason.
    pub const fn warning(reason: Reason) -> Self {
        if reason == mq::MQRC_NONE { Self::OK } else { Self { code: mq::MQCC_WARNING, reason } }
    }

    /// The reason, if the call failed. A warning counts as success.
    pub const fn check(self) -> Result<(), Reason> {
        if self.code == mq::MQCC_FAILED { Err(self.reason) } else { Ok(()) }
    }
}

impl From<Result<(), Reason>> for Status {
    fn from(result: Result<(), Reason>) -> Self {
        result.map_or_else(Self::failed, |()| Self::OK)
    }
}

impl Mqi {
    /// # Safety
    /// `table` stays valid while this value or a copy is used, and its entries follow the MQI.
    pub unsafe fn new(table: *const MQIEP, hconn: i32) -> Self {
        Self { table, hconn }
    }

    /// MQOPEN.
    pub fn open(self, target: &mut Target, options: i32) -> Result<Hobj, Reason> {
        let mut hobj = mq::MQHO_UNUSABLE_HOBJ;
        // SAFETY: the MQOD points only into `target` and buffers that outlive the call.
        let open =
            |od: &mut _| unsafe { call!(self, MQOPEN_Call(self.hconn, od, options, &mut hobj)) };
        target.with_descriptor(open).check().map(|()| hobj)
    }

    /// MQCLOSE.
    pub fn close(self, mut hobj: Hobj, options: i32) -> Result<(), Reason> {
        // SAFETY: every argument is a value or a live reference.
        unsafe { call!(self, MQCLOSE_Call(self.hconn, &mut hobj, options)) }.check()
    }

    /// MQPUT. The MQPMO's records, which lie behind pointers, are not used.
    pub fn put(self, hobj: Hobj, md: &mut MQMD, pmo: &mut MQPMO, data: &[u8]) -> Status {
        let (md, length, data) = put_arguments(md, pmo, data);
        // SAFETY: the structures are whole, and a put only reads its buffer.
        unsafe { call!(self, MQPUT_Call(self.hconn, hobj, md, pmo, length, data)) }
    }

    /// MQPUT1, in the same way.
    pub fn put1(self, target: &mut Target, md: &mut MQMD, pmo: &mut MQPMO, data: &[u8]) -> Status {
        let (md, length, data) = put_arguments(md, pmo, data);
        // SAFETY: as for `open` and `put`.
        target.with_descriptor(|od| unsafe {
            call!(self, MQPUT1_Call(self.hconn, od, md, pmo, length, data))
        })
    }

    /// MQGET.
    pub fn get(self, hobj: Hobj, md: &mut MQMD, gmo: &mut MQGMO, buffer: &mut [u8]) -> Got {
        let (md, room) = (std::ptr::from_mut(md).cast(), clamp(buffer.len()));
        let (buffer, mut length) = (buffer.as_mut_ptr().cast(), 0);
        // SAFETY: the structures are whole, and the buffer has `room` bytes.
        let status = unsafe {
            call!(self, MQGET_Call(self.hconn, hobj, md, gmo, room, buffer, &mut length))
        };
        Got { status, length: usize::try_from(length).unwrap_or(0) }
    }

    /// MQINQ for one integer attribute.
    pub fn number(self, hobj: Hobj, mut attribute: i32) -> Result<i32, Reason> {
        let (mut value, none) = (0, std::ptr::null_mut());
        // SAFETY: one selector, room for one integer, and no room for text.
        let status = unsafe {
            call!(self, MQINQ_Call(self.hconn, hobj, 1, &mut attribute, 1, &mut value, 0, none))
        };
        if status == Status::OK { Ok(value) } else { Err(status.reason) }
    }

    /// MQINQ for one attribute that is an object's name.
    pub fn name(self, hobj: Hobj, mut attribute: i32) -> Result<String, Reason> {
        let (mut name, none) = (field::padded::<48>(""), std::ptr::null_mut());
        let out = name.as_mut_ptr();
        // SAFETY: one selector, no room for integers, and room for 48 characters.
        let status = unsafe {
            call!(self, MQINQ_Call(self.hconn, hobj, 1, &mut attribute, 0, none, 48, out))
        };
        if status == Status::OK { Ok(field::text(&name)) } else { Err(status.reason) }
    }

    /// MQSUB, onto `queue` unless it is managed. Returns the queue's and the subscription's handles.
    pub fn subscribe(self, to: &mut Subscription, mut queue: Hobj) -> Result<(Hobj, Hobj), Reason> {
        let (mut topic, mut selector) = (vec![0; MAX_TOPIC], to.selector.clone().into_bytes());
        let length = selector.len();
        selector.resize(length.max(MAX_TOPIC), 0);
        let mut sd = MQSD {
            Options: to.options,
            ObjectName: field::padded(&to.object),
            ObjectString: raw::input(&to.topic),
            SubName: raw::input(&to.name),
            SelectionString: mq::MQCHARV { VSLength: length as i32, ..raw::output(&mut selector) },
            ResObjectString: raw::output(&mut topic),
            ..defaults::SD
        };
        let mut hsub = mq::MQHO_UNUSABLE_HOBJ;
        // SAFETY: the MQSD points only into `to` and buffers that outlive the call.
        unsafe { call!(self, MQSUB_Call(self.hconn, &mut sd, Some(&mut queue), &mut hsub)) }
            .check()?;
        to.topic = raw::written(&sd.ResObjectString, &topic);
        to.selector = raw::written(&sd.SelectionString, &selector);
        Ok((queue, hsub))
    }

    /// MQCB.
    ///
    /// # Safety
    /// MQ will call `cbd`'s function with its area, until it is deregistered.
    pub unsafe fn callback(
        self,
        operation: i32,
        cbd: &MQCBD,
        hobj: Hobj,
        mut md: MQMD,
        gmo: &MQGMO,
    ) -> Result<(), Reason> {
        let md = (&raw mut md).cast();
        // SAFETY: the structures are whole, and the caller vouches for the function.
        unsafe { call!(self, MQCB_Call(self.hconn, operation, Some(cbd), hobj, md, Some(gmo))) }
            .check()
    }

    /// MQCMIT.
    pub fn commit(self) -> Result<(), Reason> {
        // SAFETY: it takes only the handle.
        unsafe { call!(self, MQCMIT_Call(self.hconn)) }.check()
    }

    /// MQBACK.
    pub fn back_out(self) -> Result<(), Reason> {
        // SAFETY: it takes only the handle.
        unsafe { call!(self, MQBACK_Call(self.hconn)) }.check()
    }

    /// MQXCNVC, from and to a character set and its bytes. Returns the length written.
    pub fn convert(
        self,
        options: i32,
        from: i32,
        source: &[u8],
        to: i32,
        target: &mut [u8],
    ) -> Result<usize, Reason> {
        let (given, room, mut length) = (clamp(source.len()), clamp(target.len()), 0);
        let (source, out) = (source.as_ptr().cast_mut().cast(), target.as_mut_ptr().cast());
        // SAFETY: both buffers have the lengths given, and the source is only read.
        let status = unsafe {
            call!(
                self,
                MQXCNVC_Call(self.hconn, options, from, given, source, to, room, out, &mut length)
            )
        };
        let length = usize::try_from(length).unwrap_or(0).min(target.len());
        if status == Status::OK { Ok(length) } else { Err(status.reason) }
    }
}

fn put_arguments(md: &mut MQMD, pmo: &mut MQPMO, data: &[u8]) -> (mq::PMQVOID, i32, mq::PMQVOID) {
    pmo.RecsPresent = 0;
    (std::ptr::from_mut(md).cast(), clamp(data.len()), data.as_ptr().cast_mut().cast())
}

fn clamp(length: usize) -> i32 {
    i32::try_from(length).unwrap_or(i32::MAX)
}
