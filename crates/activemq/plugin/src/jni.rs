//! The methods of `mqseal.activemq.Native`.
//!
//! The JVM passes a valid `env`, and arrays that are null or live for the call. A `host` is a
//! value that `load` returned.

use std::cell::RefCell;
use std::ffi::CString;
use std::os::unix::ffi::OsStrExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use jni_sys::{JNIEnv, jbyteArray, jclass, jint, jlong};
use mqseal_envelope::Header;
use mqseal_interceptor::Interceptor;

use crate::request::Request;
use crate::{Op, Reply, failed, perform};

/// The most that a thread keeps of each buffer between calls. A broker has a thread for each
/// connection.
const KEPT: usize = 256 << 10;

thread_local! {
    /// For the call, its texts, the properties, the content and the reply.
    static BUFFERS: RefCell<[Vec<u8>; 5]> = const { RefCell::new([const { Vec::new() }; 5]) };
}

/// A part of a Java array.
#[derive(Clone, Copy)]
struct Part(*mut JNIEnv, jbyteArray, jint, jint);

impl Part {
    unsafe fn whole(env: *mut JNIEnv, array: jbyteArray) -> Self {
        let length = match array.is_null() {
            true => 0,
            // SAFETY: the array is live.
            false => unsafe { ((**env).v1_1.GetArrayLength)(env, array) },
        };
        Self(env, array, 0, length)
    }

    /// Its first `wanted` bytes, at the start of a slice of its whole length. `None` if the part
    /// is not inside its array.
    unsafe fn read(self, buffer: &mut Vec<u8>, wanted: usize) -> Option<&[u8]> {
        let Self(env, array, offset, length) = self;
        let length =
            usize::try_from(length).ok().filter(|length| *length == 0 || !array.is_null())?;
        if buffer.len() < length {
            *buffer = vec![0; length];
        }
        if length > 0 {
            // SAFETY: the buffer has that many bytes, and the JVM checks the array's bounds.
            unsafe {
                let count = length.min(wanted) as jint;
                ((**env).v1_1.GetByteArrayRegion)(
                    env,
                    array,
                    offset,
                    count,
                    buffer.as_mut_ptr().cast(),
                );
                (!((**env).v1_2.ExceptionCheck)(env)).then_some(())?;
            }
        }
        Some(&buffer[..length])
    }
}

/// Reads the policy, or throws IllegalStateException with the cause.
#[unsafe(no_mangle)]
unsafe extern "system" fn Java_mqseal_activemq_Native_load(
    env: *mut JNIEnv,
    _: jclass,
    path: jbyteArray,
) -> jlong {
    let load = || {
        let mut buffer = Vec::new();
        // SAFETY: by the contract above.
        let path =
            unsafe { Part::whole(env, path).read(&mut buffer, usize::MAX) }.unwrap_or_default();
        Interceptor::load(Path::new(std::ffi::OsStr::from_bytes(path)), "activemq")
            .map_err(|it| it.to_string())
    };
    match catch_unwind(AssertUnwindSafe(load)).unwrap_or_else(|_| Err("an internal error".into())) {
        // Never freed, since any of the broker's threads may still be in a call when it stops.
        Ok(interceptor) => Box::into_raw(Box::new(interceptor)).expose_provenance() as jlong,
        Err(cause) => {
            // The JVM takes modified UTF-8, which agrees with UTF-8 on these characters.
            let cause = cause.replace(|c| !('\u{1}'..='\u{ffff}').contains(&c), "?");
            let cause = CString::new(format!("mqseal: {cause}")).unwrap_or_default();
            // SAFETY: both strings end in a NUL, and the class is checked.
            unsafe {
                let class =
                    ((**env).v1_1.FindClass)(env, c"java/lang/IllegalStateException".as_ptr());
                if !class.is_null() {
                    ((**env).v1_1.ThrowNew)(env, class, cause.as_ptr());
                }
            }
            0
        }
    }
}

/// Looks for a changed policy or keyring, and returns a number that grows with each.
#[unsafe(no_mangle)]
unsafe extern "system" fn Java_mqseal_activemq_Native_generation(
    _: *mut JNIEnv,
    _: jclass,
    host: jlong,
) -> jlong {
    // SAFETY: by the contract above.
    let interceptor = unsafe { interceptor(host) };
    catch_unwind(AssertUnwindSafe(|| interceptor.snapshot().generation() as jlong)).unwrap_or(0)
}

#[unsafe(no_mangle)]
unsafe extern "system" fn Java_mqseal_activemq_Native_closeTrail(
    _: *mut JNIEnv,
    _: jclass,
    host: jlong,
) {
    // SAFETY: by the contract above.
    let interceptor = unsafe { interceptor(host) };
    let _ = catch_unwind(AssertUnwindSafe(|| interceptor.close_trail()));
}

/// Performs an operation. Null means that the JVM has an exception to throw, or that it failed.
#[unsafe(no_mangle)]
unsafe extern "system" fn Java_mqseal_activemq_Native_call(
    env: *mut JNIEnv,
    _: jclass,
    host: jlong,
    op: jint,
    call: jbyteArray,
    fields: jbyteArray,
    properties: jbyteArray,
    properties_offset: jint,
    properties_length: jint,
    content: jbyteArray,
    content_offset: jint,
    content_length: jint,
) -> jbyteArray {
    let properties = Part(env, properties, properties_offset, properties_length);
    let content = Part(env, content, content_offset, content_length);
    // SAFETY: by the contract above; the new array has the length of what is copied into it.
    let run = |buffers: &mut [Vec<u8>; 5]| unsafe {
        let (op, [a, b, c, d, buffer]) = (Op::of(op)?, buffers);
        let call = Part::whole(env, call).read(a, usize::MAX)?;
        let fields = Part::whole(env, fields).read(b, usize::MAX)?;
        // A peek reads only the head, so the body is not copied.
        let wanted = match op {
            Op::Peek => {
                let header = Header::parse(content.read(d, Header::LEN)?);
                header.map_or(Header::LEN, |header| header.envelope_len() - header.body_len)
            }
            _ => usize::MAX,
        };
        let request = Request::parse(
            call,
            fields,
            properties.read(c, usize::MAX)?,
            content.read(d, wanted)?,
        )?;
        let (snapshot, mut reply) = (interceptor(host).snapshot(), Reply { buffer, length: 0 });
        let result =
            catch_unwind(AssertUnwindSafe(|| perform(&snapshot, op, &request, &mut reply)));
        reply.finish(result.unwrap_or_else(|_| Err(failed("an internal error"))));

        reply.push(&snapshot.generation().to_be_bytes());
        let length = jint::try_from(reply.length).ok()?;
        let array =
            Some(((**env).v1_1.NewByteArray)(env, length)).filter(|array| !array.is_null())?;
        ((**env).v1_1.SetByteArrayRegion)(env, array, 0, length, reply.buffer.as_ptr().cast());
        Some(array)
    };
    let with_buffers = || {
        BUFFERS.with_borrow_mut(|buffers| {
            let array = run(buffers);
            buffers
                .iter_mut()
                .filter(|buffer| buffer.capacity() > KEPT)
                .for_each(|buffer| *buffer = Vec::new());
            array
        })
    };
    catch_unwind(AssertUnwindSafe(with_buffers)).ok().flatten().unwrap_or(std::ptr::null_mut())
}

unsafe fn interceptor(host: jlong) -> &'static Interceptor {
    // SAFETY: `load` leaked it.
    unsafe { &*std::ptr::with_exposed_provenance(host as usize) }
}
