//! What the first ID fixes for all connections: the layout, the strategy and the worker ID.
//!
//! Without preloading, a reload changes these settings, and at a different moment in each
//! connection. But the cursor counts in one layout, and IDs increase under one worker ID.
//! So the first connection to use the cursor *binds* the server to its view of them, until
//! the next start. Before that, a reload can correct them.

use super::mark::{self, OpenMark};
use super::shared::{self, Binding, Identity};
use crate::error::Result;
use crate::id::{Layout, Mark, MarkStore, Rules, UnixMillis};
use crate::pg::clock;
use crate::settings;
use crate::settings::lines::Lines;

pub fn get() -> Result<Binding> {
    Ok(shared::attach()?.state.read(|state| state.binding))
}

/// As [`get`], for a caller that may go on to bind the server.
pub fn get_or_catch_up() -> Result<Binding> {
    let binding = get()?;
    if binding.identity.is_none() {
        settings::load::await_reload();
    }
    Ok(binding)
}

/// With the bound layout, or else the one in the settings.
pub fn rules(binding: &Binding) -> Result<Rules> {
    Ok(settings::rules(binding.layout.map_or_else(settings::layout, Ok)?))
}

/// The server's layout, unless this database's IDs were made with another.
pub fn database_layout() -> Result<Layout> {
    let rules = rules(&get()?)?;
    mark::peek()?.check_layout(rules.fingerprint)?;
    Ok(rules.layout)
}

/// The least time of the next ID. The last cursor may have run `max_lead` ahead of
/// the clock, and starting above that keeps the order between databases, which no one
/// mark does. The clock is read only now, since at start-up it may not be set yet.
pub fn seed(binding: &Binding, rules: &Rules, now: UnixMillis) -> UnixMillis {
    if binding.layout.is_some() {
        return now;
    }
    let age = clock::monotonic() - shared::get().made_at;
    now.plus((rules.max_lead_millis - age.as_millis() as i64).max(0))
}

/// Comes before any write of the mark. Binds what `seen` lacks, unless the call is sure to
/// fail. Returns false if another connection was quicker, and the caller must begin again.
pub(super) fn complete(
    seen: &Binding,
    rules: &Rules,
    identity: Option<Identity>,
    mark: &OpenMark,
    now: UnixMillis,
) -> Result<bool> {
    if seen.layout.is_some() && (seen.identity.is_some() || identity.is_none()) {
        return require_no_typo(mark).map(|()| true);
    }
    check(rules, mark, now)?;
    let start = rules.layout.position_at(seed(seen, rules, now));
    Ok(shared::with_state(|state| {
        let shape = |binding: &Binding| (binding.layout.is_some(), binding.identity.is_some());
        if shape(&state.binding) != shape(seen) {
            return false;
        }
        state.binding = Binding { layout: Some((rules.layout, rules.fingerprint)), identity };
        start.into_iter().for_each(|start| shared::cursor().raise(start));
        true
    }))
}

/// Whether the mark allows an ID now. Changes nothing.
pub(super) fn check(rules: &Rules, mark: &OpenMark, now: UnixMillis) -> Result<()> {
    require_no_typo(mark)?;
    let stored = mark.read();
    rules.least_position(stored, mark.is_ours(stored), shared::cursor().position(), now)?;
    Ok(())
}

/// A database's first mark fixes its layout for good, and a setting with an unknown name
/// may have been meant to change that layout.
fn require_no_typo(mark: &OpenMark) -> Result<()> {
    if mark.written().is_none() && mark.read() == Mark::default() {
        Lines::read().require_known_names()?;
    }
    Ok(())
}
