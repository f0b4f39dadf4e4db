//! PostgreSQL's calendar. An *instant* is a `timestamptz`: microseconds since 2000.

use pgrx::pg_sys;

/// In the session's time zone. A time that no instant can hold becomes an infinity.
pub fn instant_of_timestamp(micros: i64) -> i64 {
    // SAFETY: it takes any timestamp.
    unsafe { pg_sys::timestamp2timestamptz_opt_overflow(micros, &mut 0) }
}

/// As [`instant_of_timestamp`], for the start of a day.
pub fn instant_of_date(days: i32) -> i64 {
    // SAFETY: it takes any date.
    unsafe { pg_sys::date2timestamptz_opt_overflow(days, &mut 0) }
}
