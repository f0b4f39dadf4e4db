//! The DBA's tools: converting and widening keys, and keeping partitions.
//!
//! Each reads the catalog into a [`model`], and makes findings and statements of that. It changes
//! a schema by ordinary DDL, with the caller's rights. See `docs/architecture.md`.

pub mod convert;
mod ddl;
pub mod finding;
pub mod keys;
mod lexer;
mod locks;
mod model;
mod owner;
pub mod partitions;
pub mod refusal;
mod report;
pub mod session;
pub mod widen;
