//! A DBA's ways to move the mark.

use super::mark::OpenMark;
use super::{binding as latch, shared as shmem};
use crate::error::{Error, Result};
use crate::id::Id;
use crate::pg::transaction;

/// Makes every later ID exceed `id`, whatever its worker, by skipping its tick.
pub fn advance(id: Id) -> Result<()> {
    transaction::require_writable("snowflake_advance()")?;
    loop {
        let latch = latch::get_or_catch_up()?;
        let rules = latch.rules()?;
        let time = rules.layout.split(id)?.created_at;

        let mut mark = OpenMark::open()?;
        let now = shmem::observe_clock();
        if !rules.tolerates(now, time.plus(rules.layout.unit_millis())) {
            return Err(Error::AdvanceTooFar { id, time, now });
        }
        if latch.complete(&rules, None, &mark, now)? {
            rules.reserve(&mut mark, shmem::cursor(), now, rules.layout.boundary(time.plus(1)))?;
            return Ok(());
        }
    }
}

pub fn reset() -> Result<()> {
    transaction::require_writable("snowflake_reset()")?;
    OpenMark::open()?.clear()
}
