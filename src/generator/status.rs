//! What `snowflake_status` shows: the slow path's checks, which move neither the cursor nor the mark.

use super::{binding, identity, mark, shared, warning};
use crate::error::{Error, Result};
use crate::id::{Layout, MarkStore, UnixMillis, WorkerId};
use crate::pg::{Report, clock, transaction};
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
    if transaction::in_recovery() {
        let later = status.problem.replace(Error::Standby);
        let later = later.filter(|problem| !matches!(problem, Error::Standby)).map(Error::report);
        let cause = |it: Report| format!("{}. {}", it.summary().trim_end_matches('.'), it.hint);
        let later = later
            .map(|it| format!("After a promotion this server would make no IDs: {}", cause(it)));
        status.warning = status.warning.into_iter().chain(later).reduce(|a, b| format!("{a} {b}"));
    }
    status
}

impl Status {
    fn fill(&mut self) -> Result<()> {
        let stored = mark::with_open_at_once(|mark| Ok(mark.read().time()));
        self.reserved_until = stored.ok().filter(|time| time.0 != 0);

        let binding = binding::get_or_catch_up()?;
        let strategy = binding.identity.map(|identity| identity.strategy.name().to_owned());
        self.strategy = strategy.or_else(|| Some(settings::STRATEGY.get()?.to_lowercase()));
        shared::observe_clock();
        shared::read_state(|state| {
            self.clock_steps_back = Some(state.clock_watch.steps_back);
            self.clock_steps_ahead = Some(state.clock_watch.steps_ahead);
            self.throttle_waits = Some(state.throttle_waits);
        });
        self.warning = warning::all(&binding);

        let rules = binding::rules(&binding)?;
        self.layout = Some(rules.layout);
        let identity = identity::current(binding.identity, &rules.layout);
        self.worker = identity.as_ref().ok().map(|identity| identity.worker);
        self.lease_expires_at = bgworker::lease_horizon();
        self.coordinator_problem = bgworker::problem();

        let now = clock::now();
        let seed = binding::seed(&binding, &rules, now);
        let mut next = rules.layout.time_of(shared::cursor().position()).max(seed);
        let verdict = mark::with_open_at_once(|mark| {
            let stored = mark.read();
            if !mark.is_ours(stored) {
                next = next.max(rules.layout.time_of(rules.layout.boundary(stored.time())));
            }
            binding::check(&rules, mark, now)
        });
        self.lead_millis = Some(next.since(now));
        // A standby has no lease yet, which must not hide what the mark has against it.
        if matches!(identity, Err(Error::Standby)) { verdict } else { identity.and(verdict) }
    }
}
