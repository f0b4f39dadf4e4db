//! A server's cached numbers of one counter: the range in use, which needs no
//! lock, and a spare one.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use super::segment::Segment;

const MAX_GROWN_SIZE: u64 = 1_000_000;
const GROW_UNDER: Duration = Duration::from_secs(15 * 60);
const SHRINK_AFTER: Duration = Duration::from_secs(30 * 60);

/// The range in use. `next` and `end` only rise.
#[derive(Default)]
#[repr(align(32))]
pub struct Window {
    next: AtomicU64,
    end: AtomicU64,
    /// The spare is due when `next` gets here.
    refill_at: AtomicU64,
}

impl Window {
    #[inline]
    pub fn take(&self) -> Option<u64> {
        let advance = |next| (next < self.end.load(SeqCst)).then_some(next + 1);
        self.next.fetch_update(SeqCst, SeqCst, advance).ok()
    }

    /// Whether whoever took `number` is the one to call for the spare.
    #[inline]
    pub fn calls_for_spare(&self, number: u64) -> bool {
        number + 1 == self.refill_at.load(SeqCst)
    }

    pub fn left(&self) -> Range<u64> {
        let next = self.next.load(SeqCst);
        next..self.end.load(SeqCst).max(next)
    }

    /// Replaces a used-up range and takes the new one's first number. `next`
    /// moves before `end`, so a taker that pairs the new end with the old next
    /// fails its compare-and-swap instead of taking a number from the gap.
    fn open(&self, numbers: Range<u64>) -> u64 {
        self.refill_at.store(numbers.start + (numbers.end - numbers.start).div_ceil(10), SeqCst);
        self.next.store(numbers.start + 1, SeqCst);
        self.end.store(numbers.end, SeqCst);
        numbers.start
    }
}

/// The rest of the counter's state. Its lock also guards opening the [`Window`].
#[derive(Clone, Default)]
pub struct Buffer {
    pub spare: Range<u64>,
    /// Where this server's last segment ended.
    pub floor: u64,
    /// The step that the counter was created with.
    pub step: u64,
    /// The size of the last range, and when it came, on the monotonic clock.
    pub size: u64,
    fetched_at: Duration,
    pub fetches: u64,
}

impl Buffer {
    /// A number from the window, or else from the spare.
    pub fn take(&mut self, window: &Window) -> Option<u64> {
        window.take().or_else(|| {
            let spare = std::mem::take(&mut self.spare);
            (!spare.is_empty()).then(|| window.open(spare))
        })
    }

    pub fn wants_spare(&self, window: &Window) -> bool {
        let is_due = window.next.load(SeqCst) >= window.refill_at.load(SeqCst);
        self.step > 1 && self.fetches > 0 && self.spare.is_empty() && is_due
    }

    /// Aims at one fetch every 15 to 30 minutes. A step of 1 never grows: a
    /// cached number could be handed out after another server's higher one.
    pub fn next_size(&self, step: u64, now: Duration) -> u64 {
        let size = match now.saturating_sub(self.fetched_at) {
            _ if step == 1 => 1,
            lasted if lasted < GROW_UNDER => self.size.saturating_mul(2),
            lasted if lasted >= SHRINK_AFTER => self.size / 2,
            _ => self.size,
        };
        size.min(MAX_GROWN_SIZE).max(step)
    }

    /// Notes a segment that went elsewhere.
    pub fn saw(&mut self, segment: &Segment) {
        self.floor = segment.numbers.end;
        self.step = segment.step;
    }

    /// Makes `segment` the spare.
    pub fn fill(&mut self, segment: Segment, now: Duration) {
        self.saw(&segment);
        self.size = segment.numbers.end - segment.numbers.start;
        self.fetched_at = now;
        self.fetches += 1;
        self.spare = segment.numbers;
    }
}
