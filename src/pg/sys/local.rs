//! State of one process, and the parameters of entry points that come from the call itself.

use std::marker::PhantomData;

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

/// Makes a type a parameter of entry points that takes no SQL argument. `$make` gets the running call.
macro_rules! from_call {
    (unsafe <$life:lifetime> $type:ty, |$call:pat_param| $make:expr) => {
        // SAFETY: it reads no argument, and the caller vouches for `$make`.
        unsafe impl<$life> pgrx::callconv::ArgAbi<$life> for $type {
            #[inline(always)]
            unsafe fn unbox_arg_unchecked(arg: pgrx::callconv::Arg<'_, $life>) -> Self {
                // SAFETY: pgrx passes the running call.
                unsafe {
                    let $call: pgrx::pg_sys::FunctionCallInfo = arg.unbox_unchecked();
                    $make
                }
            }

            fn is_virtual_arg() -> bool {
                true
            }
        }
    };
}
pub(in crate::pg) use from_call;

// SAFETY: only the function manager calls an entry point.
from_call!(unsafe<'a> MainThread, |_| Self(PhantomData));
pgrx::impl_sql_translatable!(MainThread, arg_only = "internal");

/// For a path that cannot afford a thread-local. In a shared library each use of one is a call,
/// which costs a tenth of an ID.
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

/// Gives one of PostgreSQL's variables another value until it is dropped. That is no call, and
/// an error unwinds through here before the abort resets settings.
pub(in crate::pg) struct Override<T: Copy> {
    variable: *mut T,
    before: T,
}

impl<T: Copy> Override<T> {
    /// # Safety
    /// `variable` must be a global that only this thread uses, and `value` must be valid for it.
    pub unsafe fn new(variable: *mut T, value: T) -> Self {
        // SAFETY: the caller's promise.
        Self { variable, before: unsafe { variable.replace(value) } }
    }
}

impl<T: Copy> Drop for Override<T> {
    fn drop(&mut self) {
        // SAFETY: as for `new`.
        unsafe { self.variable.write(self.before) };
    }
}
