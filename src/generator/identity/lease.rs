//! The `lease` strategy: a worker ID on loan from the coordinator.

use super::Strategy;
use crate::bgworker::lease_keeper;
use crate::error::Result;
use crate::id::WorkerId;
use crate::id::layout::Layout;
use crate::id::time::UnixMillis;

pub struct Leased;

impl Strategy for Leased {
    fn worker_id(&self, layout: &Layout) -> Result<WorkerId> {
        lease_keeper::await_valid(layout)
    }

    fn renew(&self, layout: &Layout, _latched: WorkerId) -> Result<WorkerId> {
        self.worker_id(layout)
    }

    fn confine(&self, worker: WorkerId, until: UnixMillis) -> UnixMillis {
        lease_keeper::grant(worker, until)
    }
}
