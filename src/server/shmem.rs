//! The generator's shared memory. A crash of any backend remakes it.

use arrayvec::ArrayString;
use pgrx::{AssertPGRXSharedMemory as Plain, PgAtomic, PgLwLock, pg_guard, pg_shmem_init, pg_sys};

use super::mark::written::WrittenMarks;
use super::{clock, settings};
use crate::id::WorkerId;
use crate::id::clock_watch::{ClockWatch, Step};
use crate::id::generator::Cursor;
use crate::id::throttle::Throttle;
use crate::id::time::UnixMillis;

// SAFETY: no other structure in shared memory has this name.
static CURSOR: PgAtomic<Plain<Cursor>> = unsafe { PgAtomic::new(c"snowflake_id cursor") };

// SAFETY: as above.
static STATE: PgLwLock<Plain<State>> = unsafe { PgLwLock::new(c"snowflake_id state") };

/// What the slow path shares.
pub struct State {
    pub throttle: Throttle,
    pub throttle_waits: i64,
    pub clock_watch: ClockWatch,
    pub marks: WrittenMarks,
    /// What a strategy that runs once per start found.
    pub worker: Option<WorkerId>,
    /// How often it has failed, and why it last did.
    pub strategy_failures: u64,
    pub strategy_failure: Note,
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

pub fn request() {
    pg_shmem_init!(CURSOR = new_cursor());
    pg_shmem_init!(STATE = new_state());
}

#[inline(always)]
pub fn cursor() -> &'static Cursor {
    CURSOR.get()
}

/// Runs `work` under a lightweight lock, so it must neither wait nor raise.
pub fn with_state<T>(work: impl FnOnce(&mut State) -> T) -> T {
    work(&mut STATE.exclusive())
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

/// The last cursor may have run `max_lead` ahead of the clock. Starting there
/// keeps the order between databases, which no one mark does.
fn new_cursor() -> Plain<Cursor> {
    let cursor = Cursor::default();
    if let Ok(rules) = settings::rules()
        && let Ok(start) = rules.layout.position_at(clock::now().plus(rules.max_lead_millis))
    {
        cursor.raise(start);
    }
    // SAFETY: an atomic holds no pointer.
    unsafe { Plain::new(cursor) }
}

fn new_state() -> Plain<State> {
    let state = State {
        throttle: Throttle::default(),
        throttle_waits: 0,
        clock_watch: ClockWatch::new(clock::both()),
        marks: WrittenMarks::default(),
        worker: None,
        strategy_failures: 0,
        strategy_failure: Note::default(),
    };
    // SAFETY: no field holds a pointer.
    unsafe { Plain::new(state) }
}
