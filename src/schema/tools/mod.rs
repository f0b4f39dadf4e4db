//! What a DBA calls.

pub mod convert;
pub mod partitions;
pub mod survey;
