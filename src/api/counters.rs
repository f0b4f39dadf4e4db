//! Segment counters.

use std::rc::Rc;

use pgrx::{Range, pg_extern};

use super::results::{Printable, Result, Rows};
use crate::bgworker::counters::handle::Handle;
use crate::bgworker::counters::table;
use crate::bgworker::mailbox::Name;
use crate::coordinator::failure::Kind;
use crate::error::{self, Error, at_least};
use crate::pg::{Bytes, Site, in_utf8};

#[pg_extern(sql = false)]
fn snowflake_counter_create(name: Bytes<'_>, start: i64, step: i32, site: Site<'_>) -> Result<()> {
    let start = at_least(0, "start", start)?;
    let step = at_least(1, "step", step.into())?;
    Ok(handle(name, site)?.create(start, step as u32)?)
}

#[pg_extern(sql = false)]
fn snowflake_counter_drop(name: Bytes<'_>, site: Site<'_>) -> Result<()> {
    Ok(handle(name, site)?.remove()?)
}

#[pg_extern(sql = false)]
fn snowflake_counter_nextval(name: Bytes<'_>, site: Site<'_>) -> Result<i64> {
    Ok(handle(name, site)?.next()?.cast_signed())
}

#[pg_extern(sql = false)]
fn snowflake_counter_reserve(name: Bytes<'_>, count: i64, site: Site<'_>) -> Result<Range<i64>> {
    let count = at_least(1, "count", count)?;
    let numbers = handle(name, site)?.reserve(count.cast_unsigned())?;
    Ok(Range::from(numbers.start.cast_signed()..numbers.end.cast_signed()))
}

type CounterRow = (Printable, i64, i64, Option<i64>, i64, i64, Option<&'static str>);

#[pg_extern(sql = false)]
fn snowflake_counters() -> Rows<CounterRow> {
    Rows::new(table::snapshot().into_iter().map(|(counter, in_use)| {
        let buffer = counter.buffer;
        let cached = (in_use.end - in_use.start) + (buffer.spare.end - buffer.spare.start);
        let problem = counter.refusal.map(|kind| match kind {
            Kind::Missing => "the store has no such counter",
            Kind::Exhausted => "too few numbers are left",
            Kind::Rejected => "the store refuses to add to it",
            _ => "the store's entry has gone back or is unreadable",
        });
        let (name, step) = (Printable(counter.name.to_string()), i64::from(buffer.step));
        let next = in_use.chain(buffer.spare).next().map(u64::cast_signed);
        let [size, cached, fetches] = [buffer.size, cached, buffer.fetches].map(u64::cast_signed);
        (name, step, size.max(step), next, cached, fetches, problem)
    }))
}

#[inline]
fn handle(name: Bytes, site: Site) -> error::Result<Rc<Handle>> {
    let Some(name @ [_, ..]) = name.at_most(Name::new().capacity()) else {
        return Err(Error::BadCounterName);
    };
    site.cached(name, || {
        // In UTF-8, so that databases with different encodings mean the same counter by a name.
        let text = in_utf8(name);
        let is_intact = !text.contains(char::REPLACEMENT_CHARACTER) || str::from_utf8(name).is_ok();
        Handle::new(Name::from(&text).ok().filter(|_| is_intact).ok_or(Error::BadCounterName)?)
            .map(Rc::new)
    })
}
