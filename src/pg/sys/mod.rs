//! The process and the system: clocks, text, messages, waits and the shell.

pub mod clock;
pub mod datetime;
pub mod error;
pub mod local;
pub mod memory;
pub mod message;
pub mod process;
pub mod shell;
pub mod text;
pub mod timeline;
pub mod wait;

pub(super) use self::error::guarded;
pub(super) use self::local::{Override, from_call};

/// Declares safe functions that only read. With the word `unsafe`, the caller promises that each
/// body is sound for any arguments, and says why in one comment for all of them.
macro_rules! readers {
    (unsafe $($(#[$meta:meta])* $visibility:vis fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty = $body:expr;)+) => {$(
        $(#[$meta])*
        $visibility fn $name($($argument: $type),*) -> $result {
            // SAFETY: the caller's promise.
            unsafe { $body }
        }
    )+};
}
pub(super) use readers;
