//! Lookups in the catalog caches. They need no privilege, and ignore `search_path`.

use std::ffi::CStr;
use std::ptr::NonNull;

use pgrx::pg_sys::{self, Datum, Oid, SysCacheIdentifier};

use super::types::{Type, valid};
use crate::pg::sys::text;

pub const RELATIONS: Oid = pg_sys::RelationRelationId;
pub const CONSTRAINTS: Oid = Oid::from_u32(2606);
pub const FUNCTIONS: Oid = pg_sys::ProcedureRelationId;

fn schema_named(name: &CStr) -> Option<Oid> {
    // SAFETY: a lookup by a C string.
    valid(unsafe { pg_sys::get_namespace_oid(name.as_ptr(), true) })
}

pub fn relation_named(schema: &CStr, name: &CStr) -> Option<Oid> {
    // SAFETY: as above.
    valid(unsafe { pg_sys::get_relname_relid(name.as_ptr(), schema_named(schema)?) })
}

pub fn function_named(schema: &CStr, name: &CStr, arguments: &[Oid]) -> Option<Oid> {
    const OID_COLUMN: i16 = 1;
    let (cache, schema) =
        (SysCacheIdentifier::PROCNAMEARGSNSP as i32, schema_named(schema)?.into());
    // SAFETY: the keys are of the types that the cache has.
    valid(unsafe {
        let arguments = pg_sys::buildoidvector(arguments.as_ptr(), arguments.len() as _);
        let (name, arguments) = (Datum::from(name.as_ptr()), Datum::from(arguments));
        pg_sys::GetSysCacheOid(cache, OID_COLUMN, name, arguments, schema, Datum::null())
    })
}

/// As [`relation_named`], for names that came from the database.
pub fn relation_in(schema: &str, name: &str) -> Option<Oid> {
    relation_named(&text::encode(schema), &text::encode(name))
}

/// `None` if there is no such relation. Takes no lock.
pub fn owner_of(relation: Oid) -> Option<Oid> {
    const RELOWNER: i16 = 6;
    by_value(SysCacheIdentifier::RELOID, relation, RELOWNER).map(|owner| (owner as u32).into())
}

/// `relkind`, or `None` if there is no such relation.
pub fn kind_of(relation: Oid) -> Option<char> {
    // SAFETY: a lookup.
    Some(unsafe { pg_sys::get_rel_relkind(relation) } as u8)
        .filter(|kind| *kind != 0)
        .map(char::from)
}

/// Without quotes. Empty if there is no such relation.
pub fn name_of(relation: Oid) -> String {
    // SAFETY: a lookup, which returns NULL or a C string.
    unsafe { text::fetch(|| pg_sys::get_rel_name(relation)) }.unwrap_or_default()
}

pub fn schema_of(relation: Oid) -> Oid {
    // SAFETY: a lookup.
    unsafe { pg_sys::get_rel_namespace(relation) }
}

pub fn schema_name_of(relation: Oid) -> String {
    // SAFETY: a lookup, which returns NULL or a C string.
    unsafe { text::fetch(|| pg_sys::get_namespace_name_or_temp(schema_of(relation))) }
        .unwrap_or_default()
}

/// `name` in the schema of `relation`, as SQL that means the same under any search path.
pub fn name_beside(relation: Oid, name: &str) -> String {
    format!("{}.{}", text::quote(&schema_name_of(relation)), text::quote(name))
}

pub fn qualified_name(relation: Oid) -> String {
    match name_of(relation) {
        name if name.is_empty() => relation.to_u32().to_string(),
        name => name_beside(relation, &name),
    }
}

pub fn constraint_name(constraint: Oid) -> String {
    // SAFETY: a lookup, which returns NULL or a C string.
    unsafe { text::fetch(|| pg_sys::get_constraint_name(constraint)) }.unwrap_or_default()
}

/// As `pg_describe_object` has it.
pub fn describe(catalog: Oid, id: Oid, sub_id: i32) -> String {
    let address = pg_sys::ObjectAddress { classId: catalog, objectId: id, objectSubId: sub_id };
    // SAFETY: a lookup, which returns NULL or a C string.
    unsafe { text::fetch(|| pg_sys::getObjectDescription(&address, true)) }.unwrap_or_default()
}

/// Whether a new table could not have that name.
pub fn is_name_taken(schema: Oid, name: &str) -> bool {
    let (name, types) = (text::encode(name), SysCacheIdentifier::TYPENAMENSP as i32);
    // SAFETY: the keys are of the types that the caches have.
    unsafe {
        valid(pg_sys::get_relname_relid(name.as_ptr(), schema)).is_some()
            || pg_sys::SearchSysCacheExists(
                types,
                name.as_ptr().into(),
                schema.into(),
                Datum::null(),
                Datum::null(),
            )
    }
}

pub fn column_name(table: Oid, number: i16) -> Option<String> {
    // SAFETY: a lookup, which returns NULL or a C string.
    unsafe { text::fetch(|| pg_sys::get_attname(table, number, true)) }
}

pub fn column_number(table: Oid, name: &str) -> Option<i16> {
    // SAFETY: a lookup by a C string.
    Some(unsafe { pg_sys::get_attnum(table, text::encode(name).as_ptr()) })
        .filter(|number| *number != 0)
}

pub fn column_type(table: Oid, number: i16) -> Option<Type> {
    let mut found = Type { oid: Oid::INVALID, modifier: -1 };
    // SAFETY: lookups. The second raises an error for a column that does not exist.
    unsafe {
        valid(pg_sys::get_atttype(table, number))?;
        pg_sys::get_atttypetypmodcoll(
            table,
            number,
            &mut found.oid,
            &mut found.modifier,
            &mut Oid::default(),
        );
    }
    Some(found)
}

pub fn is_not_null(table: Oid, number: i16) -> bool {
    let (cache, mut is_null) = (SysCacheIdentifier::ATTNUM as i32, false);
    // SAFETY: the keys are of the types that the cache has, and the row is read before it is released.
    unsafe {
        let column = pg_sys::get_attnum(pg_sys::AttributeRelationId, c"attnotnull".as_ptr());
        let Some(row) = NonNull::new(pg_sys::SearchSysCache2(cache, table.into(), number.into()))
        else {
            return false;
        };
        let value = pg_sys::SysCacheGetAttr(cache, row.as_ptr(), column, &mut is_null);
        pg_sys::ReleaseSysCache(row.as_ptr());
        value.value() != 0
    }
}

/// Whether a relation has, or once had, partitions or children.
pub fn may_have_children(relation: Oid) -> bool {
    // SAFETY: a lookup by a C string.
    let column =
        unsafe { pg_sys::get_attnum(pg_sys::RelationRelationId, c"relhassubclass".as_ptr()) };
    by_value(SysCacheIdentifier::RELOID, relation, column).is_some_and(|flag| flag != 0)
}

pub(in crate::pg) fn max_value_of(sequence: Oid) -> Option<i64> {
    const SEQMAX: i16 = 5;
    by_value(SysCacheIdentifier::SEQRELID, sequence, SEQMAX).map(|value| value as i64)
}

/// The bits of a column, from a cache whose one key is an OID.
fn by_value(cache: SysCacheIdentifier::Type, key: Oid, column: i16) -> Option<usize> {
    let (cache, mut is_null) = (cache as i32, false);
    // SAFETY: the row is read before it is released.
    unsafe {
        let row = NonNull::new(pg_sys::SearchSysCache1(cache, key.into()))?.as_ptr();
        let value = pg_sys::SysCacheGetAttr(cache, row, column, &mut is_null);
        pg_sys::ReleaseSysCache(row);
        (!is_null).then_some(value.value())
    }
}

/// In the order of the B-tree strategies.
#[derive(Clone, Copy)]
pub enum Comparison {
    Less,
    AtMost,
    Equal,
    AtLeast,
    Greater,
}

impl Comparison {
    const ALL: [Self; 5] = [Self::Less, Self::AtMost, Self::Equal, Self::AtLeast, Self::Greater];

    /// With its two sides swapped.
    pub fn reversed(self) -> Self {
        Self::ALL[Self::Greater as usize - self as usize]
    }
}

/// What an operator does in a B-tree family, if it is in it.
pub fn comparison_of(operator: Oid, family: Oid) -> Option<Comparison> {
    // SAFETY: a lookup.
    let strategy = unsafe { pg_sys::get_op_opfamily_strategy(operator, family) };
    Comparison::ALL.get((strategy as usize).checked_sub(1)?).copied()
}
