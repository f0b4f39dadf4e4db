//! State of one process, for a path that cannot afford a thread-local. In a shared library each use
//! of one is a call, which costs a tenth of an ID.

use std::marker::PhantomData;

use pgrx::callconv::{Arg, ArgAbi};

/// Proof that this is the process's first thread, the only one that PostgreSQL uses. As a parameter
/// of an entry point, it takes no SQL argument and costs nothing.
#[derive(Clone, Copy)]
pub struct MainThread(PhantomData<*const ()>);

impl MainThread {
    /// Panics on any other thread. It takes two system calls.
    pub fn check() -> Self {
        // SAFETY: neither has an argument, and neither can fail.
        assert!(unsafe { libc::gettid() == libc::getpid() }, "this is not the main thread");
        Self(PhantomData)
    }
}

// SAFETY: it reads no argument, and only the function manager passes one.
unsafe impl<'a> ArgAbi<'a> for MainThread {
    #[inline(always)]
    unsafe fn unbox_arg_unchecked(_: Arg<'_, 'a>) -> Self {
        Self(PhantomData)
    }

    fn is_virtual_arg() -> bool {
        true
    }
}

pgrx::impl_sql_translatable!(MainThread, arg_only = "internal");

pub struct Local<T>(T);

// SAFETY: only one thread can reach the value. A reference to it leaves that thread only if `T`
// itself is `Sync`.
unsafe impl<T: Send> Sync for Local<T> {}

impl<T> Local<T> {
    pub const fn new(value: T) -> Self {
        Self(value)
    }

    #[inline(always)]
    pub fn get(&self, _: MainThread) -> &T {
        &self.0
    }
}
