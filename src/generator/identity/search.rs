//! What several strategies need to find a worker ID.

use crate::error::{Error, Result};
use crate::generator::shared::{self, Digests, Search};
use crate::id::{Layout, WorkerId};
use crate::pg::Mutex;
use crate::pg::shmem::reserved::Note;
use crate::settings::{self, DATACENTER_ID, MACHINE_ID, WORKER_ID, define, parse_number};

const MUTEX_CLASS: u16 = 0x5f11;

pub fn digests() -> Digests {
    settings::IDENTITY.map(|setting| define::of(setting).digest(&setting.get().unwrap_or_default()))
}

/// Refuses a worker ID that contradicts a setting. Whoever set it relies on it
/// to keep this server apart from another.
pub fn agreed(layout: &Layout, worker: WorkerId) -> Result<WorkerId> {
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
pub fn once_per_start(
    layout: &Layout,
    hint: &'static str,
    find: impl FnOnce() -> Result<WorkerId, String>,
) -> Result<WorkerId> {
    let digest = crc32fast::hash(format!("{layout} {:?}", digests()).as_bytes());
    let look = || shared::read_state(|state| state.search);
    let known =
        |search: Search| search.found.filter(|found| found.1 == digest).map(|found| found.0);
    let before = look();
    if let Some(worker) = known(before) {
        return agreed(layout, worker);
    }
    let outcome = Mutex::with(None, MUTEX_CLASS, |mutex| {
        mutex.acquire(true);
        let search = look();
        match known(search) {
            Some(worker) => Ok(worker),
            // Those who queued behind a failure share it, or a command that hangs
            // would use up its time limit once for each of them.
            None if search.failures != before.failures => Err(search.failure.text()),
            None => record(find(), digest),
        }
    });
    agreed(layout, outcome.map_err(|reason| Error::StrategyFailed(reason, hint))?)
}

fn record(outcome: Result<WorkerId, String>, digest: u32) -> Result<WorkerId, String> {
    shared::with_state(|state| match &outcome {
        Ok(worker) => state.search.found = Some((*worker, digest)),
        Err(reason) => {
            state.search.failures += 1;
            state.search.failure = Note::new(reason);
        }
    });
    outcome
}
