//! Time-ordered 64-bit IDs for PostgreSQL. See `docs/architecture.md`.
//!
//! Each module depends only on those after it: `api`, `schema`, `planner`, `generator`,
//! `bgworker`, `settings`, `error`, `pg`, `coordinator`, `id`. The last two are free of PostgreSQL,
//! and public for the tests.

// The lean build leaves out the callers of some shared code. The full build is
// the one that finds dead code.
#![cfg_attr(not(feature = "coordinator"), allow(dead_code))]
#![deny(unsafe_code)]

mod api;
#[cfg_attr(not(feature = "coordinator"), path = "bgworker/absent.rs")]
mod bgworker;
#[cfg_attr(not(feature = "coordinator"), path = "coordinator/absent.rs")]
pub mod coordinator;
mod error;
mod generator;
pub mod id;
#[allow(unsafe_code, reason = "its wrappers are what the others use instead")]
mod pg;
mod planner;
mod schema;
mod settings;

pgrx::pg_module_magic!(name, version);

// The install script is these files in this order, for cargo-pgrx and for the Makefile.
pgrx::extension_sql_file!("../sql/functions.sql", bootstrap);
pgrx::extension_sql_file!("../sql/feed.sql");
pgrx::extension_sql_file!("../sql/planner.sql", requires = ["feed"]);
pgrx::extension_sql_file!("../sql/schema.sql", finalize);

/// Runs in the postmaster if the library is preloaded, and otherwise in each backend
/// that uses it. It must not raise an error: pg_upgrade loads the library to try it.
#[pgrx::pg_guard]
pub extern "C-unwind" fn _PG_init() {
    pg::sys::process::note_loading();
    if settings::load::all() && pg::sys::process::is_preloaded() {
        generator::shared::request();
        generator::feed::plans::watch();
        bgworker::init();
    }
}
