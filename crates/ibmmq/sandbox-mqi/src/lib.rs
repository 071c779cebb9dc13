//! The sandbox under the names of IBM's MQI library, so that unmodified programs run on it.

#![allow(non_snake_case)]

use std::ffi::c_void;

use mqseal_sandbox::face;

/// Exports each verb. A parameter is an MQLONG, an MQHMSG or a pointer.
macro_rules! export {
    ($($verb:ident($($name:ident: $kind:ty),*);)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $verb($($name: $kind,)* code: *mut i32, reason: *mut i32) {
            // SAFETY: the caller keeps the verb's contract.
            unsafe { face::$verb($($name as _,)* code, reason) }
        }
    )*};
}

/// Exports verbs that the sandbox lacks, for programs that look every name up.
macro_rules! unsupported {
    ($($verb:ident($($kind:ty),*);)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $verb($(_: $kind,)* code: *mut i32, reason: *mut i32) {
            // SAFETY: the caller keeps the verb's contract.
            unsafe {
                (*code, *reason) = (libmqm_sys::MQCC_FAILED, libmqm_sys::MQRC_FUNCTION_NOT_SUPPORTED);
            }
        }
    )*};
}

type P = *mut c_void;

export! {
    MQCONN(name: P, hconn: P);
    MQCONNX(name: P, options: P, hconn: P);
    MQDISC(hconn: P);
    MQCMIT(hconn: i32);
    MQBACK(hconn: i32);
    MQOPEN(hconn: i32, od: P, options: i32, hobj: P);
    MQCLOSE(hconn: i32, hobj: P, options: i32);
    MQINQ(hconn: i32, hobj: i32, count: i32, selectors: P, ints: i32, int: P, chars: i32, char: P);
    MQSUB(hconn: i32, sd: P, hobj: P, hsub: P);
    MQPUT(hconn: i32, hobj: i32, md: P, pmo: P, length: i32, data: P);
    MQPUT1(hconn: i32, od: P, md: P, pmo: P, length: i32, data: P);
    MQGET(hconn: i32, hobj: i32, md: P, gmo: P, room: i32, buffer: P, length: P);
    MQCB(hconn: i32, operation: i32, cbd: P, hobj: i32, md: P, gmo: P);
    MQCTL(hconn: i32, operation: i32, options: P);
    MQCRTMH(hconn: i32, options: P, hmsg: P);
    MQDLTMH(hconn: i32, hmsg: P, options: P);
    MQSETMP(hconn: i32, hmsg: i64, options: P, name: P, pd: P, kind: i32, length: i32, value: P);
    MQINQMP(hconn: i32, hmsg: i64, options: P, name: P, pd: P, kind: P, room: i32, value: P, length: P);
    MQDLTMP(hconn: i32, hmsg: i64, options: P, name: P);
    MQXCNVC(hconn: i32, options: i32, from: i32, given: i32, source: P, to: i32, room: i32, target: P, length: P);
}

unsupported! {
    MQBEGIN(i32, P);
    MQSET(i32, i32, i32, P, i32, P, i32, P);
    MQSTAT(i32, i32, P);
    MQSUBRQ(i32, i32, i32, P);
    MQBUFMH(i32, i64, P, P, i32, P, P);
    MQMHBUF(i32, i64, P, P, P, i32, P, P);
}
