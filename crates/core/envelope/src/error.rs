//! Why an envelope cannot be made or opened.

/// A failure to seal or open. No variant holds content.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The bytes do not start with [`MAGIC`](crate::MAGIC).
    #[error("the data is not sealed")]
    NotSealed,
    /// The bytes end before the envelope does.
    #[error("the envelope is cut short")]
    Truncated,
    /// More bytes follow the envelope.
    #[error("bytes follow the end of the envelope")]
    Trailing,
    /// A value that no release writes, or a flag that this one does not know.
    #[error("the envelope has an unknown {0}: it is damaged, or from a newer mqseal")]
    Unsupported(&'static str),
    /// It has a version, cipher or field that only a later release could have written.
    #[error("the envelope has a {0} that this mqseal does not know: upgrade this host")]
    Later(&'static str),
    /// A tag does not verify.
    #[error("the envelope fails authentication: it was changed after it was sealed")]
    Forged,
    /// The head verified, yet is not a list of fields.
    #[error("the envelope's head is malformed")]
    MalformedHead,
    /// A section exceeds [`Header::MAX_SECTION`](crate::Header::MAX_SECTION).
    #[error("the message is too large: its payload and its properties may each take 1 GiB")]
    TooLarge,
    /// The operating system gave no random bytes.
    #[error("the system's random number generator failed")]
    NoRandomness,
}
