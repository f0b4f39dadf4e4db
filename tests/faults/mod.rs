//! Clock steps, crashes, failover, copies, and a short soak.

mod claims;
mod clock_steps;
mod copies;
mod crashes;
mod ddl;
mod failover;
mod feed;
mod interrupts;
mod replication;
mod rewind;
mod slow_flush;
mod soak;
