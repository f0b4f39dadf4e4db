//! Safe wrappers of PostgreSQL and of the operating system. They hide what differs between
//! PostgreSQL's versions. Each folder imports only those before it here: `sys`, `shmem`, `xact`,
//! `catalog`, `nodes`, `spi`, `hooks`, `fmgr` and `storage`.
//!
//! An error of PostgreSQL unwinds the Rust stack before the transaction is aborted. It may have
//! left another resource owner in charge, and a second error during the unwinding would abort the
//! process. So no destructor calls into PostgreSQL then: a wrapper lends its resource to a closure
//! and releases it after a normal return, and otherwise the abort does. pgrx's own guards do
//! release in their destructors, which is why `clippy.toml` forbids them.

pub mod catalog;
pub mod fmgr;
pub mod hooks;
pub mod nodes;
pub mod shmem;
pub mod spi;
pub mod storage;
pub mod sys;
pub mod xact;

pub use pgrx::pg_sys::Oid;
