//! Relations, types, functions and sequences.

pub(super) mod children;
pub mod invalidation;
mod lookup;
pub mod relation;
pub mod sequence;
pub mod types;
pub mod values;

pub use self::lookup::*;
