//! The C ABI, for any other broker. The comments on its public items are the header's.
//!
//! Each pointer that C passes is null, or valid for what the header says of it.

#![allow(non_camel_case_types, clippy::missing_safety_doc)]

mod arguments;
mod buffer;
mod error;
mod message;
mod opening;
mod properties;
mod quarantine;
mod sealing;
mod session;
mod spool;
mod types;

use std::ffi::c_char;
use std::sync::Arc;

use mqseal_interceptor::{Interceptor, Replies};

pub use error::*;
pub use opening::*;
pub use quarantine::*;
pub use sealing::*;
pub use session::*;
pub use spool::*;
pub use types::*;

use arguments::{boxed, free, object, out, text};

/// The version of this header. It grows when something is added, and nothing is ever removed.
pub const MQSEAL_ABI_VERSION: u32 = 2;

/// A policy file in force, with its keys and its trail. It follows changes to the files.
pub struct mqseal_policy {
    interceptor: Arc<Interceptor>,
    replies: Arc<Replies>,
}

/// The library's MQSEAL_ABI_VERSION, which must be at least that of your header.
#[unsafe(no_mangle)]
pub extern "C" fn mqseal_abi_version() -> u32 {
    MQSEAL_ABI_VERSION
}

/// Reads a policy file. The keys are read when a covered destination first needs them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mqseal_load(path: *const c_char, policy: *mut *mut mqseal_policy) -> i32 {
    // SAFETY: by the header's contract.
    guard(|| unsafe {
        boxed(policy, || {
            let loaded = Interceptor::load(text(path, "path")?.as_ref(), "c-abi");
            let loaded = loaded.map_err(|error| Failure::new(MQSEAL_BAD_POLICY, error))?;
            Ok(mqseal_policy { interceptor: Arc::new(loaded), replies: Arc::default() })
        })
    })
}

/// Closes the trail and frees the policy, once its sessions are freed and no other thread uses it.
/// NULL is ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mqseal_policy_free(policy: *mut mqseal_policy) {
    // SAFETY: by the header's contract.
    unsafe {
        guard(|| object(policy, "policy").map(|it| it.interceptor.close_trail()).or(Ok(())));
        free(policy);
    }
}

/// Says whether a rule covers the call's destination, or the replies to a temporary one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mqseal_is_covered(
    policy: *const mqseal_policy,
    call: *const mqseal_call,
    covered: *mut bool,
) -> i32 {
    // SAFETY: by the header's contract.
    guard(|| unsafe {
        let session = resolve(policy, call)?;
        out(covered, session.call().rule.is_some() || session.awaits_sealed_replies())
    })
}

/// Says whether the caller may use the destination at all, and records a refusal.
///
/// Ask when a consumer subscribes. Each put and get asks again by itself.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mqseal_authorize(
    policy: *const mqseal_policy,
    call: *const mqseal_call,
) -> i32 {
    // SAFETY: by the header's contract.
    guard(|| unsafe { Ok(resolve(policy, call)?.authorize()?) })
}
