//! The counters in use on this server.
//!
//! Only the bgworker adds a counter, and only one that the store has confirmed, so
//! mistyped names use up no places. A place is never given up, which is why
//! backends may remember it and take numbers without a lock.

use arrayvec::ArrayVec;
use pgrx::{AssertPGRXSharedMemory as Plain, PgAtomic, PgLwLock, pg_guard, pg_shmem_init, pg_sys};

use crate::coordinator::buffer::{Buffer, Window};
use crate::coordinator::failure::Kind;
use crate::server::bgworker::link;
use crate::server::bgworker::mailbox::Name;

pub(super) const PLACES: usize = 1024;

// SAFETY: no other structure in shared memory has this name.
pub(super) static TABLE: PgLwLock<Plain<ArrayVec<Counter, PLACES>>> =
    unsafe { PgLwLock::new(c"snowflake_id counters") };

// SAFETY: as above.
pub(super) static WINDOWS: PgAtomic<Plain<[Window; PLACES]>> =
    unsafe { PgAtomic::new(c"snowflake_id windows") };

#[derive(Clone)]
pub struct Counter {
    pub name: Name,
    pub buffer: Buffer,
    /// Why the store last refused a range. The spare is then fetched only on demand.
    pub refusal: Option<Kind>,
}

/// Where a counter is in the table.
#[derive(Clone, Copy)]
pub struct Place(pub(super) usize);

impl Place {
    pub(super) fn find(name: &Name) -> Option<Self> {
        TABLE.share().iter().position(|counter| counter.name == *name).map(Self)
    }

    #[inline]
    pub(super) fn window(self) -> &'static Window {
        &WINDOWS.get()[self.0]
    }

    /// A cached number, switching to the spare if need be.
    pub(super) fn take(self) -> Option<u64> {
        TABLE.exclusive()[self.0].buffer.take(self.window())
    }
}

pub fn request_memory() {
    pg_shmem_init!(TABLE = new_table());
    pg_shmem_init!(WINDOWS = new_windows());
}

fn new_table() -> Plain<ArrayVec<Counter, PLACES>> {
    // SAFETY: a counter holds no pointer.
    unsafe { Plain::new(ArrayVec::new()) }
}

fn new_windows() -> Plain<[Window; PLACES]> {
    // SAFETY: a window holds no pointer.
    unsafe { Plain::new(std::array::from_fn(|_| Window::default())) }
}

/// Every counter in use, with what is left of its range in use.
pub fn snapshot() -> Vec<(Counter, std::ops::Range<u64>)> {
    if crate::server::settings::require_preloaded().is_err() || !link::is_configured() {
        return Vec::new();
    }
    let table = TABLE.share();
    table.iter().cloned().zip(WINDOWS.get().iter().map(Window::left)).collect()
}
