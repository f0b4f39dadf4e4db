//! The generator's shared memory. A crash of any backend remakes it.

mod written;

use crate::pg::anchor;
use std::ffi::c_int;
use std::time::Duration;

use arrayvec::ArrayString;
use pgrx::pg_sys;

use self::written::WrittenMarks;
use super::binding::Latch;
use super::feed::Feed;
use crate::id::WorkerId;
use crate::id::clock_watch::{ClockWatch, Step};
use crate::id::feed::{Reach, Slot};
use crate::id::generator::Cursor;
use crate::id::throttle::Throttle;
use crate::id::time::UnixMillis;
pub use crate::pg::anchor::{attach, request};
use crate::pg::clock;
use crate::pg::lwlock::LwLock;

/// It holds no pointer, since each backend may map it at another address. The feed's
/// slots follow it.
pub struct Shared {
    pub cursor: Cursor,
    pub state: LwLock<State>,
    pub feed: Feed,
    slot_count: usize,
    /// On the monotonic clock.
    pub made_at: Duration,
    pub tranche: c_int,
}

/// What the slow path shares.
pub struct State {
    pub latch: Latch,
    pub throttle: Throttle,
    pub throttle_waits: i64,
    pub clock_watch: ClockWatch,
    pub marks: WrittenMarks,
    pub search: Search,
    /// Whether the last map that had the latched worker ID gave it to another server.
    pub has_lost_number: bool,
    /// Of the permit that goes furthest.
    pub reach: Option<Reach>,
}

/// The outcomes of a strategy that runs once per start.
#[derive(Clone, Copy, Default)]
pub struct Search {
    /// What it found, and a digest of the settings that it ran under.
    pub found: Option<(WorkerId, u32)>,
    /// How often it has failed, and why it last did.
    pub failures: u64,
    pub failure: Note,
}

/// A sentence in shared memory.
#[derive(Clone, Copy, Default)]
pub struct Note(ArrayString<256>);

impl Note {
    /// Keeps as much as fits.
    pub fn new(text: &str) -> Self {
        let mut note = Self::default();
        note.0.push_str(&text[..text.floor_char_boundary(note.0.capacity())]);
        note
    }

    pub fn text(&self) -> String {
        self.0.to_string()
    }
}

impl Shared {
    pub fn size() -> usize {
        size_of::<Self>() + Feed::slots_needed() * size_of::<Slot>()
    }

    /// # Safety
    /// `memory` must be aligned, unused, and [`Self::size`] bytes long.
    pub unsafe fn initialize(memory: *mut Self) {
        let state = State {
            latch: Latch::default(),
            throttle: Throttle::default(),
            throttle_waits: 0,
            clock_watch: ClockWatch::new(clock::both()),
            marks: WrittenMarks::default(),
            search: Search::default(),
            has_lost_number: false,
            reach: None,
        };
        // SAFETY: the caller's promise.
        unsafe {
            let tranche = pg_sys::LWLockNewTrancheId();
            let (cursor, state) = (Cursor::default(), LwLock::new(tranche, state));
            let (feed, slot_count) = (Feed::new(tranche), Feed::slots_needed());
            memory.write(Self {
                cursor,
                state,
                feed,
                slot_count,
                made_at: clock::monotonic(),
                tranche,
            });
            let slots = memory.add(1).cast::<Slot>();
            (0..slot_count).for_each(|n| slots.add(n).write(Slot::default()));
        }
    }
}

/// Raises the error of [`attach`], which a caller that must not raise calls first.
#[inline(always)]
pub fn shared() -> &'static Shared {
    attach().unwrap_or_else(|error| error.raise())
}

#[inline(always)]
pub fn cursor() -> &'static Cursor {
    &shared().cursor
}

pub fn slots() -> &'static [Slot] {
    let (shared, count) = (anchor::address(), shared().slot_count);
    // SAFETY: `initialize` put them there.
    unsafe { std::slice::from_raw_parts(shared.add(1).cast().as_ptr(), count) }
}

/// Runs `work` under a lightweight lock, so it must not wait.
pub fn with_state<T>(work: impl FnOnce(&mut State) -> T) -> T {
    shared().state.write(work)
}

pub fn read_state<T>(work: impl FnOnce(&State) -> T) -> T {
    shared().state.read(work)
}

/// Reads the wall clock, and logs it if it has stepped since anyone last looked.
pub fn observe_clock() -> UnixMillis {
    // Under the lock, so that the watch sees readings in the order taken.
    let (now, step) = with_state(|state| {
        let clocks = clock::both();
        (clocks.wall(), state.clock_watch.observe(clocks))
    });
    let seconds = |micros| micros as f64 / 1e6;
    match step {
        Some(Step::Back(by)) => {
            pgrx::log!("snowflake_id: clock stepped back by {:.3} s", seconds(by))
        }
        Some(Step::Ahead(by)) => {
            pgrx::log!("snowflake_id: clock jumped ahead by {:.3} s", seconds(by))
        }
        None => {}
    }
    now
}
