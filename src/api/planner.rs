//! The planner's support functions, and the function that time filters call.

use pgrx::pg_extern;

use super::arguments::{first_dated_id, layout};
use super::results::Result;
use crate::id::Id;
use crate::pg::sys::datetime::instant_of_date;
use crate::pg::{Optional, Simplified, Support, instant_of_timestamp};
use crate::planner::time_filter::Side;
use crate::planner::{copy, time_filter};

#[pg_extern(sql = false)]
fn snowflake_generator_support<'a>(request: Support<'a>) -> Simplified<'a> {
    Simplified(request.0.and_then(copy::simplify))
}

#[pg_extern(sql = false)]
fn snowflake_timestamp_support<'a>(request: Support<'a>) -> Simplified<'a> {
    if let Some(call) = request.0 {
        time_filter::note_use(call.function);
    }
    Simplified(None)
}

// A time comes as its bare count of microseconds or days. One that no timestamptz can
// hold becomes an infinity, which compares with every ID's time in the same way.

type Given<'a> = Optional<'a, 3>;
type Bound = Result<Option<Id>>;

#[pg_extern(sql = false)]
fn snowflake_id_bound_of_timestamptz(at: i64, low: bool, or_equal: bool, l: Given<'_>) -> Bound {
    bound(Side { is_lower: low, or_equal }, at, l)
}

#[pg_extern(sql = false)]
fn snowflake_id_bound_of_timestamp(at: i64, is_lower: bool, or_equal: bool, l: Given<'_>) -> Bound {
    bound(Side { is_lower, or_equal }, instant_of_timestamp(at), l)
}

#[pg_extern(sql = false)]
fn snowflake_id_bound_of_date(at: i32, is_lower: bool, or_equal: bool, l: Given<'_>) -> Bound {
    bound(Side { is_lower, or_equal }, instant_of_date(at), l)
}

#[inline]
fn bound(side: Side, micros: i64, given: Given) -> Bound {
    let layout = layout(given)?;
    let first = if side.is_lower { first_dated_id(&layout, given) } else { Id::LOWEST };
    Ok(side.bound(&layout, micros).map(|id| id.max(first)))
}
