//! Queries and their rows.

mod connection;
mod query;

pub use self::query::*;
pub(crate) use self::query::record;
