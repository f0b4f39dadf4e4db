//! The shared cursor, and a connection's permit to draw IDs from it.
//!
//! The cursor never goes down and every draw takes its value with one atomic
//! add. That alone makes IDs unique and increasing for as long as the cursor
//! lives; [`super::mark`] carries both across its death.

use std::sync::atomic::AtomicU64;

use fastrand::Rng;

use super::layout::{Layout, OutOfYears, Position};
use super::time::UnixMillis;
use super::word::Word;
use super::{Id, WorkerId};

/// How far the clock may move, either way, before a permit must be renewed.
const PERMIT_MILLIS: u64 = 1000;

/// The next position to hand out, on a cache line of its own.
#[derive(Default)]
#[repr(align(128))]
pub struct Cursor<W = AtomicU64>(W);

impl<W: Word> Cursor<W> {
    pub fn position(&self) -> Position {
        Position(self.0.load())
    }

    /// Skips every position below `least`.
    pub fn raise(&self, least: Position) {
        self.0.fetch_max(least.0);
    }
}

/// Where to start in the tick that holds `now`: somewhere in its first quarter.
/// Starting at zero would put all IDs of a quiet server in one `id % n` shard.
pub fn random_start(
    layout: &Layout,
    now: UnixMillis,
    rng: &mut Rng,
) -> Result<Position, OutOfYears> {
    let tick = layout.position_at(now)?;
    Ok(Position(tick.0 + rng.u64(..layout.tick_size().div_ceil(4))))
}

/// Lets one connection issue IDs as one worker, up to a ceiling.
pub struct Permit {
    layout: Layout,
    worker_bits: u64,
    ceiling: Position,
    issued_at: UnixMillis,
    /// The cursor is known not to be behind this reading of the clock.
    caught_up_to: UnixMillis,
    rng: Rng,
}

impl Permit {
    /// For IDs whose time is before `until`. The cursor must have been raised
    /// to `now`.
    pub fn new(
        layout: Layout,
        worker: WorkerId,
        now: UnixMillis,
        until: UnixMillis,
        rng: Rng,
    ) -> Self {
        let (worker_bits, ceiling) = (layout.worker_bits(worker), layout.boundary(until));
        Self { layout, worker_bits, ceiling, issued_at: now, caught_up_to: now, rng }
    }

    /// No later ID on this server is lower. `None` if the permit is used up, since its
    /// worker ID may then have been replaced by a lower one.
    pub fn floor<W: Word>(&self, cursor: &Cursor<W>) -> Option<Id> {
        let position = cursor.position();
        (position < self.ceiling).then(|| self.layout.compose(position, self.worker_bits))
    }

    /// The hot path. `None` means that the caller needs a new permit.
    #[inline(always)]
    pub fn draw<W: Word>(&mut self, cursor: &Cursor<W>, now: UnixMillis) -> Option<Id> {
        if now != self.caught_up_to {
            self.catch_up(cursor, now)?;
        }
        // A sequence number that overflows carries into the tick.
        let position = Position(cursor.0.fetch_increment());
        (position < self.ceiling).then(|| self.layout.compose(position, self.worker_bits))
    }

    /// Runs once a millisecond at most. The clock is judged before it may move
    /// the cursor, since nothing can move the cursor back.
    #[cold]
    fn catch_up<W: Word>(&mut self, cursor: &Cursor<W>, now: UnixMillis) -> Option<()> {
        if now.since(self.issued_at).unsigned_abs() > PERMIT_MILLIS {
            return None;
        }
        if cursor.position() < self.layout.position_at(now).ok()? {
            cursor.raise(random_start(&self.layout, now, &mut self.rng).ok()?);
        }
        self.caught_up_to = now;
        Some(())
    }
}
