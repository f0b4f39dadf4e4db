//! The `lease` strategy: a worker ID on loan from the coordinator.

use super::Strategy;
use crate::id::WorkerId;
use crate::id::layout::Layout;
use crate::id::time::UnixMillis;
use crate::server::coordination::lease;
use crate::server::error::Result;

pub struct Leased;

impl Strategy for Leased {
    fn worker_id(&self, layout: &Layout) -> Result<WorkerId> {
        lease::await_valid(layout)
    }

    fn confine(&self, worker: WorkerId, until: UnixMillis) -> UnixMillis {
        lease::grant(worker, until)
    }

    fn expires_at(&self) -> Option<UnixMillis> {
        lease::horizon()
    }
}
