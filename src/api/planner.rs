//! The planner's support functions, and the function that time filters call.

use pgrx::pg_sys::{self, Datum};
use pgrx::{Internal, pg_extern};

use super::arguments::Optional;
use super::results::Result;
use crate::id::Id;
use crate::pg::node::cast;
use crate::planner::time_filter::Side;
use crate::planner::{copy, time_filter};

export!(
    snowflake_generator_support,
    snowflake_timestamp_support,
    snowflake_id_bound_of_timestamptz,
    snowflake_id_bound_of_timestamp,
    snowflake_id_bound_of_date,
);

/// The answer is a pointer, and a null one declines. SQL's NULL would be an error.
fn answer(node: Option<*mut pg_sys::Node>) -> Internal {
    Some(node.map_or(Datum::null(), Datum::from)).into()
}

fn to_simplify<'a>(request: Internal) -> Option<&'a mut pg_sys::SupportRequestSimplify> {
    // SAFETY: only the planner can pass an `internal` here, and it passes a node.
    unsafe { cast(request.unwrap()?.cast_mut_ptr::<pg_sys::Node>()) }
}

#[pg_extern(sql = false)]
fn snowflake_generator_support(request: Internal) -> Internal {
    // SAFETY: only our generators have this support function.
    answer(to_simplify(request).and_then(|request| unsafe { copy::simplify(request) }))
}

#[pg_extern(sql = false)]
fn snowflake_timestamp_support(request: Internal) -> Internal {
    if let Some(request) = to_simplify(request) {
        // SAFETY: the request holds the call.
        time_filter::note_use(unsafe { (*request.fcall).funcid });
    }
    answer(None)
}

// A time comes as its bare count of microseconds or days. One that no timestamptz can
// hold becomes an infinity, which compares with every ID's time in the same way.

#[pg_extern(sql = false)]
fn snowflake_id_bound_of_timestamptz(
    at: i64,
    is_lower: bool,
    or_equal: bool,
    given: Optional<'_, 3>,
) -> Result<Option<Id>> {
    Ok(Side { is_lower, or_equal }.bound(&given.layout()?, at))
}

#[pg_extern(sql = false)]
fn snowflake_id_bound_of_timestamp(
    at: i64,
    is_lower: bool,
    or_equal: bool,
    given: Optional<'_, 3>,
) -> Result<Option<Id>> {
    // SAFETY: it takes any timestamp.
    let at = unsafe { pg_sys::timestamp2timestamptz_opt_overflow(at, &mut 0) };
    Ok(Side { is_lower, or_equal }.bound(&given.layout()?, at))
}

#[pg_extern(sql = false)]
fn snowflake_id_bound_of_date(
    at: i32,
    is_lower: bool,
    or_equal: bool,
    given: Optional<'_, 3>,
) -> Result<Option<Id>> {
    // SAFETY: it takes any date.
    let at = unsafe { pg_sys::date2timestamptz_opt_overflow(at, &mut 0) };
    Ok(Side { is_lower, or_equal }.bound(&given.layout()?, at))
}
