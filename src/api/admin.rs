//! Watching the generator, and moving its mark.

use pgrx::pg_sys::Datum;

use super::call::Call;
use super::value::{Millis, row};
use crate::server::error::{Error, Report, Result};
use crate::server::{admin, status};

export!(snowflake_advance, snowflake_reset, snowflake_status);

fn snowflake_advance(call: Call) -> Result<()> {
    admin::advance(call.id(0)?)
}

fn snowflake_reset(_: Call) -> Result<()> {
    admin::reset()
}

fn snowflake_status(mut call: Call) -> Result<Datum> {
    let row_type = call.cached(&[], |call| Ok(call.row_type()))?;
    let status = status::status();
    let problem = status.problem.map(Error::report);
    Ok(row!(
        row_type,
        [
            problem.is_none(),
            problem.as_ref().map(Report::summary),
            problem.map(|report| report.hint),
            status.worker,
            status.strategy,
            status.layout.map(|layout| layout.to_string()),
            status.layout.map(|layout| layout.end()),
            status.lead_millis.map(Millis),
            status.reserved_until,
            status.clock_steps_back,
            status.throttle_waits,
            status.lease_expires_at,
            status.coordinator_problem,
        ]
    ))
}
