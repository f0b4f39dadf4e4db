//! Making IDs.

use pgrx::iter::SetOfIterator;
use pgrx::pg_extern;

use super::results::Result;
use crate::error::at_least;
use crate::generator::generate::{last_id, next_id};
use crate::id::Id;
use crate::pg::MainThread;

#[pg_extern(sql = false)]
fn snowflake_nextval(thread: MainThread) -> Result<Id> {
    Ok(next_id(thread, "snowflake_nextval()")?)
}

#[pg_extern(sql = false)]
fn snowflake_next_id(thread: MainThread) -> Result<Id> {
    Ok(next_id(thread, "snowflake_next_id()")?)
}

#[pg_extern(sql = false)]
fn snowflake_batch(count: i32, thread: MainThread) -> Result<SetOfIterator<'static, Id>> {
    let next = move |_| next_id(thread, "snowflake_batch()").unwrap_or_else(|error| error.raise());
    Ok(SetOfIterator::new((0..at_least(0, "count", count.into())?).map(next)))
}

#[pg_extern(sql = false)]
fn snowflake_lastval(thread: MainThread) -> Result<Id> {
    Ok(last_id(thread)?)
}
