//! A lightweight lock and what it guards. pgrx's `PgLwLock` needs preloading.

use std::cell::UnsafeCell;
use std::ffi::c_int;

use pgrx::pg_sys;

pub struct LwLock<T> {
    lock: UnsafeCell<pg_sys::LWLock>,
    value: UnsafeCell<T>,
}

impl<T> LwLock<T> {
    pub fn new(tranche: c_int, value: T) -> Self {
        let lock = UnsafeCell::default();
        // SAFETY: a lock that nobody holds or awaits may be moved.
        unsafe { pg_sys::LWLockInitialize(lock.get(), tranche) };
        Self { lock, value: UnsafeCell::new(value) }
    }

    /// `work` must not wait, since nothing can interrupt those who wait for it.
    pub fn write<R>(&self, work: impl FnOnce(&mut T) -> R) -> R {
        // SAFETY: the lock keeps out every other user of the value.
        self.holding(pg_sys::LWLockMode::LW_EXCLUSIVE, || work(unsafe { &mut *self.value.get() }))
    }

    pub fn read<R>(&self, work: impl FnOnce(&T) -> R) -> R {
        // SAFETY: the lock keeps out every writer.
        self.holding(pg_sys::LWLockMode::LW_SHARED, || work(unsafe { &*self.value.get() }))
    }

    fn holding<R>(&self, mode: pg_sys::LWLockMode::Type, work: impl FnOnce() -> R) -> R {
        // SAFETY: the lock is initialized. After an error, the abort releases it.
        unsafe {
            pg_sys::LWLockAcquire(self.lock.get(), mode);
            let result = work();
            pg_sys::LWLockRelease(self.lock.get());
            result
        }
    }
}
