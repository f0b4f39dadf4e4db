//! Where the generator meets PostgreSQL.

pub mod admin;
#[cfg_attr(not(feature = "coordinator"), path = "bgworker/absent.rs")]
pub mod bgworker;
mod clock;
pub mod convert;
mod discard;
pub mod error;
pub mod feed;
pub mod generate;
mod held;
mod identity;
mod latch;
mod lwlock;
pub mod mark;
mod mutex;
pub mod nodes;
pub mod planner;
pub mod secret_file;
pub mod settings;
mod shmem;
pub mod status;
pub mod transaction;
mod wait;
mod warning;

use self::error::Result;
use crate::id::layout::Layout;

/// Runs in the postmaster if the library is preloaded, and otherwise in each backend
/// that uses it. It must not raise an error: pg_upgrade loads the library to try it.
pub fn init() {
    if !settings::define::all() {
        return;
    }
    generate::watch_relations();
    if settings::is_preloaded() {
        shmem::request();
        bgworker::init();
    }
}

/// The server's layout, unless this database's IDs were made with another.
pub fn database_layout() -> Result<Layout> {
    let rules = latch::rules()?;
    mark::peek()?.check_layout(rules.fingerprint)?;
    Ok(rules.layout)
}
