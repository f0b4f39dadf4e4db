//! Keeps a database's mark in the sequence `snowflake_internal.high_water`.
//!
//! A sequence is WAL-logged but not transactional, so the mark goes wherever
//! the data goes and no rollback takes it back.
//!
//! Lock order: the sequence first, then the mutex. `setval` locks the sequence,
//! so with the mutex first, its holder could wait for DDL whose transaction
//! waits for the mutex.

pub mod written;

use std::num::NonZeroUsize;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use pgrx::pg_sys::{self, Oid};
use pgrx::{IntoDatum, PgRelation};

use crate::id::layout::Layout;
use crate::id::mark::{Mark, MarkStore};
use crate::server::error::{Error, Result};
use crate::server::mutex::Mutex;
use crate::server::{settings, shmem};

/// The sequence that this backend last opened.
static LAST_OID: AtomicU32 = AtomicU32::new(0);

/// Whether an invalidation of `relation` (invalid: of all) concerns the mark.
pub(super) fn is_affected_by(relation: Oid) -> bool {
    relation == pg_sys::InvalidOid || relation.to_u32() == LAST_OID.load(Relaxed)
}

/// The server's layout, unless this database's IDs were made with another.
pub fn database_layout() -> Result<Layout> {
    let rules = settings::rules()?;
    peek()?.check_layout(rules.fingerprint)?;
    Ok(rules.layout)
}

/// Reads the mark without waiting for a writer. Works on a standby.
pub(super) fn peek() -> Result<Mark> {
    Ok(Sequence::open(pg_sys::AccessShareLock as _)?.read())
}

pub(super) fn is_ours(mark: Mark) -> bool {
    shmem::with_state(|state| state.marks.last(database())) == Some(mark)
}

/// The mark, with the right to change it.
pub(super) struct LockedMark {
    _mutex: Mutex,
    sequence: Sequence,
}

impl LockedMark {
    pub fn lock() -> Result<Self> {
        let sequence = Sequence::open(pg_sys::RowExclusiveLock as _)?;
        Ok(Self { _mutex: Mutex::for_mark(database()), sequence })
    }

    /// Once this cursor has reserved IDs here, connections may hold permits
    /// that only the mark protects.
    pub fn clear(&mut self) -> Result<()> {
        if shmem::with_state(|state| state.marks.may_have_written(database())) {
            return Err(Error::ResetAfterUse);
        }
        self.sequence.write(Mark::default());
        Ok(())
    }
}

impl MarkStore for LockedMark {
    fn read(&self) -> Mark {
        self.sequence.read()
    }

    fn is_ours(&self, mark: Mark) -> bool {
        is_ours(mark)
    }

    fn write(&mut self, mark: Mark) {
        self.sequence.write(mark);
        // Only after the flush: others rely on a recorded mark without one.
        shmem::with_state(|state| state.marks.record(database(), mark));
    }
}

struct Sequence {
    relation: PgRelation,
    mode: pg_sys::LOCKMODE,
}

impl Sequence {
    /// Needs no privilege, and ignores `search_path`.
    fn open(mode: pg_sys::LOCKMODE) -> Result<Self> {
        let sequence = loop {
            let oid = look_up().ok_or(Error::MarkUnusable)?;
            // SAFETY: any OID may be locked. If the name still leads to it
            // under the lock, the relation exists and stays.
            unsafe {
                pg_sys::LockRelationOid(oid, mode);
                if look_up() == Some(oid) {
                    break Self { relation: PgRelation::open(oid), mode };
                }
                pg_sys::UnlockRelationOid(oid, mode);
            }
        };
        LAST_OID.store(sequence.relation.oid().to_u32(), Relaxed);
        let is_logged = sequence.class().relpersistence as u8 == pg_sys::RELPERSISTENCE_PERMANENT;
        if sequence.relation.is_sequence() && is_logged {
            Ok(sequence)
        } else {
            Err(Error::MarkUnusable)
        }
    }

    fn class(&self) -> &pg_sys::FormData_pg_class {
        // SAFETY: an open relation has its pg_class row.
        unsafe { &*self.relation.rd_rel }
    }

    /// Reads `last_value` from the row. `pg_sequence_last_value` would give NULL
    /// after `setval(..., false)`, which would read as no mark at all.
    fn read(&self) -> Mark {
        let relation = self.relation.as_ptr();
        // SAFETY: the relation is an open sequence, whose first column is a
        // bigint. The row is read before the scan ends.
        unsafe {
            let no_index = pg_sys::InvalidOid;
            let scan =
                pg_sys::systable_beginscan(relation, no_index, false, null_mut(), 0, null_mut());
            let row = pg_sys::systable_getnext(scan);
            assert!(!row.is_null(), "the high-water sequence has no row");
            let value = pgrx::heap_getattr_raw(row, NonZeroUsize::MIN, (*relation).rd_att);
            pg_sys::systable_endscan(scan);
            Mark(value.expect("last_value is not null").value() as i64)
        }
    }

    /// Flushes at once: the IDs under the mark may reach a client although
    /// their transaction never commits.
    fn write(&self, mark: Mark) {
        let (mut user, mut context) = (pg_sys::InvalidOid, 0);
        let arguments = [self.relation.oid().into_datum(), mark.0.into_datum()];
        // SAFETY: the arguments are setval's. Only setval runs as the owner,
        // and if it raises, the abort restores the user.
        unsafe {
            pg_sys::GetUserIdAndSecContext(&mut user, &mut context);
            let as_owner = context | pg_sys::SECURITY_LOCAL_USERID_CHANGE as i32;
            pg_sys::SetUserIdAndSecContext(self.class().relowner, as_owner);
            pgrx::direct_function_call_as_datum(pg_sys::setval_oid, &arguments);
            pg_sys::SetUserIdAndSecContext(user, context);
            pg_sys::XLogFlush(pg_sys::XactLastRecEnd);
        }
    }
}

impl Drop for Sequence {
    fn drop(&mut self) {
        // After an error, the abort releases it.
        if !std::thread::panicking() {
            // SAFETY: `open` took this lock. The relation is only closed after
            // this, which needs none.
            unsafe { pg_sys::UnlockRelationOid(self.relation.oid(), self.mode) };
        }
    }
}

fn look_up() -> Option<Oid> {
    // SAFETY: catalog lookups by static names, inside a transaction.
    let oid = unsafe {
        let schema = pg_sys::get_namespace_oid(c"snowflake_internal".as_ptr(), true);
        pg_sys::get_relname_relid(c"high_water".as_ptr(), schema)
    };
    (oid != pg_sys::InvalidOid).then_some(oid)
}

fn database() -> Oid {
    // SAFETY: set once, when the backend connects.
    unsafe { pg_sys::MyDatabaseId }
}
