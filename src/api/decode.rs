//! Between IDs and their parts.

use pgrx::pg_extern;

use super::arguments::Optional;
use super::results::{Result, Row, column};
use crate::error::Error;
use crate::id::time::UnixMillis;
use crate::id::{Id, WorkerId};

export!(
    snowflake_parse,
    snowflake_timestamp,
    snowflake_worker_id,
    snowflake_min_id,
    snowflake_max_id,
    snowflake_make,
);

#[pg_extern(sql = false)]
fn snowflake_parse(id: Id, given: Optional<'_, 1>) -> Result<Row> {
    let parts = given.layout()?.split(id)?;
    let columns = [
        column(parts.created_at),
        column(parts.worker),
        column(parts.datacenter.cast_signed()),
        column(parts.machine.cast_signed()),
        column(parts.sequence.cast_signed()),
    ];
    Ok(Row::new(given.site, columns))
}

#[pg_extern(sql = false)]
fn snowflake_timestamp(id: Id, given: Optional<'_, 1>) -> Result<UnixMillis> {
    Ok(given.layout()?.split(id)?.created_at)
}

#[pg_extern(sql = false)]
fn snowflake_worker_id(id: Id, given: Optional<'_, 1>) -> Result<WorkerId> {
    Ok(given.layout()?.split(id)?.worker)
}

#[pg_extern(sql = false)]
fn snowflake_min_id(at: UnixMillis, given: Optional<'_, 1>) -> Result<Id> {
    Ok(given.layout()?.min_id(at))
}

#[pg_extern(sql = false)]
fn snowflake_max_id(at: UnixMillis, given: Optional<'_, 1>) -> Result<Id> {
    Ok(given.layout()?.max_id(at))
}

#[pg_extern(sql = false)]
fn snowflake_make(
    at: UnixMillis,
    worker: i32,
    sequence: i32,
    given: Optional<'_, 3>,
) -> Result<Id> {
    let layout = given.layout()?;
    let tick = layout.position_at(at).map_err(Error::OutOfYears)?;
    Ok(layout.make(tick, layout.worker(worker.into())?, sequence.into())?)
}
