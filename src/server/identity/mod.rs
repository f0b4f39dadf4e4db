//! Where the worker ID comes from. Each strategy is one file and one row of
//! [`STRATEGIES`].
//!
//! No strategy may hash anything into a worker ID: at 10 bits, 38 hosts collide
//! half the time.

mod command;
mod fixed;
mod hostname;
#[cfg(feature = "coordinator")]
mod lease;

use super::error::{Error, Result};
use super::mutex::Mutex;
use super::settings::{self, DATACENTER_ID, MACHINE_ID, WORKER_ID, parse_number};
use super::shmem::{self, Note};
use crate::id::WorkerId;
use crate::id::layout::Layout;
use crate::id::time::UnixMillis;

const STRATEGIES: &[(&str, &dyn Strategy)] = &[
    ("static", &fixed::Fixed),
    ("hostname", &hostname::Hostname),
    ("command", &command::ShellCommand),
    #[cfg(feature = "coordinator")]
    ("lease", &lease::Leased),
];

pub trait Strategy {
    /// The worker ID to use now. Called for each permit, with no lock held.
    fn worker_id(&self, layout: &Layout) -> Result<WorkerId>;

    /// How much of the time before `until` a permit for `worker` may cover.
    fn confine(&self, _worker: WorkerId, until: UnixMillis) -> UnixMillis {
        until
    }

    /// When the worker ID stops being this server's, if ever.
    fn expires_at(&self) -> Option<UnixMillis> {
        None
    }
}

pub fn strategy() -> Result<&'static dyn Strategy> {
    let name = settings::STRATEGY.get().unwrap_or_default();
    find_strategy(&name).map_err(|reason| settings::STRATEGY.invalid(reason))
}

pub fn find_strategy(name: &str) -> Result<&'static dyn Strategy, String> {
    let found = STRATEGIES.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
    found.map(|(_, strategy)| *strategy).ok_or_else(|| {
        let known: Vec<&str> = STRATEGIES.iter().map(|(name, _)| *name).collect();
        format!("\"{name}\" is not a strategy. This build has {}.", known.join(", "))
    })
}

/// Refuses a worker ID that contradicts a setting. Whoever set it relies on it
/// to keep this server apart from another.
fn agreed(layout: &Layout, worker: WorkerId) -> Result<WorkerId> {
    let (number, (datacenter, machine)) = (worker.0, layout.worker_parts(worker));
    let actual = [(&WORKER_ID, number), (&DATACENTER_ID, datacenter), (&MACHINE_ID, machine)];
    for (setting, actual) in actual {
        if let Some(set) = setting.parse(parse_number)?.filter(|set| *set != i64::from(actual)) {
            return Err(setting.invalid(format!(
                "It is {set}, which disagrees with the worker ID that the strategy gives: \
                 {number} (datacenter {datacenter}, machine {machine})."
            )));
        }
    }
    Ok(worker)
}

/// Keeps the first worker ID that `find` yields until the next start. One
/// backend runs it at a time, and a failure is tried again by a later call.
fn once_per_start(
    layout: &Layout,
    hint: &'static str,
    find: impl FnOnce() -> Result<WorkerId, String>,
) -> Result<WorkerId> {
    let look = || shmem::with_state(|s| (s.worker, s.strategy_failures, s.strategy_failure));
    let (worker, failures_before, _) = look();
    if let Some(worker) = worker {
        return agreed(layout, worker);
    }
    let _mutex = Mutex::for_strategy();
    let outcome = match look() {
        (Some(worker), ..) => Ok(worker),
        // Those who queued behind a failure share it, or a command that hangs
        // would use up its time limit once for each of them.
        (None, failures, why) if failures != failures_before => Err(why.text()),
        _ => record(find()),
    };
    agreed(layout, outcome.map_err(|reason| Error::StrategyFailed { reason, hint })?)
}

fn record(outcome: Result<WorkerId, String>) -> Result<WorkerId, String> {
    shmem::with_state(|state| match &outcome {
        Ok(worker) => state.worker = Some(*worker),
        Err(reason) => {
            state.strategy_failures += 1;
            state.strategy_failure = Note::new(reason);
        }
    });
    outcome
}
