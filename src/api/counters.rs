//! Segment counters. The first argument of each function is the counter's name.

use std::ffi::CStr;

use pgrx::IntoDatum;
use pgrx::pg_sys::{self, Datum};

use super::call::Call;
use super::value::row;
use crate::coordinator::failure::Kind;
use crate::server::coordination::counter_table;
use crate::server::coordination::counters::{Handle, Name};
use crate::server::error::{Error, Result};

export!(
    snowflake_counter_create,
    snowflake_counter_nextval,
    snowflake_counter_reserve,
    snowflake_counters,
);

fn snowflake_counter_create(mut call: Call) -> Result<()> {
    let start = at_least(0, "start", call.bigint(1))?;
    let step = at_least(1, "step", call.integer(2).into())?;
    handle(&mut call)?.create(start, step as u32)
}

fn snowflake_counter_nextval(mut call: Call) -> Result<i64> {
    handle(&mut call)?.next().map(u64::cast_signed)
}

fn snowflake_counter_reserve(mut call: Call) -> Result<Option<Datum>> {
    let count = at_least(1, "count", call.bigint(1))?;
    let numbers = handle(&mut call)?.reserve(count.cast_unsigned())?;
    Ok(pgrx::Range::from(numbers.start.cast_signed()..numbers.end.cast_signed()).into_datum())
}

fn snowflake_counters(mut call: Call) -> Result<Option<Datum>> {
    let next = call.next_of(|call| {
        let row_type = call.row_type();
        Ok(counter_table::snapshot().into_iter().map(move |counter| (row_type, counter)))
    })?;
    Ok(next.map(|(row_type, (counter, in_use))| {
        let buffer = counter.buffer;
        let cached = (in_use.end - in_use.start) + (buffer.spare.end - buffer.spare.start);
        let problem = counter.refusal.map(|kind| match kind {
            Kind::Missing => "the store has no such counter",
            Kind::Exhausted => "too few numbers are left",
            _ => "the store's entry has gone back or is unreadable",
        });
        row!(
            row_type,
            [
                counter.name.to_string(),
                buffer.step.cast_signed(),
                buffer.size.max(buffer.step).cast_signed(),
                in_use.chain(buffer.spare).next().map(u64::cast_signed),
                cached.cast_signed(),
                buffer.fetches.cast_signed(),
                problem.map(String::from),
            ]
        )
    }))
}

fn at_least(min: i64, what: &'static str, value: i64) -> Result<i64> {
    if value >= min { Ok(value) } else { Err(Error::TooSmall { what, value, min }) }
}

#[inline]
fn handle<'a>(call: &'a mut Call) -> Result<&'a Handle> {
    let Some(name @ [_, ..]) = call.bytes(0, Name::new().capacity()) else {
        return Err(Error::BadCounterName);
    };
    call.cached(name, |_| Handle::new(in_utf8(name).ok_or(Error::BadCounterName)?))
}

/// So that databases with different encodings mean the same counter by a name.
fn in_utf8(name: &[u8]) -> Option<Name> {
    let terminated = [name, &[0]].concat();
    // SAFETY: the result is a C string: the input itself, or a converted copy.
    let converted = unsafe {
        let utf8 = pg_sys::pg_enc::PG_UTF8 as _;
        CStr::from_ptr(pg_sys::pg_server_to_any(terminated.as_ptr().cast(), name.len() as _, utf8))
    };
    Name::from(converted.to_str().ok()?).ok()
}
