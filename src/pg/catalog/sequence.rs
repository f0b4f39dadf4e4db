//! A sequence as a durable number. It is WAL-logged but not transactional, so the number goes
//! wherever the data goes and no rollback takes it back.

use pgrx::pg_sys::{self, Datum, Oid};

use super::relation::Relation;
use crate::pg::catalog;
use crate::pg::sys::guarded;
use crate::pg::xact::{Mode, role, transaction};

guarded! {
    fn OidFunctionCall3Coll(function: Oid, collation: Oid, a: Datum, b: Datum, c: Datum) -> Datum;
}

const BOOTSTRAP_SUPERUSER: Oid = Oid::from_u32(10);

/// A sequence's `last_value` and `is_called`. It needs no privilege, and keeps no lock, as
/// `pg_sequence_last_value` would. `None` if there is no such sequence, or a standby lacks its data.
pub fn position(sequence: Oid) -> Option<(i64, bool)> {
    Relation::try_with(sequence, Mode::AccessShare, |relation| {
        let (class, mut found) = (relation.class(), None);
        let has_data = class.relpersistence as u8 == pg_sys::RELPERSISTENCE_PERMANENT
            || !transaction::in_recovery();
        if class.relkind as u8 == pg_sys::RELKIND_SEQUENCE && has_data {
            // SAFETY: a sequence's first column is a bigint, and its third a boolean.
            unsafe { relation.scan(None, &[], |row| found = row.get(1).zip(row.get(3))) };
        }
        found.map(|(last, is_called)| (last.value() as i64, is_called.value() != 0))
    })?
}

/// Needs no privilege.
#[derive(Clone, Copy)]
pub struct Sequence<'a>(&'a Relation);

impl<'a> Sequence<'a> {
    /// `None` unless it is a logged sequence.
    pub fn new(relation: &'a Relation) -> Option<Self> {
        let class = relation.class();
        let is_logged = class.relpersistence as u8 == pg_sys::RELPERSISTENCE_PERMANENT;
        (class.relkind as u8 == pg_sys::RELKIND_SEQUENCE && is_logged).then_some(Self(relation))
    }

    /// Reads `last_value` from the row. `pg_sequence_last_value` would give NULL
    /// after `setval(..., false)`.
    pub fn read(self) -> i64 {
        let mut value = None;
        // SAFETY: it is a sequence, whose first column is a bigint.
        unsafe { self.0.scan(None, &[], |row| value = row.get(1)) };
        value.expect("a sequence has a row, and a value").value() as i64
    }

    pub fn max_value(self) -> i64 {
        catalog::max_value_of(self.0.class().oid).expect("an open sequence is in pg_sequence")
    }

    /// Returns when the value is on disk, although the transaction may never commit.
    ///
    /// It is stored as not yet called, so that monitors of sequence exhaustion skip it.
    pub fn write(self, value: i64) {
        let (oid, owner) = (self.0.class().oid, self.0.class().relowner);
        // The owner's own right may have been revoked.
        let writer = if role::may_update(owner, oid) { owner } else { BOOTSTRAP_SUPERUSER };
        let function = Oid::from_u32(pg_sys::F_SETVAL_REGCLASS_INT8_BOOL);
        // SAFETY: the arguments are setval's.
        role::switched(writer, pg_sys::SECURITY_LOCAL_USERID_CHANGE, || unsafe {
            OidFunctionCall3Coll(function, Oid::INVALID, oid.into(), value.into(), false.into());
        });
        // SAFETY: it is the end of the record that setval has just written.
        unsafe { pg_sys::XLogFlush(pg_sys::XactLastRecEnd) };
    }
}
