//! The generator's shared memory, as plain data. A crash of any backend remakes it.

use std::sync::atomic::AtomicU64;
use std::time::Duration;

use crate::error::{Error, Result};
use crate::id::clock_watch::{ClockWatch, Step};
use crate::id::feed::{Ring, Slot};
use crate::id::throttle::Throttle;
use crate::id::written_marks::WrittenMarks;
use crate::id::{Cursor, Fingerprint, Layout, Reach, UnixMillis, WorkerId};
use crate::pg::shmem::anchor::Anchored;
use crate::pg::shmem::lwlock::Tranche;
use crate::pg::shmem::reserved::Note;
use crate::pg::{LwLock, clock, process, shareable};
use crate::settings::{self, Strategy};

/// A reader whose snapshot is older than this many commits gets a needlessly low answer.
const RING_SIZE: usize = 512;

static MEMORY: Anchored<Shared, Slot> = Anchored::new(Shared::new, slot_count);

// SAFETY: they hold only numbers, and text in arrays.
shareable!(unsafe Shared, Slot);

pub struct Shared {
    pub cursor: Cursor,
    pub state: LwLock<State>,
    pub feed: Feed,
    /// On the monotonic clock.
    pub made_at: Duration,
}

/// What the slow path shares.
pub struct State {
    pub binding: Binding,
    pub throttle: Throttle,
    pub throttle_waits: i64,
    pub clock_watch: ClockWatch,
    pub marks: WrittenMarks,
    pub search: Search,
    /// Of the permit that goes furthest.
    pub reach: Option<Reach>,
}

/// What the first ID fixes until the next start. `snowflake_advance` moves the cursor and
/// needs no worker ID, so it fixes the layout alone.
#[derive(Clone, Copy, Default)]
pub struct Binding {
    pub layout: Option<(Layout, Fingerprint)>,
    pub identity: Option<Identity>,
}

/// A worker ID, and where it came from.
#[derive(Clone, Copy)]
pub struct Identity {
    pub strategy: Strategy,
    pub worker: WorkerId,
    pub digests: Digests,
}

/// Of the values of [`settings::IDENTITY`].
pub type Digests = [u32; settings::IDENTITY.len()];

/// The outcomes of a strategy that runs once per start.
#[derive(Clone, Copy, Default)]
pub struct Search {
    /// What it found, and a digest of the settings that it ran under.
    pub found: Option<(WorkerId, u32)>,
    /// How often it has failed, and why it last did.
    pub failures: u64,
    pub failure: Note,
}

pub struct Feed {
    pub ring: Ring<AtomicU64, RING_SIZE>,
    /// For adding to the ring. Reading it needs no lock.
    pub turn: LwLock<()>,
    /// The next transaction ID when this memory was first used, and zero until then.
    pub first_xid: AtomicU64,
}

impl Shared {
    fn new(tranche: Tranche) -> Self {
        let state = State {
            binding: Binding::default(),
            throttle: Throttle::default(),
            throttle_waits: 0,
            clock_watch: ClockWatch::new(clock::both()),
            marks: WrittenMarks::default(),
            search: Search::default(),
            reach: None,
        };
        let turn = LwLock::new(tranche, ());
        let feed = Feed { ring: Ring::default(), turn, first_xid: AtomicU64::new(0) };
        let state = LwLock::new(tranche, state);
        Self { cursor: Cursor::default(), state, feed, made_at: clock::monotonic() }
    }
}

fn slot_count() -> usize {
    process::max_sessions() + process::max_prepared_transactions()
}

/// For a preloaded library.
pub fn request() {
    MEMORY.request();
}

#[inline(always)]
pub fn attach() -> Result<&'static Shared> {
    MEMORY.get().map_or_else(attach_first, Ok)
}

#[cold]
fn attach_first() -> Result<&'static Shared> {
    settings::require_defined()?;
    MEMORY.attach().ok().and_then(|()| MEMORY.get()).ok_or(Error::OtherBuild)
}

/// Raises the error of [`attach`], which a caller that must not raise calls first.
#[inline(always)]
pub fn get() -> &'static Shared {
    attach().unwrap_or_else(|error| error.raise())
}

#[inline(always)]
pub fn cursor() -> &'static Cursor {
    &get().cursor
}

/// One for each process that can run SQL, and for each prepared transaction.
pub fn slots() -> &'static [Slot] {
    get();
    MEMORY.items()
}

/// Runs `work` under a lightweight lock, so it must not wait.
pub fn with_state<T>(work: impl FnOnce(&mut State) -> T) -> T {
    get().state.write(work)
}

pub fn read_state<T>(work: impl FnOnce(&State) -> T) -> T {
    get().state.read(work)
}

/// Reads the wall clock, and logs it if it has stepped since anyone last looked.
pub fn observe_clock() -> UnixMillis {
    // Under the lock, so that the watch sees readings in the order taken.
    let (now, step) = with_state(|state| {
        let clocks = clock::both();
        (clocks.wall(), state.clock_watch.observe(clocks))
    });
    if let Some(step) = step {
        let (verb, micros) = match step {
            Step::Back(by) => ("stepped back", by),
            Step::Ahead(by) => ("jumped ahead", by),
        };
        pgrx::log!("snowflake_id: clock {verb} by {:.3} s", micros as f64 / 1e6);
    }
    now
}
