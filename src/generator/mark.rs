//! Keeps a database's mark, in the sequence `snowflake_internal.high_water`.
//!
//! Lock order: the sequence first, then the mutex. `setval` locks the sequence,
//! so with the mutex first, its holder could wait for DDL whose transaction
//! waits for the mutex.

use std::cell::Cell;

use super::shared;
use crate::error::{Error, Result};
use crate::id::mark::Written;
use crate::id::{Mark, MarkStore};
use crate::pg::catalog::sequence::Sequence;
use crate::pg::{Mode, Mutex, Oid, Relation, catalog, database, lock};

const MUTEX_CLASS: u16 = 0x5f10;

thread_local! {
    /// The sequence that this backend last opened.
    static LAST_OPENED: Cell<Option<Oid>> = const { Cell::new(None) };
}

/// Whether an invalidation of `relation`, or else of all, concerns the mark.
pub fn is_affected_by(relation: Option<Oid>) -> bool {
    relation.is_none() || relation == LAST_OPENED.get()
}

/// Reads the mark, and needs no shared memory.
pub fn peek() -> Result<Mark> {
    with_sequence(Mode::AccessShare, true, |sequence| Ok(Mark(sequence.read())))
}

/// Runs `work` on the mark, which no DDL can touch meanwhile.
pub fn with_open<T>(work: impl FnOnce(&mut OpenMark) -> Result<T>) -> Result<T> {
    with_sequence(Mode::RowExclusive, true, |sequence| {
        Mutex::with(Some(database()), MUTEX_CLASS, |mutex| work(&mut OpenMark { mutex, sequence }))
    })
}

/// Fails where [`with_open`] would wait, or a write would fail.
pub fn with_open_at_once<T>(work: impl FnOnce(&OpenMark) -> Result<T>) -> Result<T> {
    with_sequence(Mode::RowExclusive, false, |sequence| {
        check_bounds(sequence)?;
        Mutex::with(Some(database()), MUTEX_CLASS, |mutex| work(&OpenMark { mutex, sequence }))
    })
}

fn with_sequence<T>(
    mode: Mode,
    waits: bool,
    work: impl FnOnce(Sequence) -> Result<T>,
) -> Result<T> {
    let look_up = || catalog::relation_named(c"snowflake_internal", c"high_water");
    // If the name still leads to the relation under its lock, the relation exists and stays.
    let oid = loop {
        let oid = look_up().ok_or(Error::MarkUnusable)?;
        if waits {
            lock::relation(oid, mode);
        } else if !lock::relation_at_once(oid, mode) {
            return Err(Error::MarkLocked);
        }
        if look_up() == Some(oid) {
            break oid;
        }
        lock::unlock_relation(oid, mode);
    };
    LAST_OPENED.set(Some(oid));
    let outcome =
        Relation::with(oid, mode, |it| work(Sequence::new(it).ok_or(Error::MarkUnusable)?));
    lock::unlock_relation(oid, mode);
    outcome
}

/// Fails if `setval` would refuse a mark. It takes a lookup that reading does not need.
fn check_bounds(sequence: Sequence) -> Result<()> {
    if sequence.max_value() == i64::MAX { Ok(()) } else { Err(Error::MarkUnusable) }
}

pub struct OpenMark<'a> {
    mutex: &'a mut Mutex,
    sequence: Sequence<'a>,
}

impl OpenMark<'_> {
    pub fn is_ours(&self, mark: Mark) -> bool {
        self.written().is_some_and(|written| written.owns(mark))
    }

    /// Once this cursor has reserved IDs here, connections may hold permits
    /// that only the mark protects.
    pub fn clear(&mut self) -> Result<()> {
        self.lock(true);
        if shared::read_state(|state| state.marks.may_have_written(database().into())) {
            return Err(Error::ResetAfterUse);
        }
        self.write(Mark::default());
        Ok(())
    }
}

impl MarkStore for OpenMark<'_> {
    fn read(&self) -> Mark {
        Mark(self.sequence.read())
    }

    fn written(&self) -> Option<Written> {
        shared::read_state(|state| state.marks.last(database().into()))
    }

    fn lock(&mut self, may_wait: bool) -> bool {
        self.mutex.acquire(may_wait)
    }

    fn record(&mut self, written: Written) {
        shared::with_state(|state| state.marks.record(database().into(), written));
    }

    fn note_takeover(&mut self, has_raised: bool) {
        shared::with_state(|state| {
            state.throttle.admit(shared::cursor().position());
            if has_raised {
                state.marks.restart_margins();
            }
        });
    }

    fn write(&mut self, mark: Mark) {
        check_bounds(self.sequence).unwrap_or_else(|error| error.raise());
        self.sequence.write(mark.0);
    }
}
