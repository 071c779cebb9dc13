use libmqm_sys::MQMD;

use crate::field;

/// Format names, padded as MQ stores them.
pub mod format {
    /// `MQFMT_NONE`: bytes that are never converted.
    pub const NONE: [u8; 8] = *b"        ";
    /// `MQFMT_STRING`.
    pub const STRING: [u8; 8] = *b"MQSTR   ";
    /// `MQFMT_XMIT_Q_HEADER`.
    pub const XQH: [u8; 8] = *b"MQXMIT  ";
    /// `MQFMT_DEAD_LETTER_HEADER`.
    pub const DLH: [u8; 8] = *b"MQDEAD  ";
    /// `MQFMT_MD_EXTENSION`.
    pub const MDE: [u8; 8] = *b"MQHMDE  ";
    /// `MQFMT_RF_HEADER`.
    pub const RFH: [u8; 8] = *b"MQHRF   ";
    /// `MQFMT_RF_HEADER_2`.
    pub const RFH2: [u8; 8] = *b"MQHRF2  ";
    /// `MQFMT_CICS`.
    pub const CIH: [u8; 8] = *b"MQCICS  ";
    /// `MQFMT_IMS`.
    pub const IIH: [u8; 8] = *b"MQIMS   ";
    /// `MQFMT_PCF`.
    pub const PCF: [u8; 8] = *b"MQPCF   ";
    /// `MQFMT_ADMIN`.
    pub const ADMIN: [u8; 8] = *b"MQADMIN ";
    /// `MQFMT_EVENT`.
    pub const EVENT: [u8; 8] = *b"MQEVENT ";
    /// `MQFMT_COMMAND_1`.
    pub const COMMAND_1: [u8; 8] = *b"MQCMD1  ";
    /// `MQFMT_COMMAND_2`.
    pub const COMMAND_2: [u8; 8] = *b"MQCMD2  ";
    /// `MQFMT_TRIGGER`.
    pub const TRIGGER: [u8; 8] = *b"MQTRIG  ";
    /// `MQFMT_IMS_VAR_STRING`.
    pub const IMS_STRINGS: [u8; 8] = *b"MQIMSVS ";
    /// `MQFMT_DIST_HEADER`.
    pub const DH: [u8; 8] = *b"MQHDIST ";
    /// `MQFMT_REF_MSG_HEADER`.
    pub const RMH: [u8; 8] = *b"MQHREF  ";
    /// `MQFMT_WORK_INFO_HEADER`.
    pub const WIH: [u8; 8] = *b"MQHWIH  ";
    /// `MQFMT_EMBEDDED_PCF`.
    pub const EPH: [u8; 8] = *b"MQHEPCF ";
}

/// What an MQMD or a header says about the bytes that follow it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Shape {
    /// The format name, in ASCII.
    pub format: [u8; 8],
    /// The numeric encoding (`MQENC_*`).
    pub encoding: i32,
    /// The character set.
    pub ccsid: i32,
}

impl Shape {
    /// A shape from its parts.
    pub const fn new(format: [u8; 8], encoding: i32, ccsid: i32) -> Self {
        Self { format, encoding, ccsid }
    }

    /// What `md` says, with its format normalised.
    #[inline]
    pub fn of(md: &MQMD) -> Self {
        Self::new(field::normalised(field::bytes(md.Format)), md.Encoding, md.CodedCharSetId)
    }

    /// Makes `md` say this.
    #[inline]
    pub fn apply(self, md: &mut MQMD) {
        md.Format = field::chars(self.format);
        md.Encoding = self.encoding;
        md.CodedCharSetId = self.ccsid;
    }

    /// The same encoding and character set under another format.
    pub const fn with_format(self, format: [u8; 8]) -> Self {
        Self { format, ..self }
    }

    /// Replaces "inherit" (-2) and "default" (0) with `ccsid`.
    pub const fn inheriting(self, ccsid: i32) -> Self {
        if matches!(self.ccsid, 0 | -2) { Self { ccsid, ..self } } else { self }
    }

    /// Whether integers are big-endian. An undefined encoding counts as this machine's.
    pub const fn is_big_endian(self) -> bool {
        match self.encoding & 15 {
            1 => true,
            2 => false,
            _ => cfg!(target_endian = "big"),
        }
    }

    /// The format name without padding.
    pub fn format_name(&self) -> String {
        String::from_utf8_lossy(field::trimmed(&self.format)).into_owned()
    }
}

impl std::fmt::Debug for Shape {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "'{}'/{}/{}", self.format.escape_ascii(), self.encoding, self.ccsid)
    }
}
