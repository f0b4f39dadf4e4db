//! The system calls that waiting for a store needs.

use std::mem::MaybeUninit;
use std::os::fd::RawFd;
use std::time::Duration;

/// Whether `socket` has one of the `events` of `poll(2)`, or fails, within `limit`.
pub fn is_ready(socket: RawFd, events: libc::c_short, limit: Duration) -> bool {
    let mut wanted = libc::pollfd { fd: socket, events, revents: 0 };
    // SAFETY: the array is the one entry.
    unsafe { libc::poll(&mut wanted, 1, limit.as_millis() as _) > 0 }
}

/// Threads inherit the signal mask, and clients start them at any time. The
/// owning process's signal handlers must only ever run on its own thread.
pub fn without_signals<T>(work: impl FnOnce() -> T) -> T {
    let mut all = MaybeUninit::uninit();
    // SAFETY: the first call fills the set.
    let all = unsafe {
        libc::sigfillset(all.as_mut_ptr());
        all.assume_init()
    };
    let _before = Mask(change_mask(libc::SIG_BLOCK, &all));
    work()
}

/// Becomes this thread's mask again when it is dropped, after a panic too.
struct Mask(libc::sigset_t);

impl Drop for Mask {
    fn drop(&mut self) {
        change_mask(libc::SIG_SETMASK, &self.0);
    }
}

/// Returns the mask that the thread had.
fn change_mask(how: libc::c_int, signals: &libc::sigset_t) -> libc::sigset_t {
    let mut before = *signals;
    // SAFETY: both are sets of signals.
    unsafe { libc::pthread_sigmask(how, signals, &mut before) };
    before
}
