//! A counter's two cached ranges, and how their size adapts.

use std::sync::Mutex;
use std::time::Duration;

use snowflake_id::coordinator::buffer::{Buffer, Window};
use snowflake_id::coordinator::segment::Segment;

use crate::support::{assert_rising_and_distinct, in_parallel};

fn filled(size: u64, step: u64) -> Buffer {
    let mut buffer = Buffer::default();
    buffer.fill(Segment { numbers: 1..1 + size, step }, Duration::ZERO);
    buffer
}

#[test]
fn the_spare_is_due_once_a_tenth_is_used() {
    let (mut buffer, window) = (filled(100, 100), Window::default());
    for expected in 1..=20 {
        assert_eq!(buffer.take(&window), Some(expected));
        assert_eq!(window.calls_for_spare(expected), expected == 10);
        assert_eq!(buffer.wants_spare(&window), expected >= 10);
    }
}

#[test]
fn a_step_of_one_caches_nothing() {
    let (mut buffer, window) = (filled(1, 1), Window::default());
    assert_eq!((buffer.take(&window), buffer.take(&window)), (Some(1), None));
    assert!(!buffer.wants_spare(&window));
    assert_eq!(buffer.next_size(1, Duration::ZERO), 1);
}

#[test]
fn the_size_doubles_and_halves_within_its_bounds() {
    for (size, step, minutes, expected) in [
        (4000, 1000, 14, 8000),
        (4000, 1000, 15, 4000),
        (4000, 1000, 29, 4000),
        (4000, 1000, 30, 2000),
        (1500, 1000, 30, 1000),
        (600_000, 1000, 0, 1_000_000),
        (5_000_000, 5_000_000, 0, 5_000_000),
    ] {
        assert_eq!(filled(size, step).next_size(step, Duration::from_secs(minutes * 60)), expected);
    }
    assert_eq!(Buffer::default().next_size(1000, Duration::ZERO), 1000);
}

#[test]
fn takers_racing_with_a_switch_never_take_from_the_gap() {
    let (buffer, window) = (Mutex::new(Buffer::default()), Window::default());
    let switch = || {
        let mut buffer = buffer.lock().unwrap();
        let start = buffer.fetches * 10;
        buffer.take(&window).unwrap_or_else(|| {
            buffer.fill(Segment { numbers: start..start + 3, step: 3 }, Duration::ZERO);
            buffer.take(&window).unwrap()
        })
    };
    let take = |_| window.take().unwrap_or_else(switch) as i64;
    let lists = in_parallel(4, |_| (0..200_000).map(take).collect::<Vec<_>>());
    assert_rising_and_distinct(&lists);
    assert!(lists.concat().iter().all(|number| number % 10 < 3));
}
