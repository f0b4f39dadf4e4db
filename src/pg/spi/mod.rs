//! Queries and their rows.

mod query;
mod record;

pub use self::query::*;
pub(crate) use self::record::record;
pub use self::record::{Record, Value};
pub use super::catalog::values::{Field, StoredTree};
