//! Starts throwaway servers on private sockets and loopback ports.

pub mod certificates;
mod cluster;
pub mod db;
pub mod manual;
pub mod pooler;
pub mod process;
pub mod proxy;
pub mod server;
pub mod stores;

use std::thread::sleep;
use std::time::{Duration, Instant};

use proptest::test_runner::{Config, RngSeed};

pub use db::Db;
pub use server::Server;

/// Generous, since only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(30);

/// Polls until `check` gives a value.
#[track_caller]
pub fn eventually<T>(what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(value) = check() {
            return value;
        }
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        pause(10);
    }
}

#[track_caller]
pub fn until(what: &str, mut check: impl FnMut() -> bool) {
    eventually(what, || check().then_some(()));
}

pub fn pause(millis: u64) {
    sleep(Duration::from_millis(millis));
}

/// Runs `work(0..count)` on as many threads.
pub fn in_parallel<T: Send>(count: usize, work: impl Fn(usize) -> T + Sync) -> Vec<T> {
    std::thread::scope(|scope| {
        let work = &work;
        let threads: Vec<_> = (0..count).map(|n| scope.spawn(move || work(n))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

#[track_caller]
pub fn assert_rising(ids: &[i64]) {
    assert!(!ids.is_empty());
    if let Some(pair) = ids.windows(2).find(|pair| pair[0] >= pair[1]) {
        panic!("{} came after {}", pair[1], pair[0]);
    }
}

/// Each list rises, and no value is in two of them.
#[track_caller]
pub fn assert_rising_and_distinct(lists: &[Vec<i64>]) {
    lists.iter().for_each(|ids| assert_rising(ids));
    let mut all = lists.concat();
    all.sort();
    assert_rising(&all);
}

#[track_caller]
pub fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in {text:?}");
}

/// The same cases on every run.
pub fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::with_cases(1000) }
}
