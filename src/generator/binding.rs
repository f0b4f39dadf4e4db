//! What the first ID fixes for all connections: the layout, the strategy and the worker ID.
//!
//! Without preloading, a reload changes these settings, and at a different moment in each
//! connection. But the cursor counts in one layout, and IDs increase under one worker ID.
//! So the first connection to use the cursor *latches* its view of them in shared memory,
//! where it stays until the next start. Until then, a reload can correct them.

use super::identity::Identity;
use super::mark::OpenMark;
use super::{identity, shared as shmem};
use crate::error::Result;
use crate::id::layout::Layout;
use crate::id::mark::{Fingerprint, Mark, MarkStore, Rules};
use crate::id::time::UnixMillis;
use crate::pg::clock;
use crate::settings;
use crate::settings::lines;

/// `snowflake_advance` moves the cursor and needs no worker ID, so it latches the layout alone.
#[derive(Clone, Copy, Default)]
pub struct Latch {
    pub layout: Option<(Layout, Fingerprint)>,
    pub identity: Option<Identity>,
}

pub fn get() -> Result<Latch> {
    Ok(shmem::attach()?.state.read(|state| state.latch))
}

/// As [`get`], for a caller that may go on to latch the settings.
pub fn get_or_catch_up() -> Result<Latch> {
    let latch = get()?;
    if latch.identity.is_none() {
        settings::late::await_reload();
    }
    Ok(latch)
}

/// With the latched layout, or else the one in the settings.
pub fn rules() -> Result<Rules> {
    get()?.rules()
}

impl Latch {
    pub fn rules(&self) -> Result<Rules> {
        Ok(settings::rules(self.layout.map_or_else(settings::layout, Ok)?))
    }

    /// With the worker ID to use now.
    pub fn identity(&self, layout: &Layout) -> Result<Identity> {
        self.identity.map_or_else(|| identity::from_settings(layout), |fixed| fixed.renewed(layout))
    }

    /// The least time of the next ID. The last cursor may have run `max_lead` ahead of
    /// the clock, and starting above that keeps the order between databases, which no one
    /// mark does. The clock is read only now, since at start-up it may not be set yet.
    pub fn seed(&self, rules: &Rules, now: UnixMillis) -> UnixMillis {
        if self.layout.is_some() {
            return now;
        }
        let age = clock::monotonic() - shmem::shared().made_at;
        now.plus((rules.max_lead_millis - age.as_millis() as i64).max(0))
    }

    /// Comes before any write of the mark. Latches what `self` lacks, unless the call is bound
    /// to fail. Returns false if another connection was quicker, and the caller must begin again.
    pub fn complete(
        &self,
        rules: &Rules,
        identity: Option<Identity>,
        mark: &OpenMark,
        now: UnixMillis,
    ) -> Result<bool> {
        if self.layout.is_some() && (self.identity.is_some() || identity.is_none()) {
            return require_no_typo(mark).map(|()| true);
        }
        check(rules, mark, now)?;
        let start = rules.layout.position_at(self.seed(rules, now));
        Ok(shmem::with_state(|state| {
            let shape = |latch: &Latch| (latch.layout.is_some(), latch.identity.is_some());
            if shape(&state.latch) != shape(self) {
                return false;
            }
            state.latch = Latch { layout: Some((rules.layout, rules.fingerprint)), identity };
            start.into_iter().for_each(|start| shmem::cursor().raise(start));
            true
        }))
    }
}

/// Whether the mark allows an ID now. Changes nothing.
pub fn check(rules: &Rules, mark: &OpenMark, now: UnixMillis) -> Result<()> {
    require_no_typo(mark)?;
    let stored = mark.read();
    rules.floor(stored, mark.is_ours(stored), shmem::cursor().position(), now)?;
    Ok(())
}

/// A database's first mark fixes its layout for good, and a setting with an unknown name
/// may have been meant to change that layout.
fn require_no_typo(mark: &OpenMark) -> Result<()> {
    if mark.written().is_none() && mark.read() == Mark::default() {
        lines::Lines::read().require_known_names()?;
    }
    Ok(())
}
