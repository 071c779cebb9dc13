//! What the queue manager does for one connection, once the exit has had its say.

mod commands;
mod find;
mod get;
mod open;
mod put;
mod reports;
mod topics;

use std::collections::HashMap;

use libmqm_sys as mq;
use mqseal_mqformat::options::INPUT;
use mqseal_mqformat::routing::Destination;
use mqseal_mqi::{Hobj, Reason};
use mqseal_selector::Selector;

pub(crate) use get::{Fetched, Getting};
pub(crate) use open::Attribute;

use crate::authority::Holder;
use crate::store::{Access, Change, Owner, State};
use crate::{Config, QueueManager};

pub(crate) struct Session {
    pub manager: QueueManager,
    owner: Owner,
    user: String,
    handles: HashMap<Hobj, Handle>,
    last_handle: Hobj,
}

/// Where a put goes.
#[derive(Clone)]
enum Route {
    Local(String),
    Remote(Destination),
    Topic(String),
    /// An MQSUB's Hsub, with the subscription's name.
    Subscription(String),
    List(Vec<Result<Route, Reason>>),
}

struct Handle {
    route: Route,
    /// The object that was named, whose PROPCTL applies.
    named: String,
    options: i32,
    selector: Option<Selector>,
    /// It created a temporary queue, which goes when it is closed.
    temporary: bool,
    /// MQSUB gave it, for a managed queue.
    managed: bool,
    position: find::Position,
    /// The group that logical-order puts are in, and its last sequence number.
    putting: Option<([u8; 24], i32)>,
}

impl Session {
    pub fn new(manager: &QueueManager, hconn: i32, user: &str) -> Result<Self, Reason> {
        let mut store = manager.0.store.begin()?;
        store.reap()?;
        store.close_all(|owner| !owner.is_alive())?;
        Holder { state: &store, user }.on_manager("connect")?;
        let (manager, owner) = (manager.clone(), Owner(std::process::id(), hconn));
        Ok(Self { manager, owner, user: user.into(), handles: HashMap::new(), last_handle: 0 })
    }

    pub fn commit(&mut self) -> Result<(), Reason> {
        self.settle(Change::Commit { owner: self.owner })
    }

    pub fn back_out(&mut self) -> Result<(), Reason> {
        self.settle(Change::Back { owner: self.owner })
    }

    /// A disconnect commits, as it does on Linux.
    pub fn end(&mut self) -> Result<(), Reason> {
        self.commit()?;
        self.manager.0.store.begin()?.close_all(|owner| owner == self.owner)?;
        self.settle(Change::End { owner: self.owner })
    }

    fn settle(&mut self, change: Change) -> Result<(), Reason> {
        let mut store = self.manager.0.store.begin()?;
        if store.owners.contains_key(&self.owner) { store.change(change) } else { Ok(()) }
    }

    /// The options that a handle was opened with.
    pub fn options(&self, hobj: Hobj) -> i32 {
        self.handles.get(&hobj).map_or(0, |handle| handle.options)
    }

    fn holder<'a>(&'a self, state: &'a State) -> Holder<'a> {
        Holder { state, user: &self.user }
    }

    fn add(&mut self, store: &mut Access<'_>, handle: Handle) -> Result<Hobj, Reason> {
        self.last_handle += 1;
        if let Route::Local(queue) = &handle.route
            && handle.options & (INPUT | mq::MQOO_OUTPUT) != 0
        {
            let (queue, owner, options) = (queue.clone(), self.owner, handle.options);
            store.change(Change::Open { queue, owner, handle: self.last_handle, options })?;
        }
        self.handles.insert(self.last_handle, handle);
        Ok(self.last_handle)
    }
}

impl Handle {
    fn new(route: Route, named: &str, options: i32) -> Self {
        Self {
            route,
            named: named.into(),
            options,
            selector: None,
            temporary: false,
            managed: false,
            position: find::Position::default(),
            putting: None,
        }
    }
}

/// Holds a unit of work, which is to take `more` gets or puts, to MAXUMSGS.
fn check_unit(
    state: &State,
    config: &Config,
    unit: Option<Owner>,
    more: usize,
) -> Result<(), Reason> {
    let Some((owner, most)) = unit.zip(config.max_uncommitted) else { return Ok(()) };
    let fits = state.owners.get(&owner).map_or(0, Vec::len) + more <= most;
    if fits { Ok(()) } else { Err(mq::MQRC_SYNCPOINT_LIMIT_REACHED) }
}

fn parse_selector(text: &str) -> Result<Option<Selector>, Reason> {
    if text.len() > mqseal_selector::MAX_LENGTH {
        return Err(mq::MQRC_SELECTION_STRING_ERROR);
    }
    match Selector::parse(text) {
        _ if text.trim().is_empty() => Ok(None),
        Ok(selector) if selector.is_constant_false() => Err(mq::MQRC_SELECTOR_ALWAYS_FALSE),
        Ok(selector) => Ok(Some(selector)),
        Err(_) => Err(mq::MQRC_SELECTOR_SYNTAX_ERROR),
    }
}

fn now() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}
