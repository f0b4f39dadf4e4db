//! Helpers of `snowflake_convert`, in the schema `snowflake_internal`.

use std::ffi::CString;

use pgrx::pg_extern;
use pgrx::pg_sys::Oid;

use super::convert_lock as lock;
use super::results::Result;
use crate::pg::trial::Retyped;
use crate::pg::{role as owner, trial};

export!(snowflake_as_owner, snowflake_types_if_widened, snowflake_try_lock);

// SQL text comes as bytes, since it is in the database's encoding.

#[pg_extern(sql = false)]
fn snowflake_as_owner(relation: Oid, query: &[u8], is_ours: bool) -> Result<Option<i64>> {
    Ok(owner::query(relation, &terminated(query), is_ours)?)
}

#[pg_extern(sql = false)]
fn snowflake_types_if_widened(
    relation: Oid,
    statement: &[u8],
    relations: Vec<Oid>,
    numbers: Vec<i16>,
    types: Vec<Oid>,
) -> Result<Vec<Oid>> {
    let columns = relations.into_iter().zip(numbers).zip(types);
    let columns =
        columns.map(|((relation, number), new_type)| Retyped { relation, number, new_type });
    Ok(trial::result_types(relation, &terminated(statement), &columns.collect::<Vec<_>>())?)
}

#[pg_extern(sql = false)]
fn snowflake_try_lock(relation: Oid, millis: i32, admits_readers: bool) -> Result<()> {
    Ok(lock::take(relation, millis, admits_readers)?)
}

fn terminated(text: &[u8]) -> CString {
    CString::new(text).expect("text holds no zero byte")
}
