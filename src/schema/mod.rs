//! The DBA's tools: converting and widening keys, and keeping partitions.
//!
//! Each reads the catalog into a model, and makes findings and statements of that. It changes
//! a schema by ordinary DDL, with the caller's rights. See `docs/architecture.md`.

pub mod catalog;
pub mod check;
mod ddl;
pub mod exec;
pub mod finding;
pub mod refusal;
pub mod tools;
pub mod widen;
