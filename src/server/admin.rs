//! A DBA's ways to move the mark.

use super::error::{Error, Result};
use super::mark::LockedMark;
use super::{settings, shmem, transaction};
use crate::id::Id;

/// Makes every later ID exceed `id`, whatever its worker, by skipping its tick.
pub fn advance(id: Id) -> Result<()> {
    transaction::require_writable("snowflake_advance()")?;
    let rules = settings::rules()?;
    let time = rules.layout.split(id)?.created_at;

    let mut mark = LockedMark::lock()?;
    let now = shmem::observe_clock();
    if !rules.tolerates(now, time.plus(rules.layout.unit_millis())) {
        return Err(Error::AdvanceTooFar { id, time, now });
    }
    rules.reserve(&mut mark, shmem::cursor(), now, rules.layout.boundary(time.plus(1)))?;
    Ok(())
}

pub fn reset() -> Result<()> {
    transaction::require_writable("snowflake_reset()")?;
    settings::require_preloaded()?;
    LockedMark::lock()?.clear()
}
