//! The `lease` strategy: a worker ID on loan from the coordinator.

use super::source::Source;
use crate::bgworker::lease_keeper;
use crate::error::Result;
use crate::generator::shared;
use crate::id::WorkerId;
use crate::id::layout::Layout;
use crate::id::time::UnixMillis;

pub struct Leased;

impl Source for Leased {
    fn worker_id(&self, layout: &Layout) -> Result<WorkerId> {
        lease_keeper::await_valid(layout, shared::cursor())
    }

    fn renew(&self, layout: &Layout, _bound: WorkerId) -> Result<WorkerId> {
        self.worker_id(layout)
    }

    fn confine(&self, worker: WorkerId, until: UnixMillis) -> UnixMillis {
        lease_keeper::grant(worker, until)
    }
}
