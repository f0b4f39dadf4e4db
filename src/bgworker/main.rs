//! The bgworker. It does all the network I/O.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use pgrx::bgworkers::{BackgroundWorker, BackgroundWorkerBuilder, SignalWakeFlags};

use super::counters::refill;
use super::lease_keeper::Keeper;
use super::{link, mailbox};
use crate::coordinator::connection::{Connection, Owner};
use crate::coordinator::failure::{Failure, Kind, Result};
use crate::coordinator::store::Store;
use crate::id::Cursor;
use crate::pg::{Event, guc, process, wait};
use crate::settings::{self, secret_file};

const IDLE: Event = Event(c"SnowflakeWorkerMain");

const RESTART_DELAY: Duration = Duration::from_secs(1);
const RETRY_DELAY: Duration = Duration::from_millis(500);

/// All that giving the lease back may add to a shutdown.
const GIVE_BACK_LIMIT: Duration = Duration::from_secs(1);

/// A failure that goes on is logged again after this long.
const LOG_INTERVAL: Duration = Duration::from_secs(60);

static IS_TOLD_TO_STOP: AtomicBool = AtomicBool::new(false);

/// SIGTERM does not end the last calls. A shutdown sends it twice: to the process, and to
/// its group.
static IS_LEAVING: AtomicBool = AtomicBool::new(false);

pub fn register() {
    // With a connection, though to no database, it starts only when recovery is
    // over and shows in pg_stat_activity.
    BackgroundWorkerBuilder::new("snowflake_id coordinator")
        .set_library("snowflake_id")
        .set_function("snowflake_worker_main")
        .enable_spi_access()
        .set_restart_time(Some(RESTART_DELAY))
        .load();
}

/// `cursor` is the generator's, which a lease must cover.
pub fn run(cursor: &'static Cursor) {
    BackgroundWorker::attach_signal_handlers(SignalWakeFlags::SIGHUP | SignalWakeFlags::SIGTERM);
    BackgroundWorker::connect_worker_to_spi(None, None);
    link::announce_bgworker();

    let url = settings::COORDINATOR.get().unwrap_or_default();
    let mut bgworker = Bgworker {
        store: Connection::new(&url, Owner { may_go_on, password }),
        keeper: Keeper::new(cursor),
        is_reachable: false,
        retry_at: Instant::now(),
        logged: None,
    };
    while may_go_on() {
        match bgworker.step() {
            Ok(true) => _ = bgworker.store.close_if_old(),
            Ok(false) if !may_go_on() => break,
            Err(failure) if !may_go_on() => pgrx::debug1!("snowflake_id: {}", failure.detail),
            Ok(false) => wait::sleep(bgworker.idle_time(), IDLE),
            Err(outage) => bgworker.declare_outage(&outage),
        }
    }
    IS_LEAVING.store(true, Relaxed);
    bgworker.leave();
    process::exit_for_restart();
}

struct Bgworker {
    store: Connection,
    keeper: Option<Keeper>,
    is_reachable: bool,
    /// When to try the store again, or a lease that was refused.
    retry_at: Instant,
    logged: Option<(String, Instant)>,
}

impl Bgworker {
    /// Does a little of each job, so that none starves another, and says whether
    /// there was any to do. Fails only on an outage.
    fn step(&mut self) -> Result<bool> {
        let may_retry = Instant::now() >= self.retry_at;
        if !self.is_reachable {
            if !may_retry {
                return Ok(false);
            }
            self.probe()?;
        }
        if may_retry
            && let Some(Err(failure)) =
                self.keeper.as_mut().map(|keeper| keeper.tend(&mut self.store))
        {
            self.retry_at = Instant::now() + RETRY_DELAY;
            self.tolerate(failure)?;
        }

        let served = self.serve()?;
        let prefetched = refill::prefetch(&mut self.store);
        Ok(prefetched.or_else(|failure| self.tolerate(failure).map(|()| true))? || served)
    }

    /// Answers the oldest request, and says whether there was one.
    fn serve(&mut self) -> Result<bool> {
        let batch = mailbox::next_batch();
        let Some(first) = batch.first() else { return Ok(false) };
        match refill::serve(&mut self.store, first.name, first.request, batch.len() as u64) {
            Ok(numbers) => {
                batch.iter().zip(numbers).for_each(|(letter, n)| mailbox::answer(letter, &Ok(n)));
            }
            Err(failure) if failure.is_outage() => return Err(failure),
            Err(refusal) => {
                batch.iter().for_each(|letter| mailbox::answer(letter, &Err(refusal.clone())));
            }
        }
        Ok(true)
    }

    /// How long it can sleep unless a backend wakes it.
    fn idle_time(&mut self) -> Duration {
        let until_retry = self.retry_at.saturating_duration_since(Instant::now());
        let until_work = match &self.keeper {
            _ if !self.is_reachable => until_retry,
            Some(keeper) => keeper.time_until_due().max(until_retry),
            None => Duration::MAX,
        };
        self.store.close_if_old().map_or(until_work, |until_close| until_close.min(until_work))
    }

    /// Gives the lease back if the whole server is stopping. If only this process is,
    /// its successor goes on with the lease.
    fn leave(&mut self) {
        if let Some(keeper) = &self.keeper
            && self.is_reachable
            && is_server_stopping()
            && let Err(failure) =
                self.store.within(GIVE_BACK_LIMIT, |store| keeper.give_back(store))
        {
            pgrx::log!("snowflake_id: the lease is left to expire: {}", failure.detail);
        }
    }

    fn probe(&mut self) -> Result<()> {
        self.store.check()?;
        self.is_reachable = true;
        link::set_outage(None);
        Ok(())
    }

    /// Waiting callers see it and fail, and so does every new one, at once.
    fn declare_outage(&mut self, failure: &Failure) {
        self.is_reachable = false;
        self.retry_at = Instant::now() + RETRY_DELAY;
        link::set_outage(Some(failure));
        self.log(failure);
    }

    /// Logs a refusal that no caller waits for, and passes an outage on.
    fn tolerate(&mut self, failure: Failure) -> Result<()> {
        if failure.is_outage() {
            return Err(failure);
        }
        self.log(&failure);
        Ok(())
    }

    fn log(&mut self, failure: &Failure) {
        let recent = self.logged.as_ref().filter(|(_, at)| at.elapsed() < LOG_INTERVAL);
        if recent.is_none_or(|(detail, _)| *detail != failure.detail) {
            pgrx::warning!("snowflake_id: coordinator: {}", failure.detail);
            self.logged = Some((failure.detail.clone(), Instant::now()));
        }
    }
}

/// Handles signals, also in the middle of a call to the store.
fn may_go_on() -> bool {
    wait::check_for_interrupts();
    if BackgroundWorker::sighup_received() {
        guc::reload();
    }
    if BackgroundWorker::sigterm_received() {
        IS_TOLD_TO_STOP.store(true, Relaxed);
    }
    !IS_TOLD_TO_STOP.load(Relaxed) || IS_LEAVING.load(Relaxed)
}

/// A shutdown and `pg_terminate_backend` send the same signal. But the postmaster first
/// notes a shutdown in the eighth line of its lock file, where `pg_ctl` reads it.
fn is_server_stopping() -> bool {
    let lock_file = std::fs::read("postmaster.pid").unwrap_or_default();
    lock_file.split(|byte| *byte == b'\n').nth(7) == Some(b"stopping")
}

fn password() -> Result<Option<String>> {
    let password = settings::PASSWORD_FILE.get().map(|path| secret_file::read(&path)).transpose();
    let why = |error| format!("snowflake_id.coordinator_password_file cannot be read: {error}.");
    let password = password.map_err(|error| Kind::Unreachable.because(why(error)))?;
    Ok(password.filter(|password| !password.is_empty()))
}
