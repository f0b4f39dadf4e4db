//! Segment counters on this server.

pub mod handle;
pub(super) mod refill;
pub mod table;
