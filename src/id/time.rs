//! Points in time.

use std::fmt;

use jiff::Timestamp;

/// Milliseconds since 1970-01-01 00:00 UTC.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct UnixMillis(pub i64);

/// Where PostgreSQL counts its timestamps from.
pub const POSTGRES_EPOCH: UnixMillis = UnixMillis(946_684_800_000);

impl UnixMillis {
    pub fn plus(self, millis: i64) -> Self {
        Self(self.0.saturating_add(millis))
    }

    /// Milliseconds from `earlier` to `self`.
    pub fn since(self, earlier: Self) -> i64 {
        self.0.saturating_sub(earlier.0)
    }

    /// `None` beyond the year 9999.
    pub(super) fn to_timestamp(self) -> Option<Timestamp> {
        Timestamp::from_millisecond(self.0).ok()
    }
}

/// RFC 3339 in UTC. Part of a layout's canonical form, so it must not change.
impl fmt::Display for UnixMillis {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.to_timestamp() {
            Some(time) => write!(f, "{time:.3}"),
            None if self.0 < 0 => f.write_str("the far past"),
            None => f.write_str("the far future"),
        }
    }
}

/// The wall clock and the monotonic clock, read together.
#[derive(Clone, Copy, Debug)]
pub struct Clocks {
    pub wall_micros: i64,
    pub monotonic_micros: i64,
}

impl Clocks {
    pub fn wall(self) -> UnixMillis {
        UnixMillis(self.wall_micros.div_euclid(1000))
    }
}
