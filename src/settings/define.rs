//! Defines the settings, and checks new values for them.

use std::ffi::CStr;

use pgrx::{GucContext, GucFlags, GucRegistry};

use super::map::Map;
use super::*;
use crate::pg::xact::guc::{Check, Checker, Origin};
use crate::pg::{guc, warning};

/// A setting of type string.
pub struct Definition {
    pub setting: &'static Text,
    /// Whether it takes a restart where the library is preloaded.
    is_fixed: bool,
    /// Gives a value its one spelling, or says what is wrong with it.
    canonical: fn(&str) -> Result<String, String>,
    /// A secret has none: PostgreSQL would log a rejected value.
    check: Option<Checker>,
    about: &'static CStr,
}

/// A setting that any role may read.
macro_rules! public {
    ($setting:ident, $is_fixed:expr, $canonical:expr, $about:literal) => {{
        struct This;
        impl Check for This {
            fn check(value: &str) -> Result<(), String> {
                of(&$setting).admit(value)
            }
        }
        let (setting, check) = (&$setting, Some(Checker::of::<This>()));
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

const MAX_LEAD: &CStr = c"snowflake_id.max_lead";
const MAX_CLOCK_LAG: &CStr = c"snowflake_id.max_clock_lag";
const LEASE_DURATION: &CStr = c"snowflake_id.lease_duration";

fn number(text: &str) -> Result<String, String> {
    parse_number(text).map(|number| number.to_string())
}

fn strategy(text: &str) -> Result<String, String> {
    Strategy::named(text).map(|strategy| strategy.name().into())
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
    let names =
        TEXTS.iter().map(|it| it.setting.name).chain([MAX_LEAD, MAX_CLOCK_LAG, LEASE_DURATION]);
    names.map(CStr::to_bytes).any(|known| known == name.as_bytes())
}

pub(super) fn all() {
    for definition @ &Definition { setting, check, about, .. } in &TEXTS {
        let context =
            if definition.is_reloadable() { GucContext::Sighup } else { GucContext::Postmaster };
        let flags = if check.is_none() { GucFlags::SUPERUSER_ONLY } else { GucFlags::empty() };
        guc::define_text(setting.name, about, &setting.value, context, flags, check);
    }
    let duration = |name, value, min, unit, about| {
        GucRegistry::define_int_guc(
            name,
            about,
            c"",
            value,
            min,
            i32::MAX,
            GucContext::Sighup,
            unit,
        )
    };
    let about = c"How far a burst of IDs may run ahead of the clock at full speed.";
    duration(MAX_LEAD, &MAX_LEAD_MILLIS, 0, GucFlags::UNIT_MS, about);
    let about = c"How far the clock may be behind the last ID; -1 means no limit.";
    duration(MAX_CLOCK_LAG, &MAX_CLOCK_LAG_SECONDS, -1, GucFlags::UNIT_S, about);
    let about = c"How far ahead a lease on a worker ID reaches.";
    duration(LEASE_DURATION, &LEASE_DURATION_SECONDS, 1, GucFlags::UNIT_S, about);
    let about = c"Lets a condition on snowflake_timestamp(id) use an index or partitions on id.";
    let (value, context, flags) = (&ENABLE_TIME_FILTERS, GucContext::Userset, GucFlags::EXPLAIN);
    GucRegistry::define_bool_guc(TIME_FILTERS_NAME, about, c"", value, context, flags);
    guc::reserve_prefix(c"snowflake_id");
}

impl Definition {
    /// PostgreSQL takes no setting that needs a restart from a library that is loaded late.
    pub fn is_reloadable(&self) -> bool {
        !(self.is_fixed && process::is_preloaded())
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
    fn admit(&self, text: &str) -> Result<(), String> {
        match (self.canonical(text), guc::origin()) {
            (Ok(value), Origin::AlterSystem) => self.warn_if_too_high(&value),
            (Err(reason), Origin::AlterSystem | Origin::OtherStatement) => return Err(reason),
            (Err(reason), Origin::Configuration) if process::is_postmaster() => {
                warning(format!("{} is invalid: {reason}", self.setting)).warn();
            }
            _ => {}
        }
        Ok(())
    }

    /// Only a warning, since the layout may be about to change too.
    fn warn_if_too_high(&self, value: &str) {
        let Ok((layout, _)) = super::layout() else { return };
        let (name, number) = (self.setting.name, parse_number(value).unwrap_or_default());
        let worker = match name {
            _ if name == WORKER_ID.name => layout.worker(number),
            _ if name == DATACENTER_ID.name => layout.worker_from_parts(number, 0),
            _ if name == MACHINE_ID.name => layout.worker_from_parts(0, number),
            _ if name == LEASE_RANGE.name => layout.worker(parse_range(value).map_or(0, |it| it.1)),
            _ if name == MAP.name => layout.worker(Map::readable_part(value).highest()),
            _ => return,
        };
        if let Err(why) = worker {
            warning(format!("{} does not fit the present layout: {why}", self.setting)).warn();
        }
    }
}
