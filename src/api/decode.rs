//! Between IDs and their parts.

use pgrx::pg_extern;

use super::arguments::{first_dated_id, layout};
use super::results::Result;
use crate::error::Error;
use crate::id::{Id, UnixMillis, WorkerId};
use crate::pg::Optional;
use crate::pg::fmgr::results::Row;

#[pg_extern(sql = false)]
fn snowflake_parse<'a>(id: Id, given: Optional<'a, 1>) -> Result<Row<'a>> {
    let layout = layout(given)?;
    let parts = layout.split(id)?;
    let columns = [
        given.site.column((id >= first_dated_id(&layout, given)).then_some(parts.created_at)),
        given.site.column(parts.worker),
        given.site.column(parts.datacenter.cast_signed()),
        given.site.column(parts.machine.cast_signed()),
        given.site.column(parts.sequence.cast_signed()),
    ];
    Ok(Row::new(given.site, columns).ok_or(Error::OldCatalog)?)
}

#[pg_extern(sql = false)]
fn snowflake_timestamp(id: Id, given: Optional<'_, 1>) -> Result<Option<UnixMillis>> {
    let layout = layout(given)?;
    Ok((id >= first_dated_id(&layout, given)).then_some(layout.split(id)?.created_at))
}

#[pg_extern(sql = false)]
fn snowflake_worker_id(id: Id, given: Optional<'_, 1>) -> Result<WorkerId> {
    Ok(layout(given)?.split(id)?.worker)
}

#[pg_extern(sql = false)]
fn snowflake_min_id(at: UnixMillis, given: Optional<'_, 1>) -> Result<Id> {
    Ok(layout(given)?.min_id(at))
}

#[pg_extern(sql = false)]
fn snowflake_max_id(at: UnixMillis, given: Optional<'_, 1>) -> Result<Id> {
    Ok(layout(given)?.max_id(at))
}

#[pg_extern(sql = false)]
fn snowflake_make(at: UnixMillis, worker: i32, number: i32, given: Optional<'_, 3>) -> Result<Id> {
    let layout = layout(given)?;
    let tick = layout.position_at(at).map_err(Error::OutOfYears)?;
    Ok(layout.make(tick, layout.worker(worker.into())?, number.into())?)
}
