//! Which bits of an ID hold what.
//!
//! A *tick* is the time field: whole units since the epoch. A *position* is a
//! tick and a sequence number side by side, which is what the generator counts
//! in. For one worker, positions and IDs have the same order.

mod epoch;
mod presets;
mod text;

use std::fmt;

use super::time::UnixMillis;
use super::{Id, WorkerId};

/// Keys that a sequence has counted are taken to be below this.
pub const SERIAL_KEYS: i64 = 1 << 40;

/// The extension made no ID before 2026-12-01.
const FIRST_USE: UnixMillis = UnixMillis(1_796_083_200_000);

pub const MAX_TEXT_BYTES: usize = 256;

/// Why text is no layout, as one sentence.
#[derive(Debug, PartialEq, Eq)]
pub struct BadLayout(pub String);

impl BadLayout {
    pub fn too_long() -> Self {
        Self(format!("The text is longer than {MAX_TEXT_BYTES} bytes."))
    }
}

macro_rules! refuse {
    ($($reason:tt)*) => {
        return Err(BadLayout(format!($($reason)*)))
    };
}
use refuse;

/// A tick in the high bits and a sequence number in the low bits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position(pub(super) u64);

/// A run of bits. An absent field has none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Field {
    shift: u32,
    bits: u32,
}

impl Field {
    fn max(self) -> u64 {
        (1 << self.bits) - 1
    }

    fn get(self, id: Id) -> u64 {
        (id.0 >> self.shift) & self.max()
    }

    fn put(self, value: u64) -> u64 {
        (value & self.max()) << self.shift
    }

    fn check(self, what: &'static str, value: i64) -> Result<u64, OutOfRange> {
        let fitting = u64::try_from(value).ok().filter(|value| *value <= self.max());
        fitting.ok_or(OutOfRange { what, value, max: self.max() })
    }
}

/// A number that does not fit its place in a layout.
#[derive(Debug, PartialEq, Eq)]
pub struct OutOfRange {
    pub what: &'static str,
    pub value: i64,
    pub max: u64,
}

impl fmt::Display for OutOfRange {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "The {} is {}, but the layout allows 0 to {}.", self.what, self.value, self.max)
    }
}

/// A time that a layout cannot express.
#[derive(Debug, PartialEq, Eq)]
pub struct OutOfYears {
    pub time: UnixMillis,
    pub epoch: UnixMillis,
    pub end: UnixMillis,
}

impl fmt::Display for OutOfYears {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { time, epoch, end } = self;
        write!(f, "The layout runs from {epoch} to {end}, which excludes {time}.")
    }
}

/// An ID taken apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Parts {
    pub created_at: UnixMillis,
    pub worker: WorkerId,
    pub datacenter: u32,
    pub machine: u32,
    pub sequence: u32,
}

/// Made only by parsing, which ensures that the fields fit in 63 bits, that the
/// worker ID and the sequence each fit in 31, and that time does not overflow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    epoch: UnixMillis,
    unit_millis: i64,
    time: Field,
    datacenter: Field,
    machine: Field,
    sequence: Field,
}

impl Layout {
    pub fn unit_millis(&self) -> i64 {
        self.unit_millis
    }

    /// The first moment after the last tick.
    pub fn end(&self) -> UnixMillis {
        self.start_of(self.time.max() + 1)
    }

    pub fn max_worker(&self) -> WorkerId {
        WorkerId(self.worker_field().max() as u32)
    }

    pub fn has_datacenter(&self) -> bool {
        self.datacenter.bits > 0
    }

    pub fn has_machine(&self) -> bool {
        self.machine.bits > 0
    }

    pub fn worker(&self, number: i64) -> Result<WorkerId, OutOfRange> {
        Ok(WorkerId(self.worker_field().check("worker ID", number)? as u32))
    }

    pub fn worker_from_parts(&self, datacenter: i64, machine: i64) -> Result<WorkerId, OutOfRange> {
        let datacenter = self.datacenter.check("datacenter ID", datacenter)?;
        let machine = self.machine.check("machine ID", machine)?;
        Ok(WorkerId((datacenter << self.machine.bits | machine) as u32))
    }

    /// The datacenter and machine IDs.
    pub fn worker_parts(&self, worker: WorkerId) -> (u32, u32) {
        (worker.0 >> self.machine.bits, worker.0 & self.machine.max() as u32)
    }

    /// Fails for an ID wider than the layout.
    #[inline]
    pub fn split(&self, id: Id) -> Result<Parts, OutOfRange> {
        let max = self.top_id().0;
        if id.0 > max {
            return Err(OutOfRange { what: "ID", value: id.get(), max });
        }
        let datacenter = self.datacenter.get(id) as u32;
        let machine = self.machine.get(id) as u32;
        let worker = WorkerId(datacenter << self.machine.bits | machine);
        let (created_at, sequence) =
            (self.start_of(self.time.get(id)), self.sequence.get(id) as u32);
        Ok(Parts { created_at, worker, datacenter, machine, sequence })
    }

    /// The lowest number that is taken for an ID of this database. Lower ones are old serial keys,
    /// and have no time. In a layout with a late epoch they may be real IDs, and this is 0.
    #[inline]
    pub fn first_dated_id(&self) -> Id {
        let first = Id(SERIAL_KEYS.cast_unsigned());
        let is_before_use =
            first <= self.top_id() && self.start_of(self.time.get(first)) < FIRST_USE;
        if is_before_use { first } else { Id::LOWEST }
    }

    /// The inverse of [`Self::split`], from the start of a tick.
    pub fn make(&self, tick: Position, worker: WorkerId, sequence: i64) -> Result<Id, OutOfRange> {
        let sequence = self.sequence.check("sequence number", sequence)?;
        Ok(self.compose(Position(tick.0 | sequence), self.worker_bits(worker)))
    }

    /// The lowest ID of the tick that holds `time`.
    pub fn min_id(&self, time: UnixMillis) -> Id {
        self.id_in_tick(time, 0)
    }

    /// The highest ID of the tick that holds `time`.
    pub fn max_id(&self, time: UnixMillis) -> Id {
        self.id_in_tick(time, self.below_time())
    }

    /// The highest ID whose time is not after `time`, if any is.
    pub fn last_id_at(&self, time: UnixMillis) -> Option<Id> {
        (time >= self.epoch).then(|| self.max_id(time))
    }

    /// The lowest ID whose time is after `time`, if any is.
    pub fn first_id_after(&self, time: UnixMillis) -> Option<Id> {
        let next = self.last_id_at(time).map_or(0, |last| last.0 + 1);
        (next <= self.top_id().0).then_some(Id(next))
    }

    /// The first position of the tick that holds `time`.
    #[inline]
    pub fn position_at(&self, time: UnixMillis) -> Result<Position, OutOfYears> {
        match self.tick_at(time) {
            Some(tick) => Ok(Position(tick << self.sequence.bits)),
            None => Err(OutOfYears { time, epoch: self.epoch, end: self.end() }),
        }
    }

    /// The line between IDs whose time is before `time` and all others: the
    /// first position of the others. It never passes the layout's end.
    pub fn boundary(&self, time: UnixMillis) -> Position {
        let elapsed = time.since(self.epoch).max(0).cast_unsigned();
        let tick = elapsed.div_ceil(self.unit_millis.cast_unsigned());
        Position(tick.min(self.time.max() + 1) << self.sequence.bits)
    }

    /// The time of the IDs at `position`.
    pub fn time_of(&self, position: Position) -> UnixMillis {
        self.start_of(position.0 >> self.sequence.bits)
    }

    pub(super) fn starts_tick(&self, position: Position) -> bool {
        position.0 & self.sequence.max() == 0
    }

    /// The lowest ID of any worker in that tick. Past the layout's end, its top ID plus 1.
    pub(super) fn lowest_of_tick(&self, position: Position) -> u64 {
        (position.0 >> self.sequence.bits).min(self.time.max() + 1) << self.time.shift
    }

    /// Sequence numbers in a tick.
    pub(super) fn tick_size(&self) -> u64 {
        self.sequence.max() + 1
    }

    /// A mask of every field but time.
    pub(super) fn below_time(&self) -> u64 {
        (1 << self.time.shift) - 1
    }

    pub(super) fn worker_bits(&self, worker: WorkerId) -> u64 {
        let (datacenter, machine) = self.worker_parts(worker);
        self.datacenter.put(datacenter.into()) | self.machine.put(machine.into())
    }

    pub(super) fn compose(&self, position: Position, worker_bits: u64) -> Id {
        let tick = position.0 >> self.sequence.bits;
        Id(tick << self.time.shift | worker_bits | self.sequence.put(position.0))
    }

    fn worker_field(&self) -> Field {
        Field { shift: 0, bits: self.datacenter.bits + self.machine.bits }
    }

    pub fn top_id(&self) -> Id {
        Id((1 << (self.time.shift + self.time.bits)) - 1)
    }

    fn start_of(&self, tick: u64) -> UnixMillis {
        self.epoch.plus(tick.cast_signed().saturating_mul(self.unit_millis))
    }

    fn tick_at(&self, time: UnixMillis) -> Option<u64> {
        let elapsed = u64::try_from(time.since(self.epoch)).ok()?;
        Some(elapsed / self.unit_millis.cast_unsigned()).filter(|tick| *tick <= self.time.max())
    }

    /// Outside the layout's years, the nearest ID that there is.
    #[inline]
    fn id_in_tick(&self, time: UnixMillis, low_bits: u64) -> Id {
        match self.tick_at(time) {
            Some(tick) => Id(self.time.put(tick) | low_bits),
            None if time < self.epoch => Id(0),
            None => self.top_id(),
        }
    }
}
