//! What the exit keeps for one connection, and for each handle on it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use libmqm_sys as mq;
use mqseal_interceptor::{Call, Snapshot};
use mqseal_mqi::{Hobj, Mqi, Target};
use mqseal_policy::{Rule, Verb};

use crate::cover::{Cover, Place};
use crate::identity::{Claim, Who};
use crate::process::Lease;
use crate::read::Reader;
use crate::selection::Selection;

/// The largest buffer that a connection keeps between calls.
pub(crate) const KEPT_BUFFER: usize = 8 << 20;

pub(crate) struct Connection {
    lease: Lease,
    pub snapshot: Arc<Snapshot>,
    pub site: Site,
    pub objects: BTreeMap<Hobj, Box<Object>>,
    who: Arc<Who>,
}

/// What every call on a connection may need.
pub(crate) struct Site {
    pub mqi: Mqi,
    /// The queue manager's name.
    pub manager: String,
    ccsid: Option<i32>,
    buffer: Vec<u8>,
    /// The backout queues of the covered queues that this connection reads, each with its source.
    backout_queues: BTreeMap<String, Place>,
    /// The last reply queue that was checked for a rule.
    pub reply_queue: [mq::MQCHAR; 48],
    /// Removed messages that nothing would take, each with its quarantine queue.
    pub stranded: Vec<(String, Vec<u8>)>,
    pub next_drain: Option<Instant>,
}

/// An application's handle.
#[derive(Default)]
pub(crate) struct Object {
    pub place: Place,
    /// What the application opened, for opening it again.
    pub target: Target,
    pub options: i32,
    pub who: Arc<Who>,
    pub selection: Selection,
    pub reader: Option<Reader>,
    pub consumer: Option<crate::abi::Consumer>,
    /// The snapshot that the fields below are from. No snapshot has generation 0.
    pub generation: u64,
    pub cover: Cover,
    /// Some of its messages may be under a rule that does not allow this caller.
    pub hides_some: bool,
    /// The exit has nothing to do on a put without routing headers.
    pub puts_pass: bool,
    /// The exit has nothing to do before a get.
    pub gets_pass: bool,
}

impl Connection {
    pub fn new(lease: Lease, mqi: Mqi, manager: String) -> Self {
        let site = Site {
            mqi,
            manager,
            ccsid: None,
            buffer: Vec::new(),
            backout_queues: BTreeMap::new(),
            reply_queue: [0; 48],
            stranded: Vec::new(),
            next_drain: None,
        };
        let snapshot = lease.interceptor().snapshot();
        Self { lease, snapshot, site, objects: BTreeMap::new(), who: Arc::default() }
    }

    /// Takes up a changed policy or keyring, and says whether there was one.
    #[inline(always)]
    pub fn refresh(&mut self) -> bool {
        self.lease.interceptor().refresh(&mut self.snapshot)
    }

    /// The caller of an open, a subscribe or an MQPUT1. Only a channel is taken at its word
    /// about an alternate user, which is PUTAUT(CTX).
    pub fn who(&mut self, mut claim: Claim, options: i32, alternate_user: &str) -> Arc<Who> {
        if claim.channel && options & mq::MQOO_ALTERNATE_USER_AUTHORITY != 0 {
            (claim.user, claim.short) = (alternate_user.into(), true);
        }
        if claim != self.who.claim {
            self.who = Arc::new(Who::new(claim));
        }
        self.who.clone()
    }

    /// Follows a handle's STREAMQ, if this process has not lately.
    pub fn check_streaming(&self, object: &Object) {
        crate::streaming::check(&self.snapshot, &self.site, self.lease.inquired(), object);
    }

    /// A handle's record, brought up to date with the current snapshot.
    #[inline(always)]
    pub fn object(&mut self, hobj: Hobj) -> Option<(&Snapshot, &mut Site, &mut Object)> {
        let object = self.objects.get_mut(&hobj)?;
        if object.generation != self.snapshot.generation() {
            object.review(&self.snapshot, &self.site);
        }
        Some((&self.snapshot, &mut self.site, object))
    }
}

impl Object {
    #[cold]
    pub fn review(&mut self, snapshot: &Snapshot, site: &Site) {
        let mut cover = self.place.cover(snapshot.policy(), &site.manager);
        // A note of a subscription that has vanished since is no less true.
        let was_noted = self.cover.by_topic && self.place.local_queue().is_some();
        if was_noted && cover.rule.is_none() && !cover.by_topic {
            (cover.by_topic, cover.possible) = (true, snapshot.policy().rules.clone());
        }
        self.puts_pass = cover.rule.is_none() && site.backout_source(&self.place).is_none();
        let permits = |rule: &Rule, verb| {
            snapshot
                .permits(&Call { rule: Some(rule), ..cover.call(self.who.caller(), verb) })
                .is_ok()
        };
        let reads = |rule: &Arc<Rule>| {
            permits(rule, Verb::Browse) && !rule.is_mover(&self.who.caller().identity)
        };
        self.hides_some = cover.by_topic && !cover.possible.iter().all(|it| permits(it, Verb::Get));
        cover.streamed = cover.streamed && snapshot.policy().rules.iter().any(reads);
        let is_quarantine = !snapshot.policy().quarantine_rules(&cover.destination).is_empty();
        self.gets_pass = !self.selection.filters()
            && (!(cover.is_guarded() || is_quarantine) || {
                let call = cover.call(self.who.caller(), Verb::Get);
                call.by_mover() || !cover.is_guarded() && snapshot.permits(&call).is_ok()
            });
        (self.cover, self.generation) = (cover, snapshot.generation());
    }
}

impl Site {
    /// The queue manager's character set.
    pub fn ccsid(&mut self) -> i32 {
        let mqi = self.mqi;
        let ask = || {
            let manager = Target { kind: mq::MQOT_Q_MGR, ..Target::default() };
            crate::open::inquire(mqi, manager, |hobj| mqi.number(hobj, mq::MQIA_CODED_CHAR_SET_ID))
        };
        *self.ccsid.get_or_insert_with(|| ask().unwrap_or(1208))
    }

    /// Where the messages come from that are put to `place`, if it is a backout queue.
    pub fn backout_source(&self, place: &Place) -> Option<&Place> {
        place.names().find_map(|name| self.backout_queues.get(name))
    }

    /// Of the queues that share a backout queue, the last one that is sealed is its source.
    pub fn note_backout_queue(&mut self, snapshot: &Snapshot, queue: String, source: &Place) {
        let seals = |place: &Place| place.cover(snapshot.policy(), &self.manager).seals();
        if seals(source) || !self.backout_queues.get(&queue).is_some_and(seals) {
            self.backout_queues.insert(queue, source.clone());
        }
    }

    /// A buffer of at least `length` bytes. Give it back with [`Site::keep_buffer`].
    pub fn take_buffer(&mut self, length: usize) -> Vec<u8> {
        // Zeros from the allocator cost nothing until they are written to.
        if self.buffer.len() < length { vec![0; length] } else { std::mem::take(&mut self.buffer) }
    }

    pub fn keep_buffer(&mut self, buffer: Vec<u8>) {
        if buffer.len() > self.buffer.len() && buffer.capacity() <= KEPT_BUFFER + 4096 {
            self.buffer = buffer;
        }
    }
}
