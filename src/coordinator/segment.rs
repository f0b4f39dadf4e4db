//! Counters in the store. An entry's number is the last one handed out, and its
//! note holds the step that it was created with.

use std::ops::Range;

use super::failure::{Failure, Kind, Result};
use super::store::{Entry, Key, Store};

/// Numbers that now belong to the caller alone. They all fit a bigint.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Segment {
    pub numbers: Range<u64>,
    pub step: u32,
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

pub fn remove(store: &mut impl Store, name: &str) -> Result<()> {
    let key = Key::Counter(name);
    // As above. A later format's entry is left alone.
    let (entry, _) = store.read(key)?.ok_or_else(Failure::missing)?;
    entry.field::<String>(key, 0)?;
    if store.remove(key)? { Ok(()) } else { Err(Failure::missing()) }
}

/// Takes `size(step, numbers left)` numbers. They all lie above those of `last`, which
/// is the last segment that this server took.
///
/// The store checks that before it adds. Otherwise retries would walk a counter that
/// was rolled back past our last segment, into numbers that other servers hold.
pub fn take(
    store: &mut impl Store,
    name: &str,
    last: Option<&Segment>,
    size: impl Fn(u32, u64) -> u64,
) -> Result<Segment> {
    let (key, last_end) = (Key::Counter(name), last.map_or(0, |last| last.numbers.end));
    let add = |store: &mut dyn Store, least: Entry, step| -> Result<Option<Segment>> {
        let left = (1 << 63) - next_after(least.number, last_end)?;
        let size = size(step, left);
        if size == 0 || size > left {
            return Ok(None);
        }
        let end = store.add(key, size.cast_signed(), &least)?.map(|sum| sum.cast_unsigned() + 1);
        Ok(end.map(|end| Segment { numbers: end - size..end, step }))
    };

    // If the entry is as expected, one round trip will do.
    if let Some(&Segment { step, .. }) = last
        && let least = Entry::new((last_end - 1).cast_signed(), format_args!("{step}"))
        && let Some(segment) = add(store, least, step)?
    {
        return Ok(segment);
    }
    // The add fails only if the counter was dropped or used up since the read.
    for _ in 0..2 {
        let (entry, _) = store.read(key)?.ok_or_else(Failure::missing)?;
        let step = entry.field::<std::num::NonZeroU32>(key, 0)?.get();
        if let Some(segment) = add(store, entry, step)? {
            return Ok(segment);
        }
    }
    Err(Failure::exhausted())
}

fn next_after(last: i64, last_end: u64) -> Result<u64> {
    let next = u64::try_from(i128::from(last) + 1).ok().filter(|next| *next >= last_end);
    let seen = i128::from(last_end) - 1;
    let detail = || format!("The store has gone back to {last}; this server has had up to {seen}.");
    next.ok_or_else(|| Kind::Inconsistent.because(detail()))
}
