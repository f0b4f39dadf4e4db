//! Shared memory, and the locks and latches that go with it.

pub mod anchor;
pub mod latch;
pub mod lwlock;
pub mod reserved;
