//! The values of the `snowflake_id.*` settings. [`define`] defines them.

pub mod define;
pub mod lines;
pub mod load;
pub mod map;
pub mod secret_file;

use std::ffi::{CStr, CString};
use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use pgrx::GucSetting;

use crate::error::{Error, Result};
use crate::id::{BadLayout, Fingerprint, Layout, Rules};
use crate::pg::process;

const PREFIX: &str = "snowflake_id.";

/// A setting of type string.
pub struct Text {
    pub name: &'static CStr,
    default: &'static CStr,
    value: GucSetting<Option<CString>>,
}

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.name.to_string_lossy())
    }
}

impl Text {
    const fn new(name: &'static CStr, default: &'static CStr) -> Self {
        Self { name, default, value: GucSetting::<Option<CString>>::new(Some(default)) }
    }

    /// Without outer spaces. `None` if nothing is left.
    pub fn get(&self) -> Option<String> {
        let value = self.value.get()?.to_string_lossy().trim().to_owned();
        (!value.is_empty()).then_some(value)
    }

    /// The parsed value, or `None` if unset.
    pub fn parse<T>(&self, parse: impl FnOnce(&str) -> Result<T, String>) -> Result<Option<T>> {
        self.get().map(|text| parse(&text).map_err(|reason| self.invalid(reason))).transpose()
    }

    pub fn invalid(&self, reason: impl ToString) -> Error {
        Error::BadSetting(self.to_string(), reason.to_string())
    }
}

// The identity settings are strings so that a bad value is kept and makes
// generation fail. PostgreSQL would put the default in place of a bad integer.
pub static WORKER_ID: Text = Text::new(c"snowflake_id.worker_id", c"");
pub static DATACENTER_ID: Text = Text::new(c"snowflake_id.datacenter_id", c"");
pub static MACHINE_ID: Text = Text::new(c"snowflake_id.machine_id", c"");
pub static STRATEGY: Text = Text::new(c"snowflake_id.worker_id_strategy", c"static");
pub static COMMAND: Text = Text::new(c"snowflake_id.worker_id_command", c"");
pub static MAP: Text = Text::new(c"snowflake_id.worker_id_map", c"");
pub static LAYOUT: Text = Text::new(c"snowflake_id.layout", c"twitter");
pub static COORDINATOR: Text = Text::new(c"snowflake_id.coordinator", c"");
pub static PASSWORD_FILE: Text = Text::new(c"snowflake_id.coordinator_password_file", c"");
pub static LEASE_RANGE: Text = Text::new(c"snowflake_id.lease_range", c"");
pub static KEY_FILE: Text = Text::new(c"snowflake_id.key_file", c"");

pub static MAX_LEAD_MILLIS: GucSetting<i32> = GucSetting::<i32>::new(1000);
pub static MAX_CLOCK_LAG_SECONDS: GucSetting<i32> = GucSetting::<i32>::new(86_400);
pub static LEASE_DURATION_SECONDS: GucSetting<i32> = GucSetting::<i32>::new(300);

/// The one setting that a role may change.
pub static ENABLE_TIME_FILTERS: GucSetting<bool> = GucSetting::<bool>::new(true);
const TIME_FILTERS_NAME: &CStr = c"snowflake_id.enable_time_filters";

/// False if another copy of the library in this process has defined the settings.
static IS_DEFINED: AtomicBool = AtomicBool::new(false);

/// Whether a role's value hid the server's own, which could not be found out. See [`load`].
static IS_IN_DOUBT: AtomicBool = AtomicBool::new(false);

/// Must succeed before a setting is trusted.
pub fn require_defined() -> Result<()> {
    if IS_DEFINED.load(Relaxed) { Ok(()) } else { Err(Error::OtherBuild) }
}

pub fn require_preloaded() -> Result<()> {
    require_defined()?;
    if process::is_preloaded() { Ok(()) } else { Err(Error::NotPreloaded) }
}

/// Must succeed before the layout or the identity is taken from the settings.
pub fn require_sure() -> Result<()> {
    if IS_IN_DOUBT.load(Relaxed) { Err(Error::SettingsInDoubt) } else { Ok(()) }
}

/// Where the worker ID comes from.
#[derive(Clone, Copy, PartialEq)]
pub enum Strategy {
    Static,
    Map,
    Hostname,
    Command,
    #[cfg(feature = "coordinator")]
    Lease,
}

const STRATEGIES: &[(&str, Strategy)] = &[
    ("static", Strategy::Static),
    ("map", Strategy::Map),
    ("hostname", Strategy::Hostname),
    ("command", Strategy::Command),
    #[cfg(feature = "coordinator")]
    ("lease", Strategy::Lease),
];

impl Strategy {
    pub fn name(self) -> &'static str {
        STRATEGIES.iter().find(|(_, known)| *known == self).expect("each is in the table").0
    }

    fn named(name: &str) -> Result<Self, String> {
        let found = STRATEGIES.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
        found.map(|(_, strategy)| *strategy).ok_or_else(|| {
            let known: Vec<&str> = STRATEGIES.iter().map(|(name, _)| *name).collect();
            format!("\"{name}\" is not a strategy. This build has {}.", known.join(", "))
        })
    }
}

pub fn strategy() -> Result<Strategy> {
    require_sure()?;
    Strategy::named(&STRATEGY.get().unwrap_or_default()).map_err(|why| STRATEGY.invalid(why))
}

/// The settings that stop having an effect once the server has a worker ID.
pub static IDENTITY: [&Text; 5] = [&STRATEGY, &WORKER_ID, &DATACENTER_ID, &MACHINE_ID, &COMMAND];

/// The layout in the settings, which need not be the one that the server makes IDs with.
pub fn layout() -> Result<(Layout, Fingerprint)> {
    require_sure()?;
    let layout = parse_layout(&LAYOUT.get().unwrap_or_default());
    layout.map(|layout| (layout, Fingerprint::of(&layout))).map_err(|why| LAYOUT.invalid(why))
}

pub fn rules((layout, fingerprint): (Layout, Fingerprint)) -> Rules {
    let max_lead_millis = MAX_LEAD_MILLIS.get().into();
    Rules { layout, fingerprint, max_lead_millis, max_lag_millis: max_lag_millis() }
}

pub fn max_lag_millis() -> Option<i64> {
    let seconds = i64::from(MAX_CLOCK_LAG_SECONDS.get());
    (seconds >= 0).then_some(seconds * 1000)
}

fn parse_layout(text: &str) -> Result<Layout, String> {
    text.parse().map_err(|BadLayout(reason)| reason)
}

pub fn parse_number(text: &str) -> Result<i64, String> {
    let reason = |_| format!("\"{text}\" is not a whole number from 0 to the layout's limit.");
    text.trim().parse::<u32>().map(i64::from).map_err(reason)
}

/// `first-last`, or one number.
pub fn parse_range(text: &str) -> Result<(i64, i64), String> {
    let (first, last) = text.split_once(['-', '\u{2013}']).unwrap_or((text, text));
    match (parse_number(first), parse_number(last)) {
        (Ok(first), Ok(last)) if first <= last => Ok((first, last)),
        _ => Err(format!("\"{text}\" is not a range of worker IDs such as 512-1023.")),
    }
}
