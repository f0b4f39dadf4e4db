//! The counters in use on this server.
//!
//! Only the bgworker adds a counter, and only one that the store has confirmed, so
//! mistyped names use up no places. When the table is full, the counter that has been
//! idle longest gives up its place, and its cached numbers become a gap.

use std::ops::Range;

use crate::bgworker::link;
use crate::bgworker::mailbox::Name;
use crate::coordinator::buffer::{Buffer, Tenant, Window};
use crate::coordinator::failure::Kind;
use crate::pg::{LwLock, Reserved, shareable};

const PLACES: usize = 1024;

static TABLE: Reserved<LwLock<Table>> = Reserved::locked(c"snowflake_id counters");
static WINDOWS: Reserved<[Window; PLACES]> =
    Reserved::new(c"snowflake_id windows", |_| std::array::from_fn(|_| Window::default()));

// SAFETY: they hold only numbers, and text in arrays.
shareable!(unsafe Table, Window);

#[derive(Default)]
struct Table {
    /// A place whose counter was dropped has no name.
    counters: arrayvec::ArrayVec<Counter, PLACES>,
    /// Counts the times that a counter was seen to be in use.
    uses: u32,
}

#[derive(Clone, Default)]
pub struct Counter {
    pub name: Name,
    pub buffer: Buffer,
    /// Why the store last refused a range. The spare is then fetched only on demand.
    pub refusal: Option<Kind>,
    /// [`Table::uses`] when it was last seen in use, and the low bits of its next number then.
    last_use: u32,
    seen_at: u32,
}

/// Where a counter is, or was, in the table. A backend may keep it.
#[derive(Clone, Copy)]
pub struct Place {
    index: usize,
    tenant: Tenant,
}

impl Place {
    pub(super) fn find(name: &Name) -> Option<Self> {
        TABLE.read(|table| table.counters.iter().position(|it| it.name == *name).map(Self::at))
    }

    /// A place for a counter that has none.
    pub(super) fn admit(name: Name) -> Self {
        TABLE.write(|table| {
            let index = table.free_place();
            WINDOWS[index].vacate();
            table.counters[index] = Counter { name, ..Counter::default() };
            Self::at(index)
        })
    }

    /// Needs the table's lock.
    fn at(index: usize) -> Self {
        Self { index, tenant: WINDOWS[index].tenant() }
    }

    /// A number from the range in use, without a lock. Whoever takes the one that makes
    /// the spare due wakes the bgworker.
    pub(super) fn take_quickly(self) -> Option<u64> {
        WINDOWS[self.index].take_for(self.tenant).inspect(|number| self.took(*number))
    }

    /// A cached number, switching to the spare if need be.
    pub(super) fn take(self) -> Option<u64> {
        let number = self.with(|counter, window| counter.buffer.take(window)).flatten();
        number.inspect(|number| self.took(*number))
    }

    #[inline]
    fn took(self, number: u64) {
        if WINDOWS[self.index].calls_for_spare(number) {
            link::wake_bgworker();
        }
    }

    /// Runs `work` under the table's lock, unless the counter has lost its place.
    pub(super) fn with<T>(self, work: impl FnOnce(&mut Counter, &Window) -> T) -> Option<T> {
        let window = &WINDOWS[self.index];
        TABLE.write(|table| {
            if window.tenant() != self.tenant {
                return None;
            }
            let result = work(&mut table.counters[self.index], window);
            table.note_use(self.index);
            Some(result)
        })
    }

    pub(super) fn give_up(self) {
        self.with(|counter, window| {
            window.vacate();
            *counter = Counter::default();
        });
    }
}

impl Table {
    fn note_use(&mut self, index: usize) {
        self.uses = self.uses.wrapping_add(1);
        let counter = &mut self.counters[index];
        (counter.last_use, counter.seen_at) = (self.uses, WINDOWS[index].left().start as u32);
    }

    fn free_place(&mut self) -> usize {
        if let Some(index) = self.counters.iter().position(|counter| counter.name.is_empty()) {
            return index;
        }
        if self.counters.try_push(Counter::default()).is_ok() {
            return self.counters.len() - 1;
        }
        // A take from a window leaves no other trace.
        for (index, window) in WINDOWS.iter().enumerate() {
            if window.left().start as u32 != self.counters[index].seen_at {
                self.note_use(index);
            }
        }
        let idleness = |index: &usize| self.uses.wrapping_sub(self.counters[*index].last_use);
        (0..PLACES).max_by_key(idleness).expect("there are places")
    }
}

pub fn request_memory() {
    TABLE.request();
    WINDOWS.request();
}

/// A counter whose spare should be fetched now.
pub(super) fn due_for_spare() -> Option<Name> {
    let is_due = |it: &(&Counter, &Window)| it.0.refusal.is_none() && it.0.buffer.wants_spare(it.1);
    TABLE.read(|table| Some(table.counters.iter().zip(WINDOWS.iter()).find(is_due)?.0.name))
}

/// Every counter in use, with what is left of its range in use.
pub fn snapshot() -> Vec<(Counter, Range<u64>)> {
    if link::require_configured().is_err() {
        return Vec::new();
    }
    TABLE.read(|table| {
        let places = table.counters.iter().cloned().zip(WINDOWS.iter().map(Window::left));
        places.filter(|(counter, _)| !counter.name.is_empty()).collect()
    })
}
