//! A DBA's ways to move the mark and the claim.

use super::{binding, identity, mark, shared};
use crate::error::{Error, Result, require_writable};
use crate::id::Id;

/// Makes every later ID exceed `id`, whatever its worker, by skipping its tick.
pub fn advance(id: Id) -> Result<()> {
    require_writable("snowflake_advance()")?;
    let binding = binding::get_or_catch_up()?;
    let rules = binding::rules(&binding)?;
    let time = rules.layout.split(id)?.created_at;
    let is_done = mark::with_open(|mark| {
        let now = shared::observe_clock();
        if !rules.tolerates(now, time.plus(rules.layout.unit_millis())) {
            return Err(Error::AdvanceTooFar(id, time, now));
        }
        let is_current = binding::complete(&binding, &rules, None, mark, now)?;
        if is_current {
            rules.reserve(mark, shared::cursor(), now, rules.layout.boundary(time.plus(1)))?;
        }
        Ok(is_current)
    })?;
    // Otherwise the server was bound meanwhile, which happens twice at most.
    if is_done { Ok(()) } else { advance(id) }
}

pub fn reset() -> Result<()> {
    require_writable("snowflake_reset()")?;
    mark::with_open(|mark| mark.clear())
}

pub fn take_over() -> Result<()> {
    require_writable("snowflake_take_over()")?;
    let binding = binding::get_or_catch_up()?;
    // A server that has made an ID has its claim.
    match binding.identity {
        Some(_) => Ok(()),
        None => identity::take_over(&binding::rules(&binding)?.layout),
    }
}
