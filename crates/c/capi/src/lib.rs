//! The C ABI, for any other broker. The comments on its public items are the header's.
//!
//! Each pointer that C passes is null, or valid for what the header says of it.

#![allow(non_camel_case_types, clippy::missing_safety_doc)]

mod arguments;
mod error;
mod opening;
mod sealing;
mod types;

use std::ffi::c_char;
use std::sync::Arc;

use mqseal_interceptor::Interceptor;

pub use error::*;
pub use opening::*;
pub use sealing::*;
pub use types::*;

use arguments::{Asked, boxed, free, object, out, text};

/// The version of this header. It grows when something is added, and nothing is ever removed.
pub const MQSEAL_ABI_VERSION: u32 = 1;

/// A policy file in force, with its keys and its trail. It follows changes to the files.
pub struct mqseal_policy(Arc<Interceptor>);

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
            Ok(mqseal_policy(Arc::new(
                loaded.map_err(|error| Failure::new(MQSEAL_BAD_POLICY, error))?,
            )))
        })
    })
}

/// Closes the trail and frees the policy, once no other thread uses it. NULL is ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mqseal_policy_free(policy: *mut mqseal_policy) {
    // SAFETY: by the header's contract.
    unsafe {
        guard(|| object(policy, "policy").map(|policy| policy.0.close_trail()).or(Ok(())));
        free(policy);
    }
}

/// Says whether a rule covers the call's destination.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mqseal_is_covered(
    policy: *const mqseal_policy,
    call: *const mqseal_call,
    covered: *mut bool,
) -> i32 {
    // SAFETY: by the header's contract.
    guard(|| unsafe {
        let (snapshot, asked) = (object(policy, "policy")?.0.snapshot(), Asked::read(call)?);
        out(covered, asked.call(&snapshot).rule.is_some())
    })
}

/// Says whether the caller may use the destination at all, and records a refusal.
///
/// Ask when a consumer subscribes. mqseal_seal and mqseal_open ask again by themselves.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mqseal_authorize(
    policy: *const mqseal_policy,
    call: *const mqseal_call,
) -> i32 {
    // SAFETY: by the header's contract.
    guard(|| unsafe {
        let (snapshot, asked) = (object(policy, "policy")?.0.snapshot(), Asked::read(call)?);
        Ok(snapshot.authorize(&asked.call(&snapshot))?)
    })
}
