//! With a store: PostgreSQL, Redis and ZooKeeper.

mod bgworker;
mod counters;
mod leases;
mod stores;
