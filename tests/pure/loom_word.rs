//! Runs lock-free code under loom.

use loom::sync::atomic::{AtomicU64, Ordering::SeqCst, fence};
use snowflake_id::id::word::Word;

const PREEMPTIONS: usize = 3;

/// Runs `model` in every interleaving with up to [`PREEMPTIONS`] forced switches.
pub fn explore(model: impl Fn() + Sync + Send + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(PREEMPTIONS);
    builder.check(model);
}

/// Loom treats a sequentially consistent access as a weaker one, but models the
/// fence exactly. So each load has one.
#[derive(Default)]
pub struct LoomWord(AtomicU64);

impl Word for LoomWord {
    fn load(&self) -> u64 {
        fence(SeqCst);
        self.0.load(SeqCst)
    }

    fn store(&self, value: u64) {
        self.0.swap(value, SeqCst);
    }

    fn fetch_max(&self, value: u64) {
        self.0.fetch_max(value, SeqCst);
    }

    fn fetch_increment(&self) -> u64 {
        self.0.fetch_add(1, SeqCst)
    }

    fn fetch_update(&self, change: impl FnMut(u64) -> Option<u64>) -> Option<u64> {
        self.0.fetch_update(SeqCst, SeqCst, change).ok()
    }
}
