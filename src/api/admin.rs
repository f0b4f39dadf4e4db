//! Watching the generator, and moving its mark.

use pgrx::pg_extern;

use super::results::{Millis, Printable, Result};
use crate::error::Error;
use crate::generator::{admin, status};
use crate::id::Id;
use crate::pg::fmgr::results::Row;
use crate::pg::{Report, Site};
use crate::schema::widen::progress;

#[pg_extern(sql = false)]
fn snowflake_advance(id: Id) -> Result<()> {
    Ok(admin::advance(id)?)
}

#[pg_extern(sql = false)]
fn snowflake_reset() -> Result<()> {
    Ok(admin::reset()?)
}

#[pg_extern(sql = false)]
fn snowflake_take_over() -> Result<()> {
    Ok(admin::take_over()?)
}

#[pg_extern(sql = false)]
fn snowflake_status<'a>(site: Site<'a>) -> Result<Row<'a>> {
    let status = status::status();
    let problem = status.problem.map(Error::report);
    let text = |text: Option<String>| site.column(text.map(Printable));
    let columns = [
        site.column(problem.is_none()),
        text(problem.as_ref().map(Report::summary)),
        text(problem.map(|report| report.hint)),
        site.column(status.worker),
        text(status.strategy),
        text(status.layout.map(|layout| layout.to_string())),
        site.column(status.layout.map(|layout| layout.end())),
        site.column(status.lead_millis.map(Millis)),
        site.column(status.reserved_until),
        site.column(status.clock_steps_back),
        site.column(status.throttle_waits),
        site.column(status.lease_expires_at),
        text(status.coordinator_problem),
        site.column(status.clock_steps_ahead),
        text(status.warning.into_iter().chain(progress::abandoned()).reduce(|a, b| a + " " + &b)),
    ];
    Ok(Row::new(site, columns).ok_or(Error::OldCatalog)?)
}
