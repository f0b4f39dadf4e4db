//! The bgworker that talks to the coordinator, and what backends share
//! with it. None of it exists unless `snowflake_id.coordinator` is set.
//!
//! The locks here are never nested, and none is held across I/O.

pub mod counters;
mod holder;
pub mod lease_keeper;
mod link;
pub mod mailbox;
pub mod main;

pub use self::lease_keeper::horizon as lease_horizon;

pub fn init() {
    if link::is_configured() {
        link::request_memory();
        lease_keeper::request_memory();
        mailbox::request_memory();
        counters::table::request_memory();
        holder::token();
        main::register();
    }
}

/// What keeps the bgworker from its store or from renewing its lease. This shows
/// well before the lease runs out.
pub fn problem() -> Option<String> {
    link::require_configured().ok()?;
    link::outage().or_else(lease_keeper::last_failure).map(|failure| failure.detail)
}
