//! Keeps the cursor from running away from real time.
//!
//! Up to `max_lead` ahead of the wall clock the cursor is free. Further ahead,
//! after a burst or a step back of the clock, it moves no faster than the
//! monotonic clock. Uniqueness does not depend on any of this.

use super::layout::Position;
use super::mark::Rules;
use super::time::{Clocks, UnixMillis};

/// Unused time that a paced cursor may save up, so that a late wake-up costs
/// no throughput.
const CREDIT_MICROS: i64 = 100_000;

#[derive(Default)]
pub struct Throttle {
    /// The last limit less the monotonic clock at that time, in microseconds.
    offset: i64,
    start: Position,
}

impl Throttle {
    /// Lets the tick of `start` be used at once. A new cursor begins in the tick after
    /// the mark, which with a coarse unit is a long way off.
    pub fn admit(&mut self, start: Position) {
        self.start = start;
    }

    /// IDs may be issued whose time is before the result.
    pub fn limit(&mut self, rules: &Rules, clocks: Clocks, cursor: UnixMillis) -> UnixMillis {
        let cursor = cursor.0.saturating_mul(1000);
        let free = clocks.wall_micros + rules.max_lead_millis * 1000;
        let limit = if cursor <= free {
            free
        } else {
            // The lower bound lets the limit follow a cursor that was raised
            // in one jump, which then waits for one tick at most.
            let lowest = free.max(cursor - rules.layout.unit_millis() * 1000);
            let paced = clocks.monotonic_micros + self.offset;
            paced.clamp(lowest, cursor.saturating_add(CREDIT_MICROS))
        };
        self.offset = limit - clocks.monotonic_micros;
        UnixMillis(limit.div_euclid(1000)).max(rules.layout.time_of(self.start)).plus(1)
    }
}
