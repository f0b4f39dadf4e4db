//! The sequence `snowflake_internal.high_water`, which holds a database's mark.
//!
//! A sequence is WAL-logged but not transactional, so the mark goes wherever
//! the data goes and no rollback takes it back.

use std::num::NonZeroUsize;
use std::ptr::null_mut;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use pgrx::pg_sys::{self, Oid};
use pgrx::{IntoDatum, PgRelation};

use crate::error::{Error, Result};
use crate::id::mark::Mark;
use crate::pg::held::Held;

const BOOTSTRAP_SUPERUSER: Oid = Oid::from_u32(10);

/// The sequence that this backend last opened.
static LAST_OID: AtomicU32 = AtomicU32::new(0);

/// Whether an invalidation of `relation` (invalid: of all) concerns the mark.
pub fn is_affected_by(relation: Oid) -> bool {
    relation == pg_sys::InvalidOid || relation.to_u32() == LAST_OID.load(Relaxed)
}

pub struct Sequence {
    relation: Held<PgRelation>,
    mode: pg_sys::LOCKMODE,
}

impl Sequence {
    /// Needs no privilege, and ignores `search_path`.
    pub fn open(mode: pg_sys::LOCKMODE, may_wait: bool) -> Result<Self> {
        let sequence = loop {
            let oid = look_up().ok_or(Error::MarkUnusable)?;
            // SAFETY: any OID may be locked. If the name still leads to it
            // under the lock, the relation exists and stays.
            unsafe {
                if may_wait {
                    pg_sys::LockRelationOid(oid, mode);
                } else if !pg_sys::ConditionalLockRelationOid(oid, mode) {
                    return Err(Error::MarkLocked);
                }
                if look_up() == Some(oid) {
                    break Self { relation: Held::new(PgRelation::open(oid)), mode };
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
    pub fn read(&self) -> Mark {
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

    /// Fails if `setval` would refuse a mark. It takes a lookup that reading does not need.
    pub fn check_bounds(&self) -> Result<()> {
        const SEQMAX: i16 = 5;
        let (cache, mut is_null) = (pg_sys::SysCacheIdentifier::SEQRELID as i32, false);
        // SAFETY: a locked sequence has its row in pg_sequence.
        let highest = unsafe {
            let row = pg_sys::SearchSysCache1(cache, self.relation.oid().into());
            let highest = pg_sys::SysCacheGetAttr(cache, row, SEQMAX, &mut is_null);
            pg_sys::ReleaseSysCache(row);
            highest.value() as i64
        };
        if highest == i64::MAX { Ok(()) } else { Err(Error::MarkUnusable) }
    }

    /// The owner, unless its own right to update the sequence was revoked.
    fn writer(&self) -> Oid {
        let (oid, owner) = (self.relation.oid(), self.class().relowner);
        // SAFETY: a catalog lookup for a relation that is locked.
        let verdict = unsafe { pg_sys::pg_class_aclcheck(oid, owner, pg_sys::ACL_UPDATE as _) };
        if verdict == pg_sys::AclResult::ACLCHECK_OK { owner } else { BOOTSTRAP_SUPERUSER }
    }

    /// Flushes at once: the IDs under the mark may reach a client although
    /// their transaction never commits.
    pub fn write(&self, mark: Mark) {
        self.check_bounds().unwrap_or_else(|error| error.raise());
        let (mut user, mut context) = (pg_sys::InvalidOid, 0);
        let arguments = [self.relation.oid().into_datum(), mark.0.into_datum()];
        // SAFETY: the arguments are setval's. Only setval runs as another role,
        // and if it raises, the abort restores the user.
        unsafe {
            pg_sys::GetUserIdAndSecContext(&mut user, &mut context);
            let as_other = context | pg_sys::SECURITY_LOCAL_USERID_CHANGE as i32;
            pg_sys::SetUserIdAndSecContext(self.writer(), as_other);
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
