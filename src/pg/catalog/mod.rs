//! Relations, types, functions and sequences.

pub(super) mod children;
pub mod invalidation;
mod lookup;
pub mod relation;
pub mod sequence;
pub mod types;
pub mod values;

pub(super) use self::relation::Relation;
pub(super) use self::types::Type;
pub(super) use self::values::{Reader, StoredTree};

pub use self::lookup::*;
