//! The bgworker's side of counters: it answers requests, and fetches spare ranges.

use super::table::{Counter, PLACES, Place, TABLE, WINDOWS};
use crate::coordinator::buffer::{Buffer, Window};
use crate::coordinator::failure::{Kind, Result};
use crate::coordinator::segment::{self, Segment};
use crate::coordinator::store::Store;
use crate::server::bgworker::mailbox::{Name, Request};
use crate::server::clock;

/// The bgworker's answer to a backend.
pub fn serve(store: &mut impl Store, name: Name, request: Request) -> Result<u64> {
    match request {
        Request::Create { start, step } => segment::create(store, &name, start, step).map(|()| 0),
        Request::Next => match Place::find(&name).and_then(Place::take) {
            Some(number) => Ok(number),
            // The caller's number is taken before anyone else can see the range.
            // With a step of 1 it is thus always newer than the call.
            None => refill(store, name, |buffer, window| {
                buffer.take(window).expect("it was just filled")
            }),
        },
        Request::Reserve { count } => {
            // An int8range cannot hold the very last bigint.
            let size = |_: &Buffer, _, left| if count < left { count } else { 0 };
            fetch(store, name, size, |buffer, _, segment| {
                buffer.saw(&segment);
                segment.numbers.start
            })
        }
    }
}

/// Fetches one spare that is due, if any is, and says whether there was.
pub fn prefetch(store: &mut impl Store) -> Result<bool> {
    let is_due = |(counter, window): &(&Counter, &Window)| {
        counter.refusal.is_none() && counter.buffer.wants_spare(window)
    };
    let due = TABLE.share().iter().zip(WINDOWS.get().iter()).find(is_due).map(|(due, _)| due.name);
    due.map_or(Ok(false), |name| refill(store, name, |_, _| true))
}

fn refill<T>(
    store: &mut impl Store,
    name: Name,
    then: impl FnOnce(&mut Buffer, &Window) -> T,
) -> Result<T> {
    let now = clock::monotonic();
    let size = |buffer: &Buffer, step, left: u64| buffer.next_size(step, now).min(left);
    let outcome = fetch(store, name, size, |buffer, window, segment| {
        buffer.fill(segment, now);
        then(buffer, window)
    });
    if let Some(place) = Place::find(&name) {
        let refusal = outcome.as_ref().err().filter(|failure| !failure.is_outage());
        TABLE.exclusive()[place.0].refusal = refusal.map(|failure| failure.kind);
    }
    outcome
}

/// Takes a segment from the store, and runs `keep` on it under the table's lock.
fn fetch<T>(
    store: &mut impl Store,
    name: Name,
    size: impl FnOnce(&Buffer, u64, u64) -> u64,
    keep: impl FnOnce(&mut Buffer, &Window, Segment) -> T,
) -> Result<T> {
    let known = Place::find(&name);
    if known.is_none() && TABLE.share().is_full() {
        return Err(Kind::Full.because(format!("A server can use {PLACES} counters.")));
    }
    let before = known.map(|place| TABLE.share()[place.0].buffer.clone()).unwrap_or_default();
    let segment =
        segment::take(store, &name, before.floor, |step, left| size(&before, step, left))?;

    let mut table = TABLE.exclusive();
    let place = known.unwrap_or_else(|| {
        table.push(Counter { name, buffer: before, refusal: None });
        Place(table.len() - 1)
    });
    Ok(keep(&mut table[place.0].buffer, place.window(), segment))
}
