//! Stands in for the bgworker in a build without the `coordinator` feature.

pub fn init() {}

pub fn problem() -> Option<String> {
    None
}

pub fn lease_horizon() -> Option<crate::id::time::UnixMillis> {
    None
}
