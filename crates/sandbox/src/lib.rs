//! A stand-in queue manager for trying and testing API exits.
