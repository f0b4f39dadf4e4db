//! How a tool runs: its settings, its role, and the one locking routine.

pub mod locks;
pub mod owner;
pub mod session;

pub(crate) use self::locks::Locker;
pub(crate) use self::session::Session;
