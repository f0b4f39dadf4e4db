//! The throttle and the clock watch, on made-up clocks.

use snowflake_id::id::clock_watch::{ClockWatch, Step};
use snowflake_id::id::mark::{Fingerprint, Rules};
use snowflake_id::id::throttle::Throttle;
use snowflake_id::id::time::{Clocks, UnixMillis};

use crate::pure::layouts::layout;

const NOON: i64 = 1_800_000_000_000;
const HOUR: i64 = 3_600_000;

/// `elapsed` milliseconds after noon, with the wall clock off by `error`.
fn clocks(elapsed: i64, error: i64) -> Clocks {
    Clocks { wall_micros: (NOON + elapsed + error) * 1000, monotonic_micros: elapsed * 1000 }
}

/// Where a cursor that takes all it may is, relative to noon, after `span`.
fn greedy(throttle: &mut Throttle, from: i64, span: std::ops::Range<i64>, error: i64) -> i64 {
    let layout = layout("twitter");
    let fingerprint = Fingerprint::of(&layout);
    let rules = Rules { layout, fingerprint, max_lead_millis: 1000, max_lag_millis: None };
    let mut cursor = UnixMillis(NOON + from);
    for elapsed in span {
        for _ in 0..3 {
            cursor = cursor.max(throttle.limit(&rules, clocks(elapsed, error), cursor));
        }
    }
    cursor.0 - NOON
}

#[test]
fn a_burst_gains_max_lead_and_no_more() {
    assert_eq!(greedy(&mut Throttle::default(), 0, 0..1, 0), 1001);
    assert_eq!(greedy(&mut Throttle::default(), 0, 0..5000, 0), 6000);
}

#[test]
fn a_step_back_neither_stalls_nor_speeds_the_cursor() {
    let mut throttle = Throttle::default();
    let before = greedy(&mut throttle, 0, 0..1000, 0);
    assert_eq!(greedy(&mut throttle, before, 1000..3000, -HOUR), before + 2000);
}

#[test]
fn a_cursor_raised_far_ahead_goes_on_at_real_time() {
    assert_eq!(greedy(&mut Throttle::default(), HOUR, 0..2001, 0), HOUR + 2000);
}

#[test]
fn idle_time_is_not_saved_up_for_a_later_burst() {
    let mut throttle = Throttle::default();
    let before = greedy(&mut throttle, HOUR, 0..10, 0);
    assert!(greedy(&mut throttle, before, 600_000..600_001, 0) < before + 1000);
}

#[test]
fn every_step_back_is_counted_but_few_are_reported() {
    let mut watch = ClockWatch::new(clocks(0, 0));
    assert_eq!(watch.observe(clocks(HOUR, 1)), None);
    assert_eq!(watch.observe(clocks(HOUR + 1, -49)), Some(Step::Back(50_000)));
    assert_eq!(watch.observe(clocks(HOUR + 2, -99)), None);
    assert_eq!(watch.observe(clocks(HOUR + 3, 4901)), Some(Step::Ahead(5_000_000)));
    assert_eq!(watch.observe(clocks(HOUR + 60_001, 4801)), Some(Step::Back(100_000)));
    assert_eq!((watch.steps_back, watch.steps_ahead, watch.gain_millis()), (3, 1, 4801));
}
