//! What `snowflake_status` shows: the slow path's checks, without its effects.

use super::error::{Error, Result};
use super::{bgworker, identity, mark, settings, shmem, transaction};
use crate::id::WorkerId;
use crate::id::layout::Layout;
use crate::id::time::UnixMillis;

/// `None` stands for what cannot be known.
#[derive(Default)]
pub struct Status {
    /// The error that the next call would raise.
    pub problem: Option<Error>,
    pub worker: Option<WorkerId>,
    pub strategy: Option<String>,
    pub layout: Option<Layout>,
    pub lead_millis: Option<i64>,
    pub reserved_until: Option<UnixMillis>,
    pub clock_steps_back: Option<i64>,
    pub throttle_waits: Option<i64>,
    pub lease_expires_at: Option<UnixMillis>,
    pub coordinator_problem: Option<String>,
}

pub fn status() -> Status {
    let mut status = Status::default();
    status.problem = status.fill().err();
    status
}

impl Status {
    fn fill(&mut self) -> Result<()> {
        let mark = mark::peek();
        let mark_time = mark.as_ref().ok().map(|mark| mark.time());
        self.reserved_until = mark_time.filter(|time| time.0 != 0);

        settings::require_preloaded()?;
        self.strategy = settings::STRATEGY.get().map(|name| name.to_lowercase());
        shmem::observe_clock();
        shmem::with_state(|state| {
            self.clock_steps_back = Some(state.clock_watch.steps_back());
            self.throttle_waits = Some(state.throttle_waits);
        });

        let rules = settings::rules()?;
        self.layout = Some(rules.layout);
        let strategy = identity::strategy()?;
        let worker = strategy.worker_id(&rules.layout);
        self.worker = worker.as_ref().ok().copied();
        self.lease_expires_at = strategy.expires_at();
        self.coordinator_problem = bgworker::problem();

        let cursor = shmem::cursor().position();
        let now = super::clock::now();
        self.lead_millis = Some(rules.layout.time_of(cursor).since(now).max(0));

        if transaction::in_recovery() {
            return Err(Error::Standby);
        }
        worker?;
        let mark = mark?;
        rules.floor(mark, mark::is_ours(mark), cursor, now)?;
        Ok(())
    }
}
