//! The native side of the ActiveMQ plugin, whose Java side is under `ffi/activemq`.
//!
//! Java makes one kind of call: an operation, a few byte arrays in, and one out, which ends in a
//! [`Status`] and the snapshot's generation. `Core.java` writes and reads the same layouts.

#![deny(unsafe_code)]

mod admin;
#[allow(unsafe_code, reason = "the JVM calls it with raw pointers")]
mod jni;
mod properties;
mod put;
mod read;
mod request;

use mqseal_interceptor::{Refusal, RefusalKind, Snapshot};

use request::Request;

/// How an operation ended. From `NotAllowed` on, the bytes before it are the cause.
#[derive(Clone, Copy)]
enum Status {
    /// The message stays as it is.
    Unchanged,
    /// The bytes before it are the result.
    Done,
    /// The message is outside the reader's boundary.
    Hidden,
    NotAllowed,
    /// It may work later.
    Keep,
    /// The cause follows the quarantine queue's name and a NUL.
    Quarantine,
    Failed,
}

/// What Java asks for. The numbers are the ordinals of `Core.Op`.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Op {
    Put,
    /// Open the head, and record nothing.
    Peek,
    /// Open all of it, and record nothing.
    PeekWhole,
    Deliver,
    Cover,
    Authorize,
    Subscribe,
    CheckReply,
    Report,
    SealSelector,
    OpenSelector,
    Spool,
    NextSpooled,
    Unspool,
}

impl Op {
    fn of(number: i32) -> Option<Self> {
        use Op::*;
        let all = [
            Put,
            Peek,
            PeekWhole,
            Deliver,
            Cover,
            Authorize,
            Subscribe,
            CheckReply,
            Report,
            SealSelector,
            OpenSelector,
            Spool,
            NextSpooled,
            Unspool,
        ];
        all.get(usize::try_from(number).ok()?).copied()
    }
}

fn perform(
    snapshot: &Snapshot,
    op: Op,
    request: &Request<'_>,
    out: &mut Reply<'_>,
) -> Result<Status, Refusal> {
    match op {
        Op::Put => put::put(snapshot, request, out),
        Op::Peek | Op::PeekWhole | Op::Deliver => read::read(snapshot, op, request, out),
        _ => admin::perform(snapshot, op, request, out),
    }
}

/// A result being written at the start of a buffer that is reused, and so never cleared.
struct Reply<'a> {
    buffer: &'a mut Vec<u8>,
    length: usize,
}

impl Reply<'_> {
    /// The next `count` bytes, to be filled.
    fn grow(&mut self, count: usize) -> &mut [u8] {
        let start = self.length;
        self.length += count;
        if self.buffer.len() < self.length {
            self.buffer.resize(self.length, 0);
        }
        &mut self.buffer[start..self.length]
    }

    fn push(&mut self, bytes: &[u8]) {
        self.grow(bytes.len()).copy_from_slice(bytes);
    }

    /// A length and the bytes, or -1.
    fn push_field(&mut self, bytes: Option<&[u8]>) {
        self.push(&bytes.map_or(-1, |bytes| bytes.len() as i32).to_be_bytes());
        self.push(bytes.unwrap_or_default());
    }

    fn finish(&mut self, result: Result<Status, Refusal>) {
        let status = result.unwrap_or_else(|refusal| {
            self.length = 0;
            self.push(refusal.cause.as_bytes());
            match refusal.kind {
                RefusalKind::NotAllowed => Status::NotAllowed,
                RefusalKind::Keys | RefusalKind::Audit => Status::Keep,
                _ => Status::Failed,
            }
        });
        self.push(&[status as u8]);
    }
}

fn failed(cause: impl std::fmt::Display) -> Refusal {
    Refusal::new(RefusalKind::Unsealable, cause)
}
