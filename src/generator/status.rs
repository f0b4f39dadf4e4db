//! What `snowflake_status` shows: the slow path's checks, without its effects.

use super::mark::OpenMark;
use super::{binding as latch, shared as shmem, warning};
use crate::error::{Error, Result};
use crate::id::WorkerId;
use crate::id::layout::Layout;
use crate::id::mark::MarkStore;
use crate::id::time::UnixMillis;
use crate::pg::transaction;
use crate::{bgworker, settings};

/// `None` stands for what cannot be known.
#[derive(Default)]
pub struct Status {
    /// The error that the next call would raise, or what it would wait for.
    pub problem: Option<Error>,
    pub worker: Option<WorkerId>,
    pub strategy: Option<String>,
    pub layout: Option<Layout>,
    pub lead_millis: Option<i64>,
    pub reserved_until: Option<UnixMillis>,
    pub clock_steps_back: Option<i64>,
    pub clock_steps_ahead: Option<i64>,
    pub throttle_waits: Option<i64>,
    pub lease_expires_at: Option<UnixMillis>,
    pub coordinator_problem: Option<String>,
    pub warning: Option<String>,
}

pub fn status() -> Status {
    let mut status = Status::default();
    status.problem = status.fill().err();
    status
}

impl Status {
    fn fill(&mut self) -> Result<()> {
        let stored = OpenMark::open_at_once().map(|mark| mark.read().time());
        self.reserved_until = stored.ok().filter(|time| time.0 != 0);

        let latch = latch::get_or_catch_up()?;
        let strategy = latch.identity.map(|identity| identity.strategy_name().to_owned());
        self.strategy = strategy.or_else(|| Some(settings::STRATEGY.get()?.to_lowercase()));
        shmem::observe_clock();
        shmem::read_state(|state| {
            self.clock_steps_back = Some(state.clock_watch.steps_back);
            self.clock_steps_ahead = Some(state.clock_watch.steps_ahead);
            self.throttle_waits = Some(state.throttle_waits);
        });
        self.warning = warning::all(&latch);

        let rules = latch.rules()?;
        self.layout = Some(rules.layout);
        let identity = latch.identity(&rules.layout);
        self.worker = identity.as_ref().ok().map(|identity| identity.worker);
        self.lease_expires_at = bgworker::lease_horizon();
        self.coordinator_problem = bgworker::problem();

        let (mark, now) = (OpenMark::open_at_once(), crate::pg::clock::now());
        let mut next =
            rules.layout.time_of(shmem::cursor().position()).max(latch.seed(&rules, now));
        if let Ok(mark) = &mark
            && let stored = mark.read()
            && !mark.is_ours(stored)
        {
            next = next.max(rules.layout.time_of(rules.layout.boundary(stored.time())));
        }
        self.lead_millis = Some(next.since(now));

        if transaction::in_recovery() {
            return Err(Error::Standby);
        }
        identity?;
        latch::check(&rules, &mark?, now)
    }
}
