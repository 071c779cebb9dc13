//! The one quarantine record: a cause code, where the message came from, its own id and its key.

use crate::broker::{Broker, QuarantineRecord, QuarantinesAtWill, RemovesFirst};
use crate::case::Case;
use crate::envelope::{self, FINGERPRINT, VERSION};
use crate::message::Message;
use crate::policy::{APP, MOVER, OTHER_READER, READER};

test_on_every_broker!(
    the_record_says_damaged,
    the_record_says_not_sealed,
    the_record_says_key_destroyed,
    the_record_says_not_allowed,
    the_record_does_not_reach_the_reader_of_what_was_unsealed,
    the_record_does_not_reach_the_reader_of_an_envelope,
);
test_on!([ibmmq: IbmMq] the_record_says_key_missing);
test_on!([ibmmq: IbmMq] the_record_says_no_trail);
test_on!([ibmmq: IbmMq] the_record_says_later_format);
test_on!([capi: CAbi] the_record_says_other);

fn payment() -> Message {
    Message::text("a payment").with_amount(250)
}

#[track_caller]
fn assert_record(case: &Case<impl Broker>, code: &str, id: Option<String>, key: String) {
    let from = Some(case.queue.clone());
    let expected = QuarantineRecord { code: Some(code.into()), from, id, key: Some(key) };
    assert_eq!(case.broker().quarantine_records(&case.quarantine), [expected]);
}

fn the_record_says_damaged(case: &Case<impl Broker>) {
    let id = case.plant(&envelope::damaged(&case.seal(&payment())));
    case.assert_quarantined();
    assert_record(case, "damaged", id, case.active_key());
}

/// Its key is the one that sealed it for quarantine.
fn the_record_says_not_sealed(case: &Case<impl Broker>) {
    let id = case.broker().plant(&case.queue, &payment());
    case.assert_quarantined();
    assert_record(case, "not-sealed", id, case.active_key());
}

fn the_record_says_key_destroyed(case: &Case<impl Broker>) {
    let (key, id) = (case.active_key(), case.plant(&case.seal(&payment())));
    case.destroy_key();
    case.assert_quarantined();
    assert_record(case, "key-destroyed", id, key);
}

/// Its key is the other rule's, and not that of the queue on which it was found.
fn the_record_says_not_allowed(case: &Case<impl Broker>) {
    let sealed = case.seal_on(&case.other_rules_queue(), &payment());
    let id = case.plant(&sealed);
    case.assert_quarantined();
    assert_record(case, "not-allowed", id, envelope::key_id(&sealed).unwrap());
}

fn the_record_says_key_missing(case: &Case<impl RemovesFirst>) {
    let unknown = envelope::flipped(&case.seal(&payment()), FINGERPRINT);
    let id = remove_unseen(case, &unknown, || ());
    assert_record(case, "key-missing", id, envelope::key_id(&unknown).unwrap());
}

fn the_record_says_no_trail(case: &Case<impl RemovesFirst>) {
    let case = &case.on_own_host();
    let key = case.active_key();
    let id = remove_unseen(case, &case.seal(&payment()), || case.break_trail());
    assert_record(case, "no-trail", id, key);
}

fn the_record_says_later_format(case: &Case<impl RemovesFirst>) {
    let later = envelope::overwritten(&case.seal(&payment()), VERSION, &[2]);
    let id = remove_unseen(case, &later, || ());
    assert_record(case, "later-format", id, case.active_key());
}

/// Has the broker remove a message before mqseal sees it, after `prepare`. Gives the message's id.
fn remove_unseen(
    case: &Case<impl RemovesFirst>,
    stored: &[u8],
    prepare: impl FnOnce(),
) -> Option<String> {
    case.put(&case.queue, &payment());
    let id = case.plant(stored);
    case.broker().fail_after_removal(APP, &case.queue, prepare);
    assert_eq!(case.stored_when(&case.quarantine, 1), [stored]);
    id
}

fn the_record_says_other(case: &Case<impl QuarantinesAtWill>) {
    let id = case.plant(&case.seal(&payment()));
    case.broker().quarantine_first(APP, &case.queue, "the broker's own reason");
    assert_record(case, "other", id, case.active_key());
}

fn the_record_does_not_reach_the_reader_of_what_was_unsealed(case: &Case<impl Broker>) {
    case.broker().plant(&case.queue, &payment());
    assert_comes_back_as_sent(case, READER, &case.queue);
}

fn the_record_does_not_reach_the_reader_of_an_envelope(case: &Case<impl Broker>) {
    let other = case.other_rules_queue();
    case.seal_on(&other, &payment());
    case.broker().put(MOVER, &case.queue, &case.take_as_mover(&other)).unwrap();
    assert_comes_back_as_sent(case, OTHER_READER, &other);
}

#[track_caller]
fn assert_comes_back_as_sent(case: &Case<impl Broker>, reader: &str, queue: &str) {
    case.assert_quarantined();
    let [record] = case.broker().quarantine_records(&case.quarantine).try_into().unwrap();
    case.broker().put_back(MOVER, &case.quarantine, queue);
    assert_eq!(case.get(reader, queue, 1), [payment()]);
    assert!(record.code.is_some(), "there was no record to keep from the reader: {record:?}");
}
