//! Time-ordered 64-bit IDs for PostgreSQL. See `docs/architecture.md`.
//!
//! Each module depends only on those after it: `api`, `schema`, `planner`, `generator`,
//! `bgworker`, `settings`, `error`, `pg`, `coordinator`, `id`. The last two are free of PostgreSQL,
//! and public for the tests.

// The lean build leaves out the callers of some shared code. The full build is
// the one that finds dead code.
#![cfg_attr(not(all(feature = "server", feature = "coordinator")), allow(dead_code))]
#![deny(unsafe_code)]

#[cfg(feature = "server")]
mod api;
#[cfg(feature = "server")]
#[cfg_attr(not(feature = "coordinator"), path = "bgworker/absent.rs")]
mod bgworker;
#[cfg_attr(not(feature = "coordinator"), path = "coordinator/absent.rs")]
pub mod coordinator;
#[cfg(feature = "server")]
mod error;
#[cfg(feature = "server")]
mod generator;
pub mod id;
#[cfg(feature = "server")]
#[allow(unsafe_code, reason = "its wrappers are what the others use instead")]
mod pg;
#[cfg(feature = "server")]
mod planner;
#[cfg(feature = "server")]
mod schema;
#[cfg(feature = "server")]
mod settings;
