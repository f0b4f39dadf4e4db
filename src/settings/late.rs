//! Gets the server's own values into the settings when a backend loads the library.
//!
//! Until then each setting is a *placeholder*, which any role may set, by SET, PGOPTIONS
//! or ALTER ROLE. Defining the setting rejects such a value, but the server's own value,
//! which it replaced, is lost, and the default takes its place. During a parallel
//! operation every value is rejected. A default layout or identity could repeat IDs, so
//! this applies the server's values again.

use std::ffi::CStr;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use pgrx::pg_sys::{self, GucSource};

use super::lines::{Line, Lines};
use super::{PREFIX, define};
use crate::error::{Error, Result};
use crate::pg::wait;
use crate::pg::wait::Event;

/// How long a reload may take to get from `pg_reload_conf()` to this backend.
const RELOAD_DELAY: Duration = Duration::from_millis(500);

static IS_APPLYING: AtomicBool = AtomicBool::new(false);
static IS_IN_DOUBT: AtomicBool = AtomicBool::new(false);

pub(super) struct Placeholder {
    /// In lower case.
    pub name: String,
    /// `None` if a role's value has replaced it.
    own_value: Option<Line>,
}

/// Ours that have a value. `None` if one of our names is a real setting already.
pub(super) fn placeholders() -> Option<Vec<Placeholder>> {
    let mut found = Vec::new();
    for setting in all_settings() {
        // SAFETY: each is a live setting, whose name is a C string and whose value is one or NULL.
        unsafe {
            let setting = &**setting;
            let name = CStr::from_ptr(setting.name).to_bytes();
            if !name
                .get(..PREFIX.len())
                .is_some_and(|start| start.eq_ignore_ascii_case(PREFIX.as_bytes()))
            {
                continue;
            }
            if setting.flags & pg_sys::GUC_CUSTOM_PLACEHOLDER as i32 == 0 {
                return None;
            }
            // SET leaves the value to reset to, except in the copy that a parallel worker gets.
            let is_worker = pg_sys::ParallelWorkerNumber >= 0;
            let source = if is_worker {
                setting.source.max(setting.reset_source)
            } else {
                setting.reset_source
            };
            if source != GucSource::PGC_S_DEFAULT {
                let value = pg_sys::GetConfigOptionResetString(setting.name);
                let own_value = (source <= GucSource::PGC_S_ARGV && !value.is_null())
                    .then(|| Line { value: CStr::from_ptr(value).into(), source });
                found.push(Placeholder {
                    name: String::from_utf8_lossy(name).to_lowercase(),
                    own_value,
                });
            }
        }
    }
    Some(found)
}

/// Valid until a setting is added or removed.
fn all_settings<'a>() -> &'a [*mut pg_sys::config_generic] {
    // SAFETY: the array has that many entries.
    unsafe {
        #[cfg(any(feature = "pg14", feature = "pg15"))]
        let (count, first) = (pg_sys::GetNumConfigOptions(), pg_sys::get_guc_variables());
        #[cfg(not(any(feature = "pg14", feature = "pg15")))]
        let (count, first) = {
            let mut count = 0;
            let first = pg_sys::get_guc_variables(&mut count);
            (count, first)
        };
        std::slice::from_raw_parts(first, count as usize)
    }
}

/// Runs `define`, which replaces the placeholders.
pub(super) fn replace(placeholders: Vec<Placeholder>, define: fn()) {
    let _applying = Applying::new();
    define();
    let lines = once_cell::unsync::Lazy::new(Lines::read);
    for Placeholder { name, own_value } in
        placeholders.iter().filter(|p| define::belongs_to_server(&p.name))
    {
        if own_value.is_none() && !lines.is_complete {
            IS_IN_DOUBT.store(true, Relaxed);
        } else if let Some(line) = own_value.as_ref().or_else(|| lines.get(name)) {
            line.apply(name, true);
        }
    }
}

/// Must succeed before the layout or the identity is taken from the settings.
pub fn require_sure() -> Result<()> {
    if IS_IN_DOUBT.load(Relaxed) { Err(Error::SettingsInDoubt) } else { Ok(()) }
}

/// `pg_reload_conf()` returns before the reload has arrived, so the very next statement
/// would fail on the old settings or, worse, latch them. If the files have other values,
/// this waits a moment for that reload, and then applies our part of it.
pub fn await_reload() {
    let lines = Lines::read();
    let reloadable = define::TEXTS.iter().filter(|definition| definition.is_reloadable());
    let stale: Vec<_> = reloadable
        .map(|definition| definition.setting)
        .filter(|setting| lines.value_of(setting) != setting.get().unwrap_or_default())
        .collect();
    if stale.is_empty() || !lines.is_complete {
        return;
    }
    // SAFETY: a flag that a signal handler sets, hence the volatile read.
    let has_arrived = || unsafe { (&raw const pg_sys::ConfigReloadPending).read_volatile() } != 0;
    let deadline = Instant::now() + RELOAD_DELAY;
    while !has_arrived() {
        let Some(left) = deadline.checked_duration_since(Instant::now()) else { return };
        wait::nap(left, Event::Reload);
    }
    let _applying = Applying::new();
    for setting in stale {
        let (name, source) = (setting.to_string(), GucSource::PGC_S_FILE);
        lines
            .get(&name)
            .unwrap_or(&Line { value: setting.default.into(), source })
            .apply(&name, true);
    }
}

/// Whether values come from the configuration now, although a statement is running.
pub(super) fn is_applying() -> bool {
    IS_APPLYING.load(Relaxed)
}

/// Also mutes warnings, which would reach every new connection's client and the log.
/// `snowflake_status` reports the same mistakes.
struct Applying([i32; 2]);

impl Applying {
    fn new() -> Self {
        IS_APPLYING.store(true, Relaxed);
        Self(swap_message_levels([pg_sys::PGERROR as i32; 2]))
    }
}

impl Drop for Applying {
    fn drop(&mut self) {
        swap_message_levels(self.0);
        IS_APPLYING.store(false, Relaxed);
    }
}

fn swap_message_levels([client, log]: [i32; 2]) -> [i32; 2] {
    // SAFETY: settings' variables, which only this thread uses.
    unsafe {
        [
            (&raw mut pg_sys::client_min_messages).replace(client),
            (&raw mut pg_sys::log_min_messages).replace(log),
        ]
    }
}
