//! Lookups in the catalog caches. They need no privilege, and ignore `search_path`.

use std::ffi::CStr;
use std::ptr::NonNull;

use pgrx::pg_sys::{self, Datum, ObjectAddress, Oid, SysCacheIdentifier};

use super::types::{Type, valid};
use crate::pg::sys::text::fetch;
use crate::pg::sys::{readers, text};

pub const RELATIONS: Oid = pg_sys::RelationRelationId;
pub const CONSTRAINTS: Oid = Oid::from_u32(2606);
const SEQUENCES: Oid = Oid::from_u32(2224);
pub const FUNCTIONS: Oid = pg_sys::ProcedureRelationId;

// SAFETY: each is a lookup by a C string.
readers! { unsafe
    fn schema_named(name: &CStr) -> Option<Oid> = valid(pg_sys::get_namespace_oid(name.as_ptr(), true));
    pub fn relation_named(schema: &CStr, name: &CStr) -> Option<Oid> =
        valid(pg_sys::get_relname_relid(name.as_ptr(), schema_named(schema)?));
    pub fn column_number(table: Oid, name: &str) -> Option<i16> =
        Some(pg_sys::get_attnum(table, text::encode(name).as_ptr())).filter(|number| *number != 0);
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
    class(relation, c"relowner").map(|owner| (owner as u32).into())
}

/// `relkind`, or `None` if there is no such relation.
pub fn kind_of(relation: Oid) -> Option<char> {
    class(relation, c"relkind").map(|kind| char::from(kind as u8))
}

// SAFETY: each is a lookup that takes any OID, and returns NULL or a new C string.
readers! { unsafe
    /// Without quotes. Each of these is empty if there is no such object.
    pub fn name_of(id: Oid) -> String = fetch(|| pg_sys::get_rel_name(id));
    pub fn schema_name_of(id: Oid) -> String = fetch(|| pg_sys::get_namespace_name_or_temp(schema_of(id)));
    pub fn column_name(id: Oid, number: i16) -> String = fetch(|| pg_sys::get_attname(id, number, true));
    pub fn constraint_name(id: Oid) -> String = fetch(|| pg_sys::get_constraint_name(id));
    pub fn function_name(id: Oid) -> String = fetch(|| pg_sys::get_func_name(id));
    pub fn operator_name(id: Oid) -> String = fetch(|| pg_sys::get_opname(id));
    /// As `pg_describe_object` has it.
    pub fn describe(catalog: Oid, id: Oid, sub_id: i32) -> String =
        fetch(|| pg_sys::getObjectDescription(&ObjectAddress { objectSubId: sub_id, ..address(catalog, id) }, true));
}

pub(in crate::pg) fn address(catalog: Oid, id: Oid) -> ObjectAddress {
    ObjectAddress { classId: catalog, objectId: id, objectSubId: 0 }
}

pub fn schema_of(relation: Oid) -> Oid {
    (class(relation, c"relnamespace").unwrap_or(0) as u32).into()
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

/// Whether a new table could not have that name.
pub fn is_name_taken(schema: Oid, name: &str) -> bool {
    let (name, types, none) =
        (text::encode(name), SysCacheIdentifier::TYPENAMENSP as _, Datum::null());
    // SAFETY: the keys are of the types that the caches have.
    unsafe {
        valid(pg_sys::get_relname_relid(name.as_ptr(), schema)).is_some()
            || pg_sys::SearchSysCacheExists(types, name.as_ptr().into(), schema.into(), none, none)
    }
}

pub fn column_type(table: Oid, number: i16) -> Option<Type> {
    let oid = attribute(table, number, c"atttypid")? as u32;
    Some(Type { oid: valid(oid.into())?, modifier: attribute(table, number, c"atttypmod")? as i32 })
}

pub fn is_not_null(table: Oid, number: i16) -> bool {
    attribute(table, number, c"attnotnull").is_some_and(|flag| flag != 0)
}

/// Whether a relation has, or once had, partitions or children.
pub fn may_have_children(relation: Oid) -> bool {
    class(relation, c"relhassubclass").is_some_and(|flag| flag != 0)
}

pub(in crate::pg) fn max_value_of(sequence: Oid) -> Option<i64> {
    let cache = (SysCacheIdentifier::SEQRELID, SEQUENCES);
    by_value(cache, sequence, 0, c"seqmax").map(|value| value as i64)
}

fn class(relation: Oid, column: &CStr) -> Option<usize> {
    by_value((SysCacheIdentifier::RELOID, RELATIONS), relation, 0, column)
}

fn attribute(table: Oid, number: i16, column: &CStr) -> Option<usize> {
    by_value((SysCacheIdentifier::ATTNUM, pg_sys::AttributeRelationId), table, number, column)
}

/// The bits of a catalog's column, from a cache whose keys are an OID and perhaps a column's number.
fn by_value((cache, catalog): (u32, Oid), id: Oid, number: i16, column: &CStr) -> Option<usize> {
    let (cache, none, mut is_null) = (cache as i32, Datum::null(), false);
    // SAFETY: a cache ignores the keys that it does not have. The row is read before it is released.
    unsafe {
        let column = pg_sys::get_attnum(catalog, column.as_ptr());
        let row =
            NonNull::new(pg_sys::SearchSysCache(cache, id.into(), number.into(), none, none))?;
        let value = pg_sys::SysCacheGetAttr(cache, row.as_ptr(), column, &mut is_null);
        pg_sys::ReleaseSysCache(row.as_ptr());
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
