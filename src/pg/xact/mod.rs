//! What an abort restores: locks, subtransactions, snapshots, roles and settings.

pub mod guc;
pub mod lock;
pub mod procedure;
pub mod role;
pub mod snapshot;
pub mod subtransaction;
pub mod transaction;

pub(super) use self::lock::Mode;
