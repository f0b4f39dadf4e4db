//! A counter's two cached ranges, and how their size adapts.

use std::time::Duration;

use loom::sync::{Arc, Mutex};
use snowflake_id::coordinator::buffer::{Buffer, Window};
use snowflake_id::coordinator::segment::Segment;

use super::loom_word::{LoomWord, explore};

fn filled(size: u64, step: u32) -> Buffer {
    let mut buffer = Buffer::default();
    buffer.fill(Segment { numbers: 1..1 + size, step }, Duration::ZERO);
    buffer
}

#[test]
fn the_spare_is_due_once_a_tenth_is_used() {
    let (mut buffer, window) = (filled(100, 100), <Window>::default());
    for expected in 1..=20 {
        assert_eq!(buffer.take(&window), Some(expected));
        assert_eq!(window.calls_for_spare(expected), expected == 10);
        assert_eq!(buffer.wants_spare(&window), expected >= 10);
    }
}

#[test]
fn a_step_of_one_caches_nothing() {
    let (mut buffer, window) = (Buffer::default(), <Window>::default());
    assert_eq!(buffer.pass_on(Segment { numbers: 1..4, step: 1 }), 1..4);
    assert_eq!(buffer.take(&window), None);
    assert!(!buffer.wants_spare(&window));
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

/// The window holds 1 and 2, and the spare 10 and 11. Other servers own the rest.
#[test]
fn takers_racing_with_a_switch_never_take_from_the_gap() {
    explore(|| {
        let (mut buffer, window) = (filled(2, 2), Window::<LoomWord>::default());
        assert_eq!(buffer.take(&window), Some(1));
        buffer.fill(Segment { numbers: 10..12, step: 2 }, Duration::ZERO);

        let shared = Arc::new((Mutex::new(buffer), window));
        let tenant = shared.1.tenant();
        let take =
            move || shared.1.take_for(tenant).or_else(|| shared.0.lock().unwrap().take(&shared.1));
        let other = take.clone();
        let other = loom::thread::spawn(move || vec![other()]);
        let mine = vec![take(), take()];
        assert!(mine[0] < mine[1]);

        let mut all = [mine, other.join().unwrap()].concat();
        all.sort();
        assert_eq!(all, [Some(2), Some(10), Some(11)]);
    });
}

/// The old counter has 2 left, and the new one 2 and 3, so even a compare-and-swap
/// cannot tell them apart.
#[test]
fn a_taker_racing_with_an_eviction_never_gets_the_next_counters_number() {
    explore(|| {
        let (mut old, window) = (filled(2, 2), Arc::new(Window::<LoomWord>::default()));
        assert_eq!(old.take(&window), Some(1));
        let (shared, tenant) = (window.clone(), window.tenant());
        let taker = loom::thread::spawn(move || [shared.take_for(tenant), shared.take_for(tenant)]);

        window.vacate();
        let mut new = filled(3, 3);
        assert_eq!(new.take(&window), Some(1));
        assert!(matches!(taker.join().unwrap(), [Some(2) | None, None]));
    });
}
