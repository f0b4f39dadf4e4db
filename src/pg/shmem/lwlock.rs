//! A lightweight lock and what it guards. pgrx's `PgLwLock` needs preloading.

use std::cell::UnsafeCell;
use std::ffi::{CStr, c_int};

use pgrx::pg_sys::{self, LWLockMode};

use crate::pg::sys::error;

/// A group of locks, whose name `pg_stat_activity` shows for a waiter.
#[derive(Clone, Copy)]
pub struct Tranche(c_int);

impl Tranche {
    pub(in crate::pg) fn allocate() -> Self {
        // SAFETY: the main shared memory exists by the time of any caller.
        Self(unsafe { pg_sys::LWLockNewTrancheId() })
    }

    /// For this process, and those that it forks.
    pub(in crate::pg) fn name(self, name: &'static CStr) {
        // SAFETY: the name is static.
        unsafe { pg_sys::LWLockRegisterTranche(self.0, name.as_ptr()) };
    }
}

pub struct LwLock<T> {
    lock: UnsafeCell<pg_sys::LWLock>,
    value: UnsafeCell<T>,
}

// SAFETY: it gives access to the value as a `RwLock` does.
unsafe impl<T: Send + Sync> Sync for LwLock<T> {}

impl<T> LwLock<T> {
    pub fn new(tranche: Tranche, value: T) -> Self {
        let lock = UnsafeCell::default();
        // SAFETY: a lock that nobody holds or awaits may be moved.
        unsafe { pg_sys::LWLockInitialize(lock.get(), tranche.0) };
        Self { lock, value: UnsafeCell::new(value) }
    }

    /// `work` panics if it waits or begins a subtransaction, whose rollback would release the lock.
    /// The lock is static because the abort releases it after an error.
    pub fn write<R>(&'static self, work: impl FnOnce(&mut T) -> R) -> R {
        // SAFETY: the lock keeps out every other user of the value.
        self.holding(LWLockMode::LW_EXCLUSIVE, || work(unsafe { &mut *self.value.get() }))
    }

    pub fn read<R>(&'static self, work: impl FnOnce(&T) -> R) -> R {
        // SAFETY: the lock keeps out every writer.
        self.holding(LWLockMode::LW_SHARED, || work(unsafe { &*self.value.get() }))
    }

    fn holding<R>(&self, mode: LWLockMode::Type, work: impl FnOnce() -> R) -> R {
        // SAFETY: the lock is initialized.
        unsafe {
            pg_sys::LWLockAcquire(self.lock.get(), mode);
            let result = error::sealed(work);
            pg_sys::LWLockRelease(self.lock.get());
            result
        }
    }
}
