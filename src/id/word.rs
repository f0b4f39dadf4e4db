//! A 64-bit atomic, as a trait, so that a model checker can run the lock-free code
//! on its own atomics. Every operation is sequentially consistent.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

/// The default value is zero.
pub trait Word: Default {
    fn load(&self) -> u64;
    fn store(&self, value: u64);
    fn fetch_max(&self, value: u64);
    fn fetch_increment(&self) -> u64;
    /// Returns the old value, or `None` if `change` declined it.
    fn fetch_update(&self, change: impl FnMut(u64) -> Option<u64>) -> Option<u64>;
}

impl Word for AtomicU64 {
    fn load(&self) -> u64 {
        self.load(SeqCst)
    }

    fn store(&self, value: u64) {
        self.store(value, SeqCst);
    }

    fn fetch_max(&self, value: u64) {
        self.fetch_max(value, SeqCst);
    }

    fn fetch_increment(&self) -> u64 {
        self.fetch_add(1, SeqCst)
    }

    fn fetch_update(&self, change: impl FnMut(u64) -> Option<u64>) -> Option<u64> {
        self.fetch_update(SeqCst, SeqCst, change).ok()
    }
}
