//! Relations that nobody else sees, and the *notes* that a widening keeps in one.
//!
//! Each is a materialized view that is not populated, so no role can read it and no publication takes
//! it. `pg_dump` and `pg_upgrade` skip its schema, logical decoding skips a relation with `relrewrite`,
//! and row security keeps its values out of `pg_stats`. It goes when its host does, or the extension.

use std::ptr::null_mut;

use pgrx::pg_sys::ScanDirection::ForwardScanDirection;
use pgrx::pg_sys::{self, Datum, DependencyType, ObjectAddress, Oid, ScanOptions};

use super::access::{self, CatalogRow, HEAP, table_am};
use crate::pg::catalog::{self, Relation};
use crate::pg::sys::{guarded, text};
use crate::pg::xact::{Mode, snapshot};

guarded! {
    fn performDeletion(object: *const ObjectAddress, behavior: pg_sys::DropBehavior::Type, flags: i32);
}

/// The trigger's function, which all hidden relations depend on.
pub fn anchor() -> Option<Oid> {
    catalog::function_named(c"snowflake_internal", c"mirror", &[])
}

pub(super) fn address(catalog: Oid, id: Oid) -> ObjectAddress {
    ObjectAddress { classId: catalog, objectId: id, objectSubId: 0 }
}

/// Makes a heap for `host`, with its owner. `like` gives it that table's place and options too.
///
/// # Safety
/// The descriptor and the options must be valid.
pub(super) unsafe fn create(
    kind: &str,
    host: Oid,
    shape: pg_sys::TupleDesc,
    like: Option<(pg_sys::FormData_pg_class, Datum)>,
) -> Oid {
    let name = text::encode(&format!("snowflake_{kind}_{}", host.to_u32()));
    let (space, persistence, options) = match like {
        Some((class, options)) => (class.reltablespace, class.relpersistence, options),
        None => (Oid::INVALID, pg_sys::RELPERSISTENCE_PERMANENT as _, Datum::null()),
    };
    // SAFETY: the caller's promise. Nobody else sees the new relation before the commit.
    unsafe {
        // In pg_catalog, a dump would take any grant on it.
        let schema = pg_sys::get_namespace_oid(c"information_schema".as_ptr(), false);
        let id = pg_sys::heap_create_with_catalog(
            name.as_ptr(),
            schema,
            space,
            Oid::INVALID,
            Oid::INVALID,
            Oid::INVALID,
            catalog::owner_of(host).expect("the host is locked"),
            HEAP,
            shape,
            null_mut(),
            pg_sys::RELKIND_MATVIEW as _,
            persistence,
            false,
            false,
            pg_sys::OnCommitAction::ONCOMMIT_NOOP,
            options,
            false,
            false,
            true,
            host,
            null_mut(),
        );
        pg_sys::CommandCounterIncrement();
        let anchor = anchor().expect("the extension has the function");
        for on in [address(catalog::RELATIONS, host), address(catalog::FUNCTIONS, anchor)] {
            let own = address(catalog::RELATIONS, id);
            pg_sys::recordDependencyOn(&own, &on, DependencyType::DEPENDENCY_AUTO);
        }
        let row = CatalogRow::of_relation(id).expect("it has been made");
        (row.form.relispopulated, row.form.relrowsecurity) = (false, true);
        row.save();
        pg_sys::CommandCounterIncrement();
        id
    }
}

/// Drops a hidden relation, or an index of one, with all that belongs to it. No event trigger fires.
pub fn drop(relation: Oid) {
    let (restrict, internal) =
        (pg_sys::DropBehavior::DROP_RESTRICT, pg_sys::PERFORM_DELETION_INTERNAL);
    // SAFETY: it locks what it drops, and raises an error for what is not there.
    snapshot::with_latest(|_| unsafe {
        performDeletion(&address(catalog::RELATIONS, relation), restrict, internal as _);
        pg_sys::CommandCounterIncrement();
    });
}

/// A hidden relation that has one row of numbers, or none.
#[derive(Clone, Copy)]
pub struct Notes(pub Oid);

impl Notes {
    const COUNT: usize = 4;

    pub fn create(host: Oid) -> Self {
        // SAFETY: each column is set.
        snapshot::with_latest(|_| unsafe {
            let shape = pg_sys::CreateTemplateTupleDesc(Self::COUNT as _);
            for (number, name) in (1..).zip([c"a", c"b", c"c", c"d"]) {
                pg_sys::TupleDescInitEntry(shape, number, name.as_ptr(), pg_sys::INT8OID, -1, 0);
            }
            Self(create("notes", host, shape, None))
        })
    }

    pub fn read(self) -> Option<[i64; Self::COUNT]> {
        let mut found = None;
        // SAFETY: the slot holds a row of four bigints.
        self.each(Mode::AccessShare, |_, row| unsafe {
            found = Some(std::array::from_fn(|place| access::values(row).0[place].value() as i64));
        });
        found
    }

    pub fn write(self, numbers: [i64; Self::COUNT]) {
        // SAFETY: the slot holds a row of the relation.
        self.each(Mode::RowExclusive, |notes, row| unsafe {
            pg_sys::simple_table_tuple_delete(notes, &raw mut (*row).tts_tid, access::SELF);
        });
        // SAFETY: `each` has checked the columns, and each of them is set.
        Relation::with(self.0, Mode::RowExclusive, |notes| unsafe {
            let row = access::slot(notes.as_ptr(), false);
            access::store(row, |values, nulls| {
                values.copy_from_slice(&numbers.map(Datum::from));
                nulls.fill(false);
            });
            pg_sys::simple_table_tuple_insert(notes.as_ptr(), row);
            pg_sys::CommandCounterIncrement();
        });
    }

    fn each(self, mode: Mode, mut visit: impl FnMut(pg_sys::Relation, access::Slot)) {
        // SAFETY: the relation is checked to be a heap of bigints before a row is read.
        let mut scan = |notes: pg_sys::Relation, snapshot| unsafe {
            let types = access::columns((*notes).rd_att).iter().map(|column| column.atttypid);
            assert!(types.eq([pg_sys::INT8OID; Self::COUNT]) && (*(*notes).rd_rel).relam == HEAP);
            let (flags, none) =
                (ScanOptions::SO_TYPE_SEQSCAN | ScanOptions::SO_ALLOW_PAGEMODE, null_mut());
            let scan = table_am!(notes, scan_begin(notes, snapshot, 0, none, null_mut(), flags));
            let row = access::slot(notes, true);
            while table_am!(notes, scan_getnextslot(scan, ForwardScanDirection, row)) {
                visit(notes, row);
            }
            table_am!(notes, scan_end(scan));
        };
        Relation::try_with(self.0, mode, |it| snapshot::with_latest(|now| scan(it.as_ptr(), now)));
    }
}
