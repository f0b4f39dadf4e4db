//! Between IDs and their parts. The last argument of each is an optional layout.

use pgrx::pg_sys::Datum;

use super::call::Call;
use super::value::row;
use crate::id::layout::Parts;
use crate::id::time::UnixMillis;
use crate::id::{Id, WorkerId};
use crate::server::error::{Error, Result};

export!(
    snowflake_parse,
    snowflake_timestamp,
    snowflake_worker_id,
    snowflake_min_id,
    snowflake_max_id,
    snowflake_make,
);

/// Takes apart the arguments `(id [, layout])`.
#[inline(always)]
pub fn parts(mut call: Call) -> Result<Parts> {
    let id = call.id(0)?;
    Ok(call.layout(1)?.split(id)?)
}

fn snowflake_parse(mut call: Call) -> Result<Datum> {
    let id = call.id(0)?;
    let (layout, row_type) = call.with_layout(1, |call, layout| (layout, call.row_type()))?;
    let Parts { created_at, worker, datacenter, machine, sequence } = layout.split(id)?;
    Ok(row!(row_type, [created_at, worker, datacenter, machine, sequence]))
}

fn snowflake_timestamp(call: Call) -> Result<UnixMillis> {
    Ok(parts(call)?.created_at)
}

fn snowflake_worker_id(call: Call) -> Result<WorkerId> {
    Ok(parts(call)?.worker)
}

fn snowflake_min_id(mut call: Call) -> Result<Id> {
    let time = call.time(0);
    Ok(call.layout(1)?.min_id(time))
}

fn snowflake_max_id(mut call: Call) -> Result<Id> {
    let time = call.time(0);
    Ok(call.layout(1)?.max_id(time))
}

fn snowflake_make(mut call: Call) -> Result<Id> {
    let (time, worker, sequence) = (call.time(0), call.integer(1), call.integer(2));
    let layout = call.layout(3)?;
    let tick = layout.position_at(time).map_err(Error::OutOfYears)?;
    Ok(layout.make(tick, layout.worker(worker.into())?, sequence.into())?)
}
