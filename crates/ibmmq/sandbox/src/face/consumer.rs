//! A Rust function as a message consumer.

use std::ffi::c_void;

use libmqm_sys::{self as mq, MQCBC, MQCBD, MQGMO, MQMD};
use mqseal_mqformat::defaults;
use mqseal_mqi::{Hobj, Mqi, Reason, raw};

/// It is given the context, and the message if there is one.
pub type Consumer<'a> = dyn FnMut(&MQCBC, Option<(MQMD, MQGMO, &[u8])>) + Send + 'a;

/// Registers `consumer`, which is never freed, with a buffer of `limit` bytes or -1.
pub fn consume(
    mqi: Mqi,
    hobj: Hobj,
    md: MQMD,
    gmo: MQGMO,
    limit: i32,
    consumer: Box<Consumer<'static>>,
) -> Result<(), Reason> {
    let cbd = describe(Box::into_raw(Box::new(consumer)), limit);
    // SAFETY: the function is an MQ_CALLBACK, and its area lives for ever.
    unsafe { mqi.callback(mq::MQOP_REGISTER, &cbd, hobj, md, &gmo) }
}

/// The MQCBD of a consumer, which must outlive its registration.
pub(super) fn describe(consumer: *mut Box<Consumer<'_>>, limit: i32) -> MQCBD {
    MQCBD {
        CallbackFunction: call as *mut c_void,
        CallbackArea: consumer.cast(),
        MaxMsgLength: limit,
        ..defaults::CBD
    }
}

unsafe extern "C" fn call(
    _: i32,
    md: *mut MQMD,
    gmo: *mut MQGMO,
    data: *mut c_void,
    cbc: *mut MQCBC,
) {
    // SAFETY: these are MQ_CALLBACK's arguments, and the area is the box that was described,
    // which only its connection's turn uses.
    unsafe {
        let Some(cbc) = raw::read(cbc) else { return };
        let message = raw::read(md)
            .zip(raw::read(gmo))
            .map(|(md, gmo)| (md, gmo, raw::bytes(data, gmo.ReturnedLength).unwrap_or_default()));
        (*cbc.CallbackArea.cast::<Box<Consumer<'_>>>())(&cbc, message);
    }
}
