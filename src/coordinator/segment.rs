//! Counters in the store. An entry's number is the last one handed out, and its
//! note holds the step that it was created with.

use std::ops::Range;

use super::failure::{Failure, Kind, Result};
use super::store::{Entry, Key, Store};

/// Numbers that now belong to the caller alone. They all fit a bigint.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Segment {
    pub numbers: Range<u64>,
    pub step: u64,
}

/// `start` is not negative.
pub fn create(store: &mut impl Store, name: &str, start: i64, step: u32) -> Result<()> {
    let key = Key::Counter(name);
    let entry = Entry::new(start - 1, format_args!("{step}"));
    // The read replaces a dead connection, which the write cannot safely do.
    if store.read(key)?.is_none() && store.compare_and_set(key, None, &entry)? {
        return Ok(());
    }
    Err(Kind::Exists.because("The store has a counter of that name."))
}

/// Takes `size(step, numbers left)` numbers, none of them below `floor`, which
/// is where this server's last segment ended.
pub fn take(
    store: &mut impl Store,
    name: &str,
    floor: u64,
    size: impl FnOnce(u64, u64) -> u64,
) -> Result<Segment> {
    let key = Key::Counter(name);
    let (entry, _) = store.read(key)?.ok_or_else(Failure::missing)?;
    let step = entry.field::<std::num::NonZeroU32>(key, 0)?.get().into();

    // Checked before adding too. Otherwise retries would walk a counter that
    // was rolled back past our floor, into numbers that other servers hold.
    let next = next_after(entry.number, floor)?;
    let left = (1 << 63) - next;
    let size = size(step, left);
    if size == 0 || size > left {
        return Err(Failure::exhausted());
    }
    let amount = size.cast_signed();
    let first = next_after(store.add(key, amount)?.saturating_sub(amount), floor)?;
    Ok(Segment { numbers: first..first + size, step })
}

fn next_after(last: i64, floor: u64) -> Result<u64> {
    let next = u64::try_from(i128::from(last) + 1).ok().filter(|next| *next >= floor);
    next.ok_or_else(|| {
        let seen = i128::from(floor) - 1;
        Kind::Inconsistent.because(format!(
            "The store has gone back to {last}; this server has had up to {seen}."
        ))
    })
}
