//! The bgworker's side of counters: it answers requests, and fetches spare ranges.

use super::table::{self, Place};
use crate::bgworker::mailbox::{Name, Request};
use crate::coordinator::buffer::{Buffer, Window};
use crate::coordinator::failure::Result;
use crate::coordinator::segment::{self, Segment};
use crate::coordinator::store::Store;
use crate::pg::clock;

type Numbers = std::ops::Range<u64>;

/// The answer to a request that yields no number.
const DONE: Numbers = 0..1;

/// Serves `count` backends that have made the same request. Returns one answer each
/// for the first few of them.
pub fn serve(store: &mut impl Store, name: Name, request: Request, count: u64) -> Result<Numbers> {
    match request {
        Request::Create { start, step } => {
            segment::create(store, &name, start, step).map(|()| DONE)
        }
        Request::Drop => {
            // Also if the store lacks it, since another server may have dropped it.
            Place::find(&name).into_iter().for_each(Place::give_up);
            segment::remove(store, &name).map(|()| DONE)
        }
        Request::Next => match Place::find(&name).and_then(Place::take) {
            Some(number) => Ok(number..number + 1),
            None => refill(store, name, count),
        },
        Request::Reserve { count } => {
            // An int8range cannot hold the very last bigint.
            let size = |_: &Buffer, _, left| if count < left { count } else { 0 };
            fetch(store, name, size, |buffer, _, segment| {
                buffer.saw(&segment);
                segment.numbers.start..segment.numbers.start + 1
            })
        }
    }
}

/// Fetches one spare that is due, if any is, and says whether there was.
pub fn prefetch(store: &mut impl Store) -> Result<bool> {
    table::due_for_spare().map_or(Ok(false), |name| refill(store, name, 0).map(|_| true))
}

/// Fetches a range, and returns numbers from it for some of the `waiting` backends.
///
/// With a step of 1 it fetches one number for each of them, and caches none. They all
/// asked before the fetch, so each number is above all that any server gave out earlier.
fn refill(store: &mut impl Store, name: Name, waiting: u64) -> Result<Numbers> {
    let now = clock::monotonic();
    let size = |buffer: &Buffer, step, left: u64| {
        left.min(if step == 1 { waiting.max(1) } else { buffer.next_size(step, now) })
    };
    let outcome = fetch(store, name, size, |buffer, window, segment| {
        if segment.step == 1 {
            return buffer.pass_on(segment);
        }
        buffer.fill(segment, now);
        let first = (waiting > 0).then(|| buffer.take(window)).flatten();
        first.map_or(0..0, |number| number..number + 1)
    });
    if let Some(place) = Place::find(&name) {
        let refusal = outcome.as_ref().err().filter(|failure| !failure.is_outage());
        place.with(|counter, _| counter.refusal = refusal.map(|failure| failure.kind));
    }
    outcome
}

/// Takes a segment from the store, and runs `keep` on it under the table's lock.
fn fetch<T>(
    store: &mut impl Store,
    name: Name,
    size: impl Fn(&Buffer, u32, u64) -> u64,
    keep: impl FnOnce(&mut Buffer, &Window, Segment) -> T,
) -> Result<T> {
    let known = Place::find(&name);
    let before = known.and_then(|place| place.with(|counter, _| counter.buffer.clone()));
    let before = before.unwrap_or_default();
    let size = |step, left| size(&before, step, left);
    let segment = segment::take(store, &name, before.last().as_ref(), size)?;

    let place = known.unwrap_or_else(|| Place::admit(name));
    let kept = place.with(|counter, window| keep(&mut counter.buffer, window, segment));
    Ok(kept.expect("only this process takes a place away"))
}
