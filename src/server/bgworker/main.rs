//! The bgworker. It does all the network I/O.

use std::time::{Duration, Instant};

use pgrx::bgworkers::{BackgroundWorker, BackgroundWorkerBuilder, SignalWakeFlags};
use pgrx::{pg_guard, pg_sys};

use super::lease_keeper::Keeper;
use super::{counters::refill, link, mailbox};
use crate::coordinator::connection::{Connection, Host};
use crate::coordinator::failure::{Failure, Kind, Result};
use crate::coordinator::store::Store;
use crate::server::wait::{self, Event};
use crate::server::{secret_file, settings};

const RESTART_DELAY: Duration = Duration::from_secs(1);
const RETRY_DELAY: Duration = Duration::from_millis(500);

/// Well under a third of the shortest lease.
const IDLE_INTERVAL: Duration = Duration::from_millis(200);

/// A failure that goes on is logged again after this long.
const LOG_INTERVAL: Duration = Duration::from_secs(60);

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

#[pg_guard]
#[unsafe(no_mangle)]
extern "C-unwind" fn snowflake_worker_main(_argument: pg_sys::Datum) {
    BackgroundWorker::attach_signal_handlers(SignalWakeFlags::SIGHUP | SignalWakeFlags::SIGTERM);
    BackgroundWorker::connect_worker_to_spi(None, None);
    link::announce_bgworker();

    let url = settings::COORDINATOR.get().unwrap_or_default();
    let store = Connection::new(&url, Host { handle_signals, password });
    let mut bgworker = Bgworker {
        store: store.unwrap_or_else(|failure| pgrx::error!("{}", failure.detail)),
        keeper: Keeper::new(),
        is_reachable: false,
        retry_at: Instant::now(),
        logged: None,
    };
    loop {
        handle_signals();
        let was_busy = bgworker.step().unwrap_or_else(|outage| {
            bgworker.declare_outage(&outage);
            false
        });
        bgworker.store.close_if_old();
        if !was_busy {
            wait::sleep(IDLE_INTERVAL, Event::BgworkerIdle);
        }
    }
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
                self.keeper.as_ref().map(|keeper| keeper.tend(&mut self.store))
        {
            self.retry_at = Instant::now() + RETRY_DELAY;
            self.tolerate(failure)?;
        }

        let letter = mailbox::next_unanswered();
        if let Some(letter) = &letter {
            match refill::serve(&mut self.store, letter.name, letter.request) {
                Err(failure) if failure.is_outage() => return Err(failure),
                outcome => mailbox::answer(letter, &outcome),
            }
        }
        let prefetched = refill::prefetch(&mut self.store);
        Ok(prefetched.or_else(|failure| self.tolerate(failure).map(|()| true))? || letter.is_some())
    }

    fn probe(&mut self) -> Result<()> {
        let hazards = self.store.hazards()?;
        if !hazards.is_empty() {
            pgrx::warning!(
                "snowflake_id: the coordinator can lose acknowledged writes, which may repeat IDs: {}",
                hazards.join(", ")
            );
        }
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
        let is_repeat = |(detail, at): &(String, Instant)| {
            *detail == failure.detail && at.elapsed() < LOG_INTERVAL
        };
        if !self.logged.as_ref().is_some_and(is_repeat) {
            pgrx::warning!("snowflake_id: coordinator: {}", failure.detail);
            self.logged = Some((failure.detail.clone(), Instant::now()));
        }
    }
}

/// Also runs in the middle of a call to the store. Nothing is given back on
/// exit: connections may still be issuing IDs under the lease.
fn handle_signals() {
    pgrx::check_for_interrupts!();
    // SAFETY: both are meant for a bgworker's main loop, and no lock is held.
    unsafe {
        if BackgroundWorker::sigterm_received() {
            // After exit code 0 the postmaster would not start it again.
            pg_sys::proc_exit(1);
        }
        if BackgroundWorker::sighup_received() {
            pg_sys::ProcessConfigFile(pg_sys::GucContext::PGC_SIGHUP);
        }
    }
}

fn password() -> Result<Option<String>> {
    let password = settings::PASSWORD_FILE.get().map(|path| secret_file::read(&path)).transpose();
    let password = password.map_err(|error| {
        Kind::Unreachable
            .because(format!("snowflake_id.coordinator_password_file cannot be read: {error}."))
    })?;
    Ok(password.filter(|password| !password.is_empty()))
}
