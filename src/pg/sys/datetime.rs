//! PostgreSQL's calendar. An *instant* is a `timestamptz`: microseconds since 2000.

use pgrx::pg_sys;

use crate::id::{POSTGRES_EPOCH, UnixMillis};

// SAFETY: both take any value, and report an overflow in their second argument.
super::readers! { unsafe
    /// In the session's time zone. A time that no instant can hold becomes an infinity.
    pub fn instant_of_timestamp(micros: i64) -> i64 = pg_sys::timestamp2timestamptz_opt_overflow(micros, &mut 0);
    pub fn instant_of_date(days: i32) -> i64 = pg_sys::date2timestamptz_opt_overflow(days, &mut 0);
}

/// A `timestamptz`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Instant(pub i64);

impl Instant {
    pub const EARLIEST: Self = Self(i64::MIN);
    pub const LATEST: Self = Self(i64::MAX);

    pub fn of(time: UnixMillis) -> Self {
        Self(time.since(POSTGRES_EPOCH) * 1000)
    }

    /// Rounds down. The infinities land outside every layout's years.
    pub fn millis(self) -> UnixMillis {
        POSTGRES_EPOCH.plus(self.0.div_euclid(1000))
    }

    pub fn is_finite(self) -> bool {
        Self::EARLIEST < self && self < Self::LATEST
    }
}
