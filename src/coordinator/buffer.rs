//! The numbers of one counter that a server has cached.
//!
//! A server caches two ranges. Callers take numbers from the first, the [`Window`],
//! without a lock. The second is the *spare*, which is fetched while the window
//! still has numbers, so that no caller has to wait for the store. When the window
//! is used up, a caller locks the [`Buffer`] and makes the spare the new window.

use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use super::segment::Segment;
use crate::id::Word;

const MAX_GROWN_SIZE: u64 = 1_000_000;
const GROW_UNDER: Duration = Duration::from_secs(15 * 60);
const SHRINK_AFTER: Duration = Duration::from_secs(30 * 60);

/// The range in use. `next` and `end` only rise, until the window goes to another
/// counter and its [`Tenant`] changes.
#[derive(Default)]
#[repr(align(32))]
pub struct Window<W = AtomicU64> {
    next: W,
    end: W,
    /// The spare is due when `next` gets here.
    refill_at: W,
    tenant: W,
}

/// Tells the counters apart that have had one [`Window`] in turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tenant(u64);

impl<W: Word> Window<W> {
    /// The window may change hands at any moment. The check after the take keeps another
    /// counter's number from the caller. The check before only avoids wasting one.
    #[inline]
    pub fn take_for(&self, tenant: Tenant) -> Option<u64> {
        if self.tenant() != tenant {
            return None;
        }
        self.take().filter(|_| self.tenant() == tenant)
    }

    fn take(&self) -> Option<u64> {
        let advance = |next| (next < self.end.load()).then_some(next + 1);
        self.next.fetch_update(advance)
    }

    pub fn tenant(&self) -> Tenant {
        Tenant(self.tenant.load())
    }

    /// Empties the window for another counter. Needs the [`Buffer`]'s lock.
    pub fn vacate(&self) {
        self.tenant.fetch_increment();
        self.end.store(0);
        self.next.store(0);
        self.refill_at.store(0);
    }

    /// Whether whoever took `number` is the one to call for the spare.
    pub fn calls_for_spare(&self, number: u64) -> bool {
        number + 1 == self.refill_at.load()
    }

    pub fn left(&self) -> Range<u64> {
        let next = self.next.load();
        next..self.end.load().max(next)
    }

    /// Replaces a used-up range, and takes the new one's first number.
    ///
    /// The numbers between the two ranges belong to other servers. A taker that
    /// has read the old `next` may then read the new `end`, and think that its
    /// number is in range. So `next` moves first: that taker's compare-and-swap
    /// then fails, and it reads `next` again.
    fn open(&self, numbers: Range<u64>) -> u64 {
        self.refill_at.store(numbers.start + (numbers.end - numbers.start).div_ceil(10));
        self.next.store(numbers.start + 1);
        self.end.store(numbers.end);
        numbers.start
    }
}

/// The rest of the counter's state. Its lock also guards opening the [`Window`].
#[derive(Clone, Default)]
pub struct Buffer {
    pub spare: Range<u64>,
    /// Where this server's last segment ended.
    last_end: u64,
    /// The step that the counter was created with.
    pub step: u32,
    /// The size of the last range, and the second of the monotonic clock when it came.
    pub size: u64,
    fetched_at: u32,
    pub fetches: u64,
}

impl Buffer {
    /// A number from the window, or else from the spare.
    pub fn take<W: Word>(&mut self, window: &Window<W>) -> Option<u64> {
        window.take().or_else(|| {
            let spare = std::mem::take(&mut self.spare);
            (!spare.is_empty()).then(|| window.open(spare))
        })
    }

    pub fn wants_spare<W: Word>(&self, window: &Window<W>) -> bool {
        let is_due = window.next.load() >= window.refill_at.load();
        self.step > 1 && self.fetches > 0 && self.spare.is_empty() && is_due
    }

    /// Aims at one fetch every 15 to 30 minutes.
    pub fn next_size(&self, step: u32, now: Duration) -> u64 {
        let size = match now.saturating_sub(Duration::from_secs(self.fetched_at.into())) {
            lasted if lasted < GROW_UNDER => self.size.saturating_mul(2),
            lasted if lasted >= SHRINK_AFTER => self.size / 2,
            _ => self.size,
        };
        size.min(MAX_GROWN_SIZE).max(step.into())
    }

    /// The end and the step of the last segment. `None` before the first.
    pub fn last(&self) -> Option<Segment> {
        (self.step > 0)
            .then_some(Segment { numbers: self.last_end..self.last_end, step: self.step })
    }

    /// Notes a segment that went elsewhere.
    pub fn saw(&mut self, segment: &Segment) {
        self.last_end = segment.numbers.end;
        self.step = segment.step;
    }

    /// Counts a fetch whose numbers go straight to their callers.
    pub fn pass_on(&mut self, segment: Segment) -> Range<u64> {
        self.saw(&segment);
        self.fetches += 1;
        segment.numbers
    }

    /// Makes `segment` the spare.
    pub fn fill(&mut self, segment: Segment, now: Duration) {
        self.saw(&segment);
        self.size = segment.numbers.end - segment.numbers.start;
        self.fetched_at = now.as_secs() as u32;
        self.fetches += 1;
        self.spare = segment.numbers;
    }
}
