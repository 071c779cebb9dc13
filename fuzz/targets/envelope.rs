//! The input as an envelope, as an opened head, and as a change to a real envelope.

#![no_main]

use libfuzzer_sys::fuzz_target;
use mqseal_envelope::{
    Envelope, Head, Header, KeyId, MessageKey, SealingKey, Suite, seal, sealed_len,
};
use mqseal_fuzz::{properties, seed};

const SECRET: [u8; 32] = [7; 32];

fuzz_target!(
    init: {
        let properties = properties().into();
        let head = encoded(&Head { sender: "ann", ccsid: 1208, time: 1, properties, ..Head::default() });
        let envelopes = Suite::ALL.map(|suite| sealed(suite, &head, b"payload"));
        seed("envelope", envelopes.iter().chain([&head]));
    },
    |input: &[u8]| {
        if let Ok(header) = Header::parse(input) {
            assert_eq!(Envelope::parse(input).is_ok(), header.envelope_len() == input.len());
        }
        if let Some((_, payload)) = open(input) {
            assert_eq!(payload, b"payload", "only the seeds were sealed with this key");
        }
        if let Ok(head) = Head::decode(input) {
            let once = encoded(&head);
            assert_eq!(encoded(&Head::decode(&once).unwrap()), once);
        }
        if let [suite, split, at, flip @ 1..=255, rest @ ..] = input {
            let (head, payload) = rest.split_at(usize::from(*split).min(rest.len()));
            let mut envelope = sealed(Suite::ALL[usize::from(suite % 2)], head, payload);
            assert_eq!(open(&envelope), Some((head.to_vec(), payload.to_vec())));
            let at = usize::from(*at) % envelope.len();
            envelope[at] ^= flip;
            assert_eq!(open(&envelope), None);
        }
    }
);

fn encoded(head: &Head<'_>) -> Vec<u8> {
    let mut bytes = Vec::new();
    head.encode(&mut bytes);
    bytes
}

fn sealed(suite: Suite, head: &[u8], payload: &[u8]) -> Vec<u8> {
    let mut out = vec![0; sealed_len(head.len(), payload.len())];
    let key = SealingKey::derive(&SECRET, KeyId([1; 32]), suite).unwrap();
    seal(key, false, head, payload, &mut out).unwrap();
    out
}

fn open(bytes: &[u8]) -> Option<(Vec<u8>, Vec<u8>)> {
    let envelope = Envelope::parse(bytes).ok()?;
    let unlocked = envelope.unlock(&MessageKey::derive(&SECRET, envelope.header()));
    unlocked.head().ok().zip(unlocked.body().ok())
}
