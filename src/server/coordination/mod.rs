//! The background worker that talks to the coordinator, and what backends share
//! with it. None of it exists unless `snowflake_id.coordinator` is set.
//!
//! The locks here are never nested, and none is held across I/O.

pub mod counter_table;
pub mod counters;
pub mod lease;
mod link;
mod mailbox;
mod worker;

use super::settings;

pub(super) fn init() {
    if link::is_configured() {
        link::request_memory();
        lease::request_memory();
        mailbox::request_memory();
        counter_table::request_memory();
        worker::register();
    }
}

/// What keeps the worker from its store or from renewing its lease. This shows
/// well before the lease runs out.
pub(super) fn problem() -> Option<String> {
    settings::COORDINATOR.get()?;
    link::outage().or_else(lease::last_failure).map(|failure| failure.detail)
}
