//! Keeps a database's mark.
//!
//! Lock order: the sequence first, then the mutex. `setval` locks the sequence,
//! so with the mutex first, its holder could wait for DDL whose transaction
//! waits for the mutex.

mod sequence;

use pgrx::pg_sys::{self, Oid};

use self::sequence::Sequence;
pub use self::sequence::is_affected_by;
use super::shared as shmem;
use crate::error::{Error, Result};
use crate::id::mark::{Mark, MarkStore, Written};
use crate::pg::lock::Mutex;

/// Reads the mark, and needs no shared memory.
pub fn peek() -> Result<Mark> {
    Ok(Sequence::open(pg_sys::AccessShareLock as _, true)?.read())
}

/// The mark, safe from DDL.
pub struct OpenMark {
    mutex: Option<Mutex>,
    sequence: Sequence,
}

impl OpenMark {
    pub fn open() -> Result<Self> {
        Ok(Self { mutex: None, sequence: Sequence::open(pg_sys::RowExclusiveLock as _, true)? })
    }

    /// Fails where [`Self::open`] would wait, or a write would fail.
    pub fn open_at_once() -> Result<Self> {
        let sequence = Sequence::open(pg_sys::RowExclusiveLock as _, false)?;
        sequence.check_bounds().map(|()| Self { mutex: None, sequence })
    }

    pub fn is_ours(&self, mark: Mark) -> bool {
        self.written().is_some_and(|written| written.owns(mark))
    }

    /// Once this cursor has reserved IDs here, connections may hold permits
    /// that only the mark protects.
    pub fn clear(&mut self) -> Result<()> {
        self.lock(true);
        if shmem::read_state(|state| state.marks.may_have_written(database())) {
            return Err(Error::ResetAfterUse);
        }
        self.sequence.write(Mark::default());
        Ok(())
    }
}

impl MarkStore for OpenMark {
    fn read(&self) -> Mark {
        self.sequence.read()
    }

    fn written(&self) -> Option<Written> {
        shmem::read_state(|state| state.marks.last(database()))
    }

    fn lock(&mut self, may_wait: bool) -> bool {
        self.mutex = Mutex::for_mark(database(), may_wait);
        self.mutex.is_some()
    }

    fn record(&mut self, written: Written) {
        shmem::with_state(|state| {
            state.marks.record(database(), written);
            if written.is_takeover() {
                state.throttle.admit(shmem::cursor().position());
            }
        });
    }

    fn write(&mut self, mark: Mark) {
        self.sequence.write(mark);
    }
}

pub fn database() -> Oid {
    // SAFETY: set once, when the backend connects.
    unsafe { pg_sys::MyDatabaseId }
}
