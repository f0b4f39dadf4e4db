//! The symbols that only 0.2.0's catalog names, for the SQL helpers of its schema tools.
//!
//! Any role can call these, so each does only what the caller could bring about with DDL.

use std::ffi::CString;

use pgrx::pg_extern;

use super::results::Result;
use crate::error::{self, Error};
use crate::pg::call::export;
use crate::pg::lock::{self, Mode};
use crate::pg::relation::Relation;
use crate::pg::spi::Connection;
use crate::pg::tree::Tree;
use crate::pg::trial::{self, Retyped};
use crate::pg::{Oid, catalog, role};

export!(snowflake_as_owner, snowflake_types_if_widened, snowflake_try_lock);

// SQL text comes as bytes, since it is in the database's encoding.

/// A query that `is_ours` holds no code of the owner's, so the caller parses it. That
/// works even where the owner has no right on the table's schema.
#[pg_extern(sql = false)]
fn snowflake_as_owner(relation: Oid, query: &[u8], is_ours: bool) -> Result<Option<i64>> {
    Ok(Connection::with(|spi| {
        let prepare = || spi.prepare(&terminated(query));
        let plan = is_ours.then(|| role::without_forced_row_security(prepare));
        as_owner(relation, |_| plan.unwrap_or_else(prepare).first_bigint())
    })?)
}

#[pg_extern(sql = false)]
fn snowflake_types_if_widened(
    relation: Oid,
    statement: &[u8],
    relations: Vec<Oid>,
    numbers: Vec<i16>,
    types: Vec<Oid>,
) -> Result<Vec<Oid>> {
    let columns: Retyped = relations.into_iter().zip(numbers).zip(types).collect();
    let trees = as_owner(relation, |open| trial::analyze(open, &terminated(statement), &columns))?;
    Ok(trees.iter().flat_map(Tree::outputs).map(|output| output.sql_type.oid).collect())
}

/// Locks one relation of any kind against writers. LOCK TABLE refuses sequences and materialized
/// views, and for a view it locks every table under it too. A negative wait has no limit.
#[pg_extern(sql = false)]
fn snowflake_try_lock(relation: Oid, millis: i32, admits_readers: bool) -> Result<()> {
    let Some(owner) = catalog::owner_of(relation) else { return Ok(()) };
    if !role::has_rights_of(owner) && !is_linked_to_own_table(relation) {
        Error::NotOwner.raise();
    }
    let mode = if admits_readers { Mode::ShareRowExclusive } else { Mode::AccessExclusive };
    if millis != 0 {
        lock::with_timeout(millis.max(0).cast_unsigned(), || lock::relation(relation, mode));
    } else if !lock::relation_at_once(relation, mode) {
        Error::Locked.raise();
    }
    Ok(())
}

/// The owner of either end of a foreign key locks the other by dropping its own table.
fn is_linked_to_own_table(relation: Oid) -> bool {
    let query = format!(
        "SELECT 1::pg_catalog.int8 FROM pg_catalog.pg_constraint, pg_catalog.pg_class c
         WHERE '{}' OPERATOR(pg_catalog.=) ANY (ARRAY[conrelid, confrelid])
             AND c.oid OPERATOR(pg_catalog.=) ANY (ARRAY[conrelid, confrelid])
             AND pg_catalog.pg_has_role(relowner, 'USAGE'::pg_catalog.text)",
        relation.to_u32()
    );
    Connection::with(|spi| spi.prepare(&terminated(query.as_bytes())).first_bigint()).is_some()
}

fn as_owner<T>(relation: Oid, work: impl FnOnce(&Relation) -> T) -> error::Result<T> {
    let owner = catalog::owner_of(relation).filter(|owner| role::has_rights_of(*owner));
    let owner = owner.ok_or(Error::NotOwner)?;
    Ok(Relation::with(relation, Mode::AccessShare, |open| role::restricted(owner, || work(open))))
}

fn terminated(text: &[u8]) -> CString {
    CString::new(text).expect("text holds no zero byte")
}
