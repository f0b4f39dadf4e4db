//! One program for all tests, since each would be linked apart otherwise.
//! CONTRIBUTING.md describes the tiers.

mod support;

// Without a server.
mod buffers;
mod forms;
mod layouts;
mod lease_simulation;
mod model;
mod pacing;

// One server.
mod admin;
mod bad_input;
mod catalog;
mod convert;
mod decoding;
mod encryption;
mod generation;
mod recipes;
mod strategies;
mod throttle;

// Faults.
mod clock_steps;
mod copies;
mod crashes;
mod ddl;
mod failover;
mod replication;
mod soak;

// With a coordinator.
mod counters;
mod leases;
mod stores;
mod worker;

// As users get it.
mod clients;
mod release;
