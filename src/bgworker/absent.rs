//! Stands in for the bgworker in a build without the `coordinator` feature.

pub(super) fn init() {}

pub(super) fn problem() -> Option<String> {
    None
}

pub(super) fn lease_horizon() -> Option<crate::id::time::UnixMillis> {
    None
}
