//! The application's browse cursor and lock, which the exit's own looking must leave as they were.

use std::collections::HashMap;

use libmqm_sys as mq;

use super::call::{GetCall, Token};
use super::{Reading, StoredMessage};

/// How many browsed messages are remembered on a shared handle.
const REMEMBERED: usize = 4096;

#[derive(Default)]
pub(super) struct Cursor {
    /// The messages that it has been on since the sweep began. The last is under it.
    browsed: Vec<Token>,
    /// MQGMO_LOGICAL_ORDER, if the last browse had it. Any browse of the exit's must then too.
    order: i32,
    /// The exit has browsed since. That moves the application's cursor if they share a handle.
    pub strayed: bool,
    /// Its message was gone when it was to be put back, so it stands on an earlier one.
    pub fell_back: bool,
    /// A shared handle's marks are the exit's, so the application's are kept here. Each has its
    /// message's backout count, since a backout clears a mark.
    marks: HashMap<Token, i32>,
    /// The message that is locked, which no other handle can see.
    pub locked: Option<StoredMessage<'static>>,
    /// The one that was, until a consumer was registered.
    pub lifted: Option<StoredMessage<'static>>,
}

impl Cursor {
    pub fn under(&self) -> Option<Token> {
        self.browsed.last().copied()
    }

    pub fn has_locked(&self, token: Token) -> bool {
        self.locked.as_ref().is_some_and(|locked| locked.gmo.MsgToken == token)
    }

    pub fn has_marked(&self, found: &StoredMessage<'_>) -> bool {
        self.marks.get(&found.gmo.MsgToken) == Some(&found.md.BackoutCount)
    }

    pub fn note_removed(&mut self, token: Token) {
        self.marks.remove(&token);
        for held in [&mut self.locked, &mut self.lifted] {
            held.take_if(|held| held.gmo.MsgToken == token);
        }
    }
}

impl Reading<'_> {
    /// Follows a browse that starts again, whether or not it then finds a message.
    pub(super) fn note_attempt(&mut self) {
        if self.request.has(mq::MQGMO_BROWSE_FIRST) {
            let cursor = &mut self.reader.cursor;
            cursor.browsed.clear();
            (cursor.order, cursor.fell_back) =
                (self.request.gmo.Options & mq::MQGMO_LOGICAL_ORDER, false);
        }
    }

    /// Follows a get or browse that took a message.
    pub fn note_taken(&mut self, found: &StoredMessage<'_>) {
        let (token, shares) = (found.gmo.MsgToken, self.reader.shares(self.hobj));
        if !self.request.browses() {
            return self.reader.cursor.note_removed(token);
        }
        self.note_attempt();
        let cursor = &mut self.reader.cursor;
        if !shares || cursor.browsed.len() == REMEMBERED {
            cursor.browsed.drain(..cursor.browsed.len().div_ceil(2));
        }
        cursor.browsed.push(token);
        if shares && self.request.has(mq::MQGMO_MARK_BROWSE_HANDLE) {
            cursor.marks.insert(token, found.md.BackoutCount);
        } else if self.request.has(mq::MQGMO_UNMARK_BROWSE_HANDLE) {
            cursor.marks.remove(&token);
        }
        cursor.order = self.request.gmo.Options & mq::MQGMO_LOGICAL_ORDER;
        (cursor.strayed, cursor.fell_back, cursor.lifted) = (false, false, None);
        cursor.locked = self.request.has(mq::MQGMO_LOCK).then(|| found.clone().into_owned());
    }

    /// Puts a shared handle's cursor and lock back where the application left them.
    pub fn return_cursor(&mut self) {
        let (mqi, reader) = (self.qmgr.mqi, &mut *self.reader);
        if !reader.shares(self.hobj) || !reader.cursor.strayed {
            return;
        }
        loop {
            let Some(token) = reader.cursor.under() else {
                let _ = GetCall::new(mq::MQGMO_BROWSE_FIRST).in_vain().step(mqi, self.hobj);
                break;
            };
            let lock = if reader.cursor.has_locked(token) { mq::MQGMO_LOCK } else { 0 };
            if reader.touch(mqi, token, lock).is_ok() {
                break;
            }
            reader.cursor.browsed.pop();
            reader.cursor.fell_back = true;
        }
        reader.cursor.strayed = false;
        // A sweep that began again, and found its first message too long, left the lock behind.
        if reader.cursor.under().is_none() {
            let held = reader.cursor.locked.take();
            self.lock_again(held);
        }
    }

    /// Lifts the application's lock, and returns the message that it was on.
    pub(super) fn unlock(&mut self) -> Option<StoredMessage<'static>> {
        let held = self.reader.cursor.locked.take()?;
        GetCall::new(mq::MQGMO_UNLOCK).make(self.qmgr.mqi, self.hobj, &mut []);
        Some(held)
    }

    /// Puts a lock back, and leaves the cursor as it is: on that message, or before the first.
    pub(super) fn lock_again(&mut self, held: Option<StoredMessage<'static>>) {
        let Some(held) = held else { return };
        let (mqi, hobj, shares) = (self.qmgr.mqi, self.hobj, self.reader.shares(self.hobj));
        let cursor = &mut self.reader.cursor;
        let whole = if held.joined { mq::MQGMO_COMPLETE_MSG } else { 0 };
        let order = if shares { 0 } else { cursor.order };
        let lock = GetCall::new(mq::MQGMO_LOCK | whole);
        let locked = if cursor.under().is_none() {
            let first = lock.with(mq::MQGMO_BROWSE_FIRST).aimed_at(&held);
            let locked = first.step(mqi, hobj).is_ok();
            // A browse that finds its message too long stays before the first, and lifts no lock.
            GetCall::new(mq::MQGMO_BROWSE_FIRST | order).aimed_at(&held).make(mqi, hobj, &mut []);
            locked
        } else if shares {
            cursor.strayed = true;
            true
        } else {
            lock.with(mq::MQGMO_BROWSE_MSG_UNDER_CURSOR | order).step(mqi, hobj).is_ok()
        };
        cursor.locked = locked.then_some(held);
    }
}
