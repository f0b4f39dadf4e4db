//! Defines the settings, and checks new values for them.

use std::ffi::{CStr, c_char, c_void};

use pgrx::pg_sys::{self, AsPgCStr};
use pgrx::{GucContext, GucFlags, GucRegistry, GucSetting, pg_guard};

use super::*;
use crate::error;
use crate::generator::identity;
use crate::generator::identity::map::Map;

/// A setting of type string.
pub struct Definition {
    pub setting: &'static Text,
    /// Whether it takes a restart where the library is preloaded.
    is_fixed: bool,
    /// Gives a value its one spelling, or says what is wrong with it.
    canonical: fn(&str) -> Result<String, String>,
    /// A secret has none: PostgreSQL would log a rejected value.
    check: pg_sys::GucStringCheckHook,
    about: &'static CStr,
}

/// A setting that any role may read. PostgreSQL does not tell a hook which setting it checks.
macro_rules! public {
    ($setting:ident, $is_fixed:expr, $canonical:expr, $about:literal) => {{
        #[pg_guard]
        unsafe extern "C-unwind" fn hook(
            value: *mut *mut c_char,
            _extra: *mut *mut c_void,
            _source: pg_sys::GucSource::Type,
        ) -> bool {
            // SAFETY: PostgreSQL passes the new value, and no default here is NULL.
            of(&$setting).admits(&unsafe { CStr::from_ptr(*value) }.to_string_lossy())
        }
        let (setting, check): (_, pg_sys::GucStringCheckHook) = (&$setting, Some(hook));
        Definition { setting, is_fixed: $is_fixed, canonical: $canonical, check, about: $about }
    }};
}

const fn secret(setting: &'static Text, is_fixed: bool, about: &'static CStr) -> Definition {
    Definition { setting, is_fixed, canonical: |text| Ok(text.into()), check: None, about }
}

const FIXED: bool = true;
const RELOADED: bool = false;

pub static TEXTS: [Definition; 11] = [
    public!(WORKER_ID, FIXED, number, c"The number of this server in the IDs that it makes."),
    public!(DATACENTER_ID, FIXED, number, c"The datacenter part of the worker ID."),
    public!(MACHINE_ID, FIXED, number, c"The machine part of the worker ID."),
    public!(STRATEGY, FIXED, strategy, c"Where the worker ID comes from."),
    public!(MAP, RELOADED, map, c"The worker ID of each host."),
    public!(LAYOUT, FIXED, layout, c"The epoch and bit fields of an ID."),
    public!(LEASE_RANGE, FIXED, range, c"The worker IDs that this server may lease."),
    secret(&COMMAND, FIXED, c"A shell command that prints the worker ID."),
    secret(&COORDINATOR, FIXED, c"The URL of the store for leases and counters."),
    secret(&PASSWORD_FILE, RELOADED, c"A file that holds the coordinator's password."),
    secret(&KEY_FILE, RELOADED, c"A file that holds the key for encrypting IDs, in hex."),
];

/// The name, value, minimum, unit and description of each.
static DURATIONS: [(&CStr, &GucSetting<i32>, i32, GucFlags, &CStr); 3] = [
    (
        c"snowflake_id.max_lead",
        &MAX_LEAD_MILLIS,
        0,
        GucFlags::UNIT_MS,
        c"How far a burst of IDs may run ahead of the clock at full speed.",
    ),
    (
        c"snowflake_id.max_clock_lag",
        &MAX_CLOCK_LAG_SECONDS,
        -1,
        GucFlags::UNIT_S,
        c"How far the clock may be behind the last ID; -1 means no limit.",
    ),
    (
        c"snowflake_id.lease_duration",
        &LEASE_DURATION_SECONDS,
        1,
        GucFlags::UNIT_S,
        c"How far ahead a lease on a worker ID reaches.",
    ),
];

fn number(text: &str) -> Result<String, String> {
    parse_number(text).map(|number| number.to_string())
}

fn strategy(text: &str) -> Result<String, String> {
    identity::find_strategy(text).map(|_| text.to_lowercase())
}

fn map(text: &str) -> Result<String, String> {
    text.parse::<Map>().map(|_| text.into())
}

fn layout(text: &str) -> Result<String, String> {
    parse_layout(text).map(|layout| layout.to_string())
}

fn range(text: &str) -> Result<String, String> {
    parse_range(text).map(|(first, last)| format!("{first}-{last}"))
}

pub fn of(setting: &Text) -> &'static Definition {
    TEXTS.iter().find(|known| known.setting.name == setting.name).expect("each is in the table")
}

pub(super) fn is_known(name: &str) -> bool {
    belongs_to_server(name) || name.as_bytes() == TIME_FILTERS_NAME.to_bytes()
}

pub(super) fn belongs_to_server(name: &str) -> bool {
    let mut names = TEXTS.iter().map(|text| text.setting.name).chain(DURATIONS.iter().map(|d| d.0));
    names.any(|known| known.to_bytes() == name.as_bytes())
}

/// Returns false, and defines nothing, if another copy of the library has done so.
pub fn all() -> bool {
    let placeholders = late::placeholders();
    let Some(placeholders) = placeholders else { return false };
    // SAFETY: a flag that only this process's main thread writes.
    if unsafe { pg_sys::process_shared_preload_libraries_in_progress } {
        LOADED.get_or_init(|| Loaded::ByPostmaster);
        lines::note_names_at_start(placeholders.iter().map(|placeholder| &*placeholder.name));
        define();
    } else {
        LOADED.get_or_init(|| Loaded::Late);
        late::replace(placeholders, define);
    }
    true
}

fn define() {
    for definition @ &Definition { setting, check, about, .. } in &TEXTS {
        let context =
            if definition.is_reloadable() { GucContext::Sighup } else { GucContext::Postmaster };
        let flags = if check.is_none() { GucFlags::SUPERUSER_ONLY } else { GucFlags::empty() };
        let Text { name, value, .. } = setting;
        // SAFETY: the hooks are guarded, and raise nothing.
        unsafe {
            GucRegistry::define_string_guc_with_hooks(
                name, about, c"", value, context, flags, check, None, None,
            );
        }
    }
    for &(name, value, min, unit, about) in &DURATIONS {
        let context = GucContext::Sighup;
        GucRegistry::define_int_guc(name, about, c"", value, min, i32::MAX, context, unit);
    }
    GucRegistry::define_bool_guc(
        TIME_FILTERS_NAME,
        c"Lets a condition on snowflake_timestamp(id) use an index or partitions on id.",
        c"",
        &ENABLE_TIME_FILTERS,
        GucContext::Userset,
        GucFlags::EXPLAIN,
    );

    #[cfg(feature = "pg14")]
    let reserve_prefix = pg_sys::EmitWarningsOnPlaceholders;
    #[cfg(not(feature = "pg14"))]
    let reserve_prefix = pg_sys::MarkGUCPrefixReserved;
    // SAFETY: the argument is a static C string.
    unsafe { reserve_prefix(c"snowflake_id".as_ptr()) };
}

impl Definition {
    /// PostgreSQL takes no setting that needs a restart from a library that is loaded late.
    pub fn is_reloadable(&self) -> bool {
        !(self.is_fixed && is_preloaded())
    }

    /// Empty text means unset, unless the setting has a default.
    pub fn canonical(&self, text: &str) -> Result<String, String> {
        match text.trim() {
            "" if self.setting.default.is_empty() => Ok(String::new()),
            text => (self.canonical)(text),
        }
    }

    /// The same for all spellings of a value.
    pub fn digest(&self, text: &str) -> u32 {
        crc32fast::hash(self.canonical(text).as_deref().unwrap_or(text).as_bytes())
    }

    /// A statement such as ALTER SYSTEM is refused a bad value. One that is already in
    /// the configuration is kept, and makes generation fail. If it were rejected, the
    /// default or an older value would take its place.
    fn admits(&self, text: &str) -> bool {
        // SAFETY: globals that only this process's main thread writes.
        let (portal, is_child) =
            unsafe { (pg_sys::ActivePortal.as_ref(), pg_sys::IsUnderPostmaster) };
        let command = portal.filter(|_| !late::is_applying()).map(|portal| portal.commandTag);
        match (self.canonical(text), command) {
            (Ok(value), Some(pg_sys::CommandTag::CMDTAG_ALTER_SYSTEM)) => {
                self.warn_if_too_high(&value)
            }
            (Err(reason), Some(_)) => {
                let detail = error::printable(&reason).as_pg_cstr();
                // SAFETY: this is how a check hook passes its detail, in palloc'd memory.
                unsafe { pg_sys::GUC_check_errdetail_string = detail };
                return false;
            }
            (Err(reason), None) if !is_child => {
                pgrx::warning!("{} is invalid: {reason}", self.setting);
            }
            _ => {}
        }
        true
    }

    /// Only a warning, since the layout may be about to change too.
    fn warn_if_too_high(&self, value: &str) {
        let Ok((layout, _)) = super::layout() else { return };
        let (name, number) = (self.setting.name, parse_number(value).unwrap_or_default());
        let worker = match name {
            _ if name == WORKER_ID.name => layout.worker(number),
            _ if name == DATACENTER_ID.name => layout.worker_from_parts(number, 0),
            _ if name == MACHINE_ID.name => layout.worker_from_parts(0, number),
            _ if name == LEASE_RANGE.name => {
                layout.worker(parse_range(value).unwrap_or_default().1)
            }
            _ if name == MAP.name => {
                layout.worker(value.parse().map_or(0, |map: Map| map.highest()))
            }
            _ => return,
        };
        if let Err(why) = worker {
            pgrx::warning!("{} does not fit the present layout: {why}", self.setting);
        }
    }
}
