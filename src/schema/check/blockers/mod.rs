//! What the catalog shows to be in the way of a change.

pub mod obstacles;
pub mod rebuilds;
pub mod unparsable;
