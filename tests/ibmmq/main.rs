//! The installed API exit, on the sandbox.

mod differential;
