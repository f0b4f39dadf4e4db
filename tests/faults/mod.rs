//! Clock steps, crashes, failover, copies, and a short soak.

mod clock_steps;
mod copies;
mod crashes;
mod ddl;
mod failover;
mod replication;
mod rewind;
pub mod slow_flush;
mod soak;
