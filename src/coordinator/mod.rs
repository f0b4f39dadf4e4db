//! Leases and counters, kept in a store that a fleet shares. Nothing here knows
//! of the PostgreSQL server that it runs in.

pub mod buffer;
pub mod connection;
mod driver;
mod endpoint;
pub mod failure;
pub mod lease;
pub mod primary;
pub mod segment;
pub mod store;
#[allow(unsafe_code, reason = "it wraps system calls")]
pub mod system;
