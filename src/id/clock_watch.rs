//! Notices steps of the wall clock, by comparing it with the monotonic clock.

use super::time::Clocks;

/// Smaller changes are noise in reading two clocks, or of no interest.
const STEP_MICROS: i64 = 10_000;

/// A smaller step ahead is counted, but does no harm that is worth reporting.
const JUMP_AHEAD_MICROS: i64 = 1_000_000;

const REPORT_INTERVAL_MICROS: i64 = 60_000_000;

/// A step worth a line in the log, and its size in microseconds.
#[derive(Debug, PartialEq, Eq)]
pub enum Step {
    Back(i64),
    Ahead(i64),
}

#[derive(Default)]
pub struct ClockWatch {
    first_skew: i64,
    skew: i64,
    pub steps_back: i64,
    pub steps_ahead: i64,
    back_quiet_until: i64,
    ahead_quiet_until: i64,
}

impl ClockWatch {
    pub fn new(clocks: Clocks) -> Self {
        let skew = clocks.wall_micros - clocks.monotonic_micros;
        Self { first_skew: skew, skew, ..Self::default() }
    }

    /// How far all steps together have put the clock ahead.
    pub fn gain_millis(&self) -> i64 {
        (self.skew - self.first_skew) / 1000
    }

    /// Counts every step, but returns one a minute in each direction.
    pub fn observe(&mut self, clocks: Clocks) -> Option<Step> {
        let skew = clocks.wall_micros - clocks.monotonic_micros;
        let change = skew - std::mem::replace(&mut self.skew, skew);
        self.steps_back += i64::from(change <= -STEP_MICROS);
        self.steps_ahead += i64::from(change >= STEP_MICROS);
        let (step, quiet_until) = if change <= -STEP_MICROS {
            (Step::Back(-change), &mut self.back_quiet_until)
        } else if change >= JUMP_AHEAD_MICROS {
            (Step::Ahead(change), &mut self.ahead_quiet_until)
        } else {
            return None;
        };
        if clocks.monotonic_micros < *quiet_until {
            return None;
        }
        *quiet_until = clocks.monotonic_micros + REPORT_INTERVAL_MICROS;
        Some(step)
    }
}
