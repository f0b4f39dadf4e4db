//! Safe wrappers of PostgreSQL and of the operating system. They hide what differs between
//! PostgreSQL's versions. Of the rest of the crate they use only the types of time in `id`.
//!
//! Each folder imports only those before it here: `sys`, `shmem`, `xact`,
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

pub(crate) use self::catalog::relation::Relation;
pub(crate) use self::catalog::types::Type;
pub(crate) use self::catalog::{invalidation, qualified_name, sequence, types};
pub(crate) use self::fmgr::arguments::{Bytes, Optional};
pub(crate) use self::fmgr::export;
pub(crate) use self::fmgr::site::Site;
pub(crate) use self::fmgr::support::{Simplified, Simplify, Support};
pub(crate) use self::hooks::{callbacks, discard, query_start, query_table};
pub(crate) use self::nodes::node::Node;
pub(crate) use self::nodes::tree::Tree;
pub(crate) use self::nodes::{index_keys, retyped};
pub(crate) use self::shmem::lwlock::LwLock;
pub(crate) use self::shmem::reserved::shareable;
#[cfg(feature = "coordinator")]
pub(crate) use self::shmem::{latch::Latch, reserved::Reserved};
pub(crate) use self::spi::{Record, StoredTree, record};
pub(crate) use self::storage::copy::TableCopy;
pub(crate) use self::storage::hidden::Notes;
pub(crate) use self::storage::twins::Twin;
pub(crate) use self::storage::walk::RANGE_PAGES;
pub(crate) use self::storage::{exchange, hidden, twins, utility};
pub(crate) use self::sys::datetime::{Instant, instant_of_timestamp};
pub(crate) use self::sys::error::Caught;
pub(crate) use self::sys::local::MainThread;
pub(crate) use self::sys::message::*;
pub(crate) use self::sys::process::database;
pub(crate) use self::sys::text::{encode, in_utf8, literal, quote};
pub(crate) use self::sys::wait::Event;
pub(crate) use self::sys::{clock, process, shell, text, timeline, wait};
pub(crate) use self::xact::lock::{Lock, Mode, Mutex};
pub(crate) use self::xact::snapshot::ActiveSnapshot;
pub(crate) use self::xact::{guc, lock, role, snapshot, subtransaction, transaction};

pub use pgrx::pg_sys::Oid;
