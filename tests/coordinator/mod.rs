//! With a store: PostgreSQL, Redis and ZooKeeper.

pub mod bgworker;
mod counter_table;
mod counters;
mod leases;
mod postgres;
mod redis;
mod stores;
mod zookeeper;
