//! Where the generator meets PostgreSQL.

pub mod admin;
pub mod binding;
pub mod feed;
pub mod generate;
pub mod identity;
pub mod mark;
pub mod shared;
pub mod status;
mod warning;

use self::{binding as latch, shared as shmem};
use crate::error::Result;
use crate::id::layout::Layout;
use crate::{bgworker, settings};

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
