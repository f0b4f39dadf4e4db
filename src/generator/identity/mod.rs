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
pub mod map;

use super::shared as shmem;
use super::shared::{Note, Search};
use crate::error::{Error, Result};
use crate::id::WorkerId;
use crate::id::layout::Layout;
use crate::id::time::UnixMillis;
use crate::pg::lock::Mutex;
use crate::settings;
use crate::settings::{
    COMMAND, DATACENTER_ID, MACHINE_ID, STRATEGY, Text, WORKER_ID, define, parse_number,
};

const STRATEGIES: &[(&str, &dyn Strategy)] = &[
    ("static", &fixed::Fixed),
    ("map", &map::Mapped),
    ("hostname", &hostname::Hostname),
    ("command", &command::ShellCommand),
    #[cfg(feature = "coordinator")]
    ("lease", &lease::Leased),
];

/// The settings that stop having an effect once an identity is latched.
pub static SETTINGS: [&Text; 5] = [&STRATEGY, &WORKER_ID, &DATACENTER_ID, &MACHINE_ID, &COMMAND];

/// No lock is held during these calls.
trait Strategy {
    /// The worker ID that the settings lead to.
    fn worker_id(&self, layout: &Layout) -> Result<WorkerId>;

    /// The worker ID for the next permit, once `latched` has been in use.
    fn renew(&self, _layout: &Layout, latched: WorkerId) -> Result<WorkerId> {
        Ok(latched)
    }

    /// How much of the time before `until` a permit for `worker` may cover.
    fn confine(&self, _worker: WorkerId, until: UnixMillis) -> UnixMillis {
        until
    }

    /// What a DBA should know about going on with `latched`.
    fn warning(&self, _layout: &Layout, _latched: WorkerId) -> Option<String> {
        None
    }
}

/// A worker ID and where it came from. It can be kept in shared memory.
#[derive(Clone, Copy)]
pub struct Identity {
    /// A row of [`STRATEGIES`].
    strategy: usize,
    pub worker: WorkerId,
    /// Of the values of [`SETTINGS`].
    pub digests: [u32; SETTINGS.len()],
}

impl Identity {
    pub fn strategy_name(&self) -> &'static str {
        STRATEGIES[self.strategy].0
    }

    pub fn renewed(self, layout: &Layout) -> Result<Self> {
        Ok(Self { worker: STRATEGIES[self.strategy].1.renew(layout, self.worker)?, ..self })
    }

    pub fn confine(&self, until: UnixMillis) -> UnixMillis {
        STRATEGIES[self.strategy].1.confine(self.worker, until)
    }

    pub fn warning(&self, layout: &Layout) -> Option<String> {
        STRATEGIES[self.strategy].1.warning(layout, self.worker)
    }
}

pub fn from_settings(layout: &Layout) -> Result<Identity> {
    settings::late::require_sure()?;
    let strategy = find_strategy(&STRATEGY.get().unwrap_or_default());
    let strategy = strategy.map_err(|reason| STRATEGY.invalid(reason))?;
    Ok(Identity { strategy, worker: STRATEGIES[strategy].1.worker_id(layout)?, digests: digests() })
}

fn digests() -> [u32; SETTINGS.len()] {
    SETTINGS.map(|setting| define::of(setting).digest(&setting.get().unwrap_or_default()))
}

pub fn find_strategy(name: &str) -> Result<usize, String> {
    STRATEGIES.iter().position(|(known, _)| known.eq_ignore_ascii_case(name)).ok_or_else(|| {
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

/// Keeps the worker ID that `find` yields, for as long as the settings stay. One
/// backend runs it at a time, and a failure is tried again by a later call.
fn once_per_start(
    layout: &Layout,
    hint: &'static str,
    find: impl FnOnce() -> Result<WorkerId, String>,
) -> Result<WorkerId> {
    let digest = crc32fast::hash(format!("{layout} {:?}", digests()).as_bytes());
    let look = || shmem::read_state(|state| state.search);
    let known =
        |search: Search| search.found.filter(|found| found.1 == digest).map(|found| found.0);
    let before = look();
    if let Some(worker) = known(before) {
        return agreed(layout, worker);
    }
    let (_mutex, search) = (Mutex::for_strategy(), look());
    let outcome = match known(search) {
        Some(worker) => Ok(worker),
        // Those who queued behind a failure share it, or a command that hangs
        // would use up its time limit once for each of them.
        None if search.failures != before.failures => Err(search.failure.text()),
        None => record(find(), digest),
    };
    agreed(layout, outcome.map_err(|reason| Error::StrategyFailed { reason, hint })?)
}

fn record(outcome: Result<WorkerId, String>, digest: u32) -> Result<WorkerId, String> {
    shmem::with_state(|state| match &outcome {
        Ok(worker) => state.search.found = Some((*worker, digest)),
        Err(reason) => {
            state.search.failures += 1;
            state.search.failure = Note::new(reason);
        }
    });
    outcome
}

fn host_name() -> Result<String, String> {
    let host = ::hostname::get().map_err(|why| format!("The host has no name: {why}."))?;
    Ok(host.to_string_lossy().into_owned())
}

fn first_label(host: &str) -> &str {
    host.split('.').next().unwrap_or_default()
}
