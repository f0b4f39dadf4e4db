//! Reads the clocks.

use crate::id::UnixMillis;
use crate::id::time::Clocks;

/// Two readings further apart than this do not count as simultaneous.
const TOGETHER_MICROS: i64 = 1000;

/// The precise wall clock. The coarse one would date IDs before their calls.
#[inline(always)]
pub fn now() -> UnixMillis {
    let time = read(libc::CLOCK_REALTIME);
    UnixMillis(time.tv_sec * 1000 + i64::from(time.tv_nsec as u32 / 1_000_000))
}

/// Comparable between processes.
pub fn monotonic() -> std::time::Duration {
    let time = read(libc::CLOCK_MONOTONIC);
    std::time::Duration::new(time.tv_sec.cast_unsigned(), time.tv_nsec as u32)
}

/// Tries again if the process was descheduled between the two, which would look
/// like a step of the wall clock.
pub fn both() -> Clocks {
    let micros = |clock| {
        let time = read(clock);
        time.tv_sec * 1_000_000 + time.tv_nsec / 1000
    };
    loop {
        let before = micros(libc::CLOCK_MONOTONIC);
        let wall_micros = micros(libc::CLOCK_REALTIME);
        let monotonic_micros = micros(libc::CLOCK_MONOTONIC);
        if monotonic_micros - before < TOGETHER_MICROS {
            return Clocks { wall_micros, monotonic_micros };
        }
    }
}

#[inline(always)]
fn read(clock: libc::clockid_t) -> libc::timespec {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is valid, and both clocks exist, so this cannot fail.
    unsafe { libc::clock_gettime(clock, &mut time) };
    time
}
