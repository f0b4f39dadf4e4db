//! Relations that nobody else sees, and the *notes* that a widening keeps in one.
//!
//! Each is a materialized view that is not populated, so no role can read it and no publication takes
//! it. `pg_dump` and `pg_upgrade` skip its schema, logical decoding skips a relation with `relrewrite`,
//! and row security keeps its values out of `pg_stats`. It goes when its host does, or the extension.

use std::ptr::null_mut;

use pgrx::pg_sys::{self, Datum, DependencyType, ObjectAddress, Oid};

use super::access::{self, CatalogRow, HEAP};
use crate::pg::catalog::relation::Row;
use crate::pg::catalog::{self, Relation, address};
use crate::pg::sys::{guarded, text};
use crate::pg::xact::{Mode, snapshot};

guarded! {
    fn performDeletion(object: *const ObjectAddress, behavior: pg_sys::DropBehavior::Type, flags: i32);
}

/// The trigger's function, which all hidden relations depend on.
pub fn anchor() -> Option<Oid> {
    catalog::function_named(c"snowflake_internal", c"mirror", &[])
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
        let (owner, no) = (catalog::owner_of(host).expect("the host is locked"), Oid::INVALID);
        let (kind, on_commit) =
            (pg_sys::RELKIND_MATVIEW as _, pg_sys::OnCommitAction::ONCOMMIT_NOOP);
        #[rustfmt::skip]
        let id = pg_sys::heap_create_with_catalog(
            name.as_ptr(), schema, space, no, no, no, owner, HEAP, shape, null_mut(), kind, persistence,
            false, false, on_commit, options, false, false, true, host, null_mut(),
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
        // SAFETY: `scan` has checked that there are that many columns.
        let number = |row: &Row, n| unsafe { row.get(n + 1) }.map_or(0, |it| it.value() as i64);
        let visit = |row: Row| found = Some(std::array::from_fn(|place| number(&row, place)));
        Relation::try_with(self.0, Mode::AccessShare, |notes| scan(notes, visit));
        found
    }

    pub fn write(self, numbers: [i64; Self::COUNT]) {
        let (mut values, mut nulls) = (numbers.map(Datum::from), [false; Self::COUNT]);
        // SAFETY: `scan` has checked that it is a heap with these columns.
        Relation::with(self.0, Mode::RowExclusive, |notes| unsafe {
            let heap = notes.as_ptr();
            scan(notes, |row| pg_sys::simple_heap_delete(heap, &mut row.ctid()));
            let row =
                pg_sys::heap_form_tuple((*heap).rd_att, values.as_mut_ptr(), nulls.as_mut_ptr());
            pg_sys::simple_heap_insert(heap, row);
            pg_sys::CommandCounterIncrement();
        });
    }
}

/// A relation that has no catalog cache is scanned with a new snapshot.
fn scan(notes: &Relation, visit: impl FnMut(Row)) {
    // SAFETY: the relation is open, and a scan without an index suits any heap.
    unsafe {
        let types = access::columns((*notes.as_ptr()).rd_att).iter().map(|it| it.atttypid);
        assert!(types.eq([pg_sys::INT8OID; Notes::COUNT]) && notes.class().relam == HEAP);
        notes.scan(None, &[], visit);
    }
}
