//! Gets the server's own values into the settings when the library is loaded.
//!
//! Until then each setting is a *placeholder*, which any role may set, by SET, PGOPTIONS
//! or ALTER ROLE. Defining the setting rejects such a value, but the server's own value,
//! which it replaced, is lost, and the default takes its place. During a parallel
//! operation every value is rejected. A default layout or identity could repeat IDs, so
//! this applies the server's values again.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::lines::{self, Lines};
use super::{IS_DEFINED, IS_IN_DOUBT, PREFIX, Text, define};
use crate::pg::xact::guc::{Line, Placeholder};
use crate::pg::{Event, guc, process, wait};

/// How long a reload may take to get from `pg_reload_conf()` to this backend.
const RELOAD_DELAY: Duration = Duration::from_millis(500);

const RELOAD: Event = Event(c"SnowflakeReload");

/// Returns false, and defines nothing, if another copy of the library has defined the settings.
pub fn all() -> bool {
    let Some(placeholders) = guc::placeholders(PREFIX) else { return false };
    IS_DEFINED.store(true, Relaxed);
    if process::is_preloaded() {
        lines::note_names_at_start(placeholders.iter().map(|placeholder| &*placeholder.name));
        define::all();
    } else {
        replace(&placeholders);
    }
    true
}

/// Defines the settings in place of `placeholders`. It gives no warning of a mistake, since
/// `snowflake_status` reports those.
fn replace(placeholders: &[Placeholder]) {
    guc::applying_configuration(|| {
        define::all();
        let lines = once_cell::unsync::Lazy::new(Lines::read);
        let of_server = placeholders.iter().filter(|p| define::belongs_to_server(&p.name));
        for Placeholder { name, own_value } in of_server {
            if own_value.is_none() && !lines.is_complete {
                IS_IN_DOUBT.store(true, Relaxed);
            } else if let Some(line) = own_value.as_ref().or_else(|| lines.get(name)) {
                line.apply(name, true);
            }
        }
    });
}

/// `pg_reload_conf()` returns before the reload has arrived, so the very next statement
/// would fail on the old settings or, worse, bind the server to them. If the files have other
/// values, this waits a moment for that reload, and then applies our part of it.
pub fn await_reload() {
    let lines = Lines::read();
    let is_stale = |it: &&Text| lines.value_of(it) != it.get().unwrap_or_default();
    let reloadable = define::TEXTS.iter().filter(|definition| definition.is_reloadable());
    let stale: Vec<_> = reloadable.map(|definition| definition.setting).filter(is_stale).collect();
    if stale.is_empty() || !lines.is_complete {
        return;
    }
    let deadline = Instant::now() + RELOAD_DELAY;
    while !wait::is_reload_pending() {
        let Some(left) = deadline.checked_duration_since(Instant::now()) else { return };
        wait::nap(left, RELOAD);
    }
    guc::applying_configuration(|| {
        for setting in stale {
            let (name, default) = (setting.to_string(), Line::in_file(setting.default.into()));
            lines.get(&name).unwrap_or(&default).apply(&name, true);
        }
    });
}
