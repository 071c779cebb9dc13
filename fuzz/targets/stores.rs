//! The readers of brokers' stores: journals, dumps, listings, archives, encodings and loose envelopes.

#![no_main]

use std::io::Write;
use std::path::Path;

use flate2::Compression;
use flate2::write::{GzEncoder, ZlibEncoder};
use libfuzzer_sys::fuzz_target;
use mqseal_envelope::{KeyId, SealingKey, Suite, seal, sealed_len};
use mqseal_fuzz::seed;
use mqseal_stores::{Found, Gap, Limits, Place, Span, Visitor, read};

fuzz_target!(init: seed("stores", seeds()), |input: &[u8]| {
    let mut streams = Streams(0);
    let limits = Limits { hold: 1 << 20, unpacked: 1 << 16 };
    let (_, shares) = read(Path::new("store"), input.len() as u64, &mut &*input, limits, &mut streams);
    assert_eq!(streams.0, 0, "every stream ends");
    let counted = shares.structure + shares.padding + shares.searched + shares.packed;
    assert!(counted >= input.len() as u64, "every byte is accounted for");
    assert!(shares.packed > 0 || counted == input.len() as u64, "and only once");
});

/// Counts the open streams.
struct Streams(usize);

impl Visitor for Streams {
    fn found(&mut self, found: &Found<'_>) {
        assert!(found.place.to_string().starts_with("store"));
    }

    fn gap(&mut self, gap: Gap) {
        assert!(!gap.reason.is_empty());
    }

    fn begin_stream(&mut self, _: &Place) {
        self.0 += 1;
    }

    fn search(&mut self, level: usize, _: &Span<'_>) {
        assert!(level < self.0, "bytes belong to an open stream");
    }

    fn end_stream(&mut self) {
        self.0 -= 1;
    }
}

fn seeds() -> Vec<Vec<u8>> {
    let mut envelope = vec![0; sealed_len(0, 4)];
    let key = SealingKey::derive(&[7; 32], KeyId([1; 32]), Suite::default()).unwrap();
    seal(key, false, b"", b"body", &mut envelope).unwrap();
    let hex: String = envelope.iter().map(|byte| format!("{byte:02X}")).collect();
    let dump = format!(
        "* DMPMQMSG Version:9\n* Queue = Q\nA VER 2\nA ENC 546\nA CCS 1208\nA FMT MQHRF2\n\
         X 5246482002000000240000002202000000000000202020202020202000000000B8040000\nX {hex}\n\
         N\nS \"a~\"b\"\nT line\n"
    );
    let mut zlib = ZlibEncoder::new(Vec::new(), Compression::fast());
    zlib.write_all(b"text").unwrap();
    let mut gzip = GzEncoder::new(Vec::new(), Compression::none());
    gzip.write_all(dump.as_bytes()).unwrap();
    let (zlib, gzip) = (zlib.finish().unwrap(), gzip.finish().unwrap());
    let archives = [tar(b'0', &envelope), [tar(b'x', b"9 path=a\n"), tar(b'0', &gzip)].concat()];
    let journals = [journal(&envelope, false), journal(&zlib, true)];
    let texts = [
        format!("1\tqueue://Q\tID:a\t\\\\x{hex}\n'\\000\\211MQSEAL\\000' '\\0\\0' iU1RU0VBTAABAQAAAAAA"),
        "0000000: 894d 5153 4541 4c00  .MQSEAL.\n*\n0000020: 3431 3131 3131 3131\n0x34, 0x31".into(),
        " MQOPEN - 'Q'\n****Message descriptor****\n Format : 'MQSTR'\n length - 2 bytes\n00000000:  4142 'AB'".into(),
        "mqseal sandbox log 1\n{\"do\":\"define\",\"queue\":{\"name\":\"Q\"}}\n{\"do\":\"put\",\"queue\":\"Q\",\"lengths\":[0,1]}\nMD  ".into(),
        "PGDMP\x01\x0e\0\x04\x08\x01".to_owned() + &"\0".repeat(60) + "\x01\0\x01\0\0\0\0\x01\0\0\0a\0\0\0\0\0",
        "PK\x03\x04\x14\0\x08\0\x08\0".to_owned() + &"\0".repeat(20) + "\x03\0",
    ];
    let texts = texts.map(String::into_bytes);
    [envelope, dump.into(), gzip].into_iter().chain(texts).chain(archives).chain(journals).collect()
}

fn journal(content: &[u8], compressed: bool) -> Vec<u8> {
    let length = |bytes: usize| (bytes as u32).to_be_bytes();
    let message = [
        &[0, 0, 0, 0, 24, 0, 0, 0, 0, 0][..],
        &[0, 1, 100, 1, 0, 1, b'Q'],
        &[0; 31],
        &[1],
        &length(content.len()),
        content,
        &[0, 0, 0, compressed.into()],
    ]
    .concat();
    let size = [message.len() as u8 | 0x80, (message.len() >> 7) as u8];
    let record = [b"\x01\x01\x00\x12\x05\x08\x00\x12\x01Q\x1a\x01i\x22", &size[..], &message];
    let record = record.concat();
    let total = length(record.len() + 4);
    [&b"\0\0\0\x1c\x02WRITE BATCH"[..], &total, &[0; 8], &total, &record, b"-qMa4"].concat()
}

fn tar(kind: u8, content: &[u8]) -> Vec<u8> {
    let mut tar = vec![0; 512];
    let size = format!("{:011o}", content.len());
    let fields = [(0, &b"a"[..]), (124, size.as_bytes()), (148, b"        "), (257, b"ustar")];
    for (at, field) in fields {
        tar[at..at + field.len()].copy_from_slice(field);
    }
    tar[156] = kind;
    let sum = format!("{:06o}\0", tar.iter().map(|&byte| u32::from(byte)).sum::<u32>());
    tar[148..155].copy_from_slice(sum.as_bytes());
    tar.extend(content);
    tar.resize(tar.len().next_multiple_of(512), 0);
    tar
}
