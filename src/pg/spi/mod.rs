//! Queries and their rows.

mod connection;
mod query;

pub(crate) use self::query::record;
pub use self::query::*;
