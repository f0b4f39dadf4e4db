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
