//! Keeps the counter from running away from real time.
//!
//! Up to `max_lead` ahead of the wall clock the counter is free. Further ahead,
//! after a burst or a step back of the clock, it moves no faster than the
//! monotonic clock. Uniqueness does not depend on any of this.

use super::mark::Rules;
use super::time::{Clocks, UnixMillis};

/// Unused time that a paced counter may save up, so that a late wake-up costs
/// no throughput.
const CREDIT_MICROS: i64 = 100_000;

#[derive(Default)]
pub struct Throttle {
    /// The last limit less the monotonic clock at that time, in microseconds.
    offset: i64,
}

impl Throttle {
    /// IDs may be issued whose time is before the result.
    pub fn limit(&mut self, rules: &Rules, clocks: Clocks, counter: UnixMillis) -> UnixMillis {
        let counter = counter.0.saturating_mul(1000);
        let free = clocks.wall_micros + rules.max_lead_millis * 1000;
        let limit = if counter <= free {
            free
        } else {
            // The lower bound lets the limit follow a counter that was raised
            // in one jump, which then waits for one tick at most.
            let lowest = free.max(counter - rules.layout.unit_millis() * 1000);
            let paced = clocks.monotonic_micros + self.offset;
            paced.clamp(lowest, counter.saturating_add(CREDIT_MICROS))
        };
        self.offset = limit - clocks.monotonic_micros;
        UnixMillis(limit.div_euclid(1000) + 1)
    }
}
