//! One message written field by field, for both sides at once.

/// Little-endian ASCII, and big-endian EBCDIC.
#[derive(Clone, Default)]
pub struct Pair {
    pub pc: Vec<u8>,
    pub host: Vec<u8>,
}

impl Pair {
    pub fn each(mut self, pc: &[u8], host: &[u8]) -> Self {
        self.pc.extend(pc);
        self.host.extend(host);
        self
    }

    pub fn then(self, next: Self) -> Self {
        self.each(&next.pc, &next.host)
    }

    pub fn bytes(self, bytes: &[u8]) -> Self {
        self.each(bytes, bytes)
    }

    /// Bytes that would change if they were taken for text or for integers.
    pub fn id(self, length: u8) -> Self {
        self.bytes(&(b'A'..b'A' + length).collect::<Vec<_>>())
    }

    pub fn ints(self, values: &[i32]) -> Self {
        values.iter().fold(self, |pair, n| pair.each(&n.to_le_bytes(), &n.to_be_bytes()))
    }

    pub fn text(self, text: &str, width: usize) -> Self {
        let text = format!("{text:width$}");
        assert_eq!(text.len(), width);
        self.each(text.as_bytes(), &text.bytes().map(ebcdic).collect::<Vec<_>>())
    }

    /// Encoding, CodedCharSetId and Format.
    pub fn describing(self, format: &str) -> Self {
        self.each(b"\x22\x02\0\0\x33\x03\0\0", b"\0\0\x03\x11\0\0\x01\xf4").text(format, 8)
    }

    pub fn of_length(self, length: usize) -> Self {
        assert_eq!((self.pc.len(), self.host.len()), (length, length));
        self
    }
}

pub fn text(text: &str, width: usize) -> Pair {
    Pair::default().text(text, width)
}

pub fn ints(values: &[i32]) -> Pair {
    Pair::default().ints(values)
}

fn ebcdic(ascii: u8) -> u8 {
    match ascii {
        b'A'..=b'I' => 0xc1 + (ascii - b'A'),
        b'J'..=b'R' => 0xd1 + (ascii - b'J'),
        b'S'..=b'Z' => 0xe2 + (ascii - b'S'),
        b'0'..=b'9' => 0xf0 + (ascii - b'0'),
        b' ' => 0x40,
        b'.' => 0x4b,
        b'/' => 0x61,
        0 => 0,
        _ => panic!("no EBCDIC for {ascii:#x}"),
    }
}
