//! The values of the `snowflake_id.*` settings. [`define`] defines them.

pub(super) mod define;

use std::ffi::{CStr, CString};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use once_cell::sync::OnceCell;
use pgrx::GucSetting;

use super::error::{Error, Result};
use crate::id::layout::{BadLayout, Layout};
use crate::id::mark::{Fingerprint, Rules};

/// A setting of type string.
pub struct Text {
    pub name: &'static CStr,
    value: GucSetting<Option<CString>>,
}

impl Text {
    const fn new(name: &'static CStr, default: &'static CStr) -> Self {
        Self { name, value: GucSetting::<Option<CString>>::new(Some(default)) }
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

    pub fn invalid(&self, reason: impl Into<String>) -> Error {
        Error::BadSetting { name: self.name, reason: reason.into() }
    }
}

// The identity settings are strings so that a bad value is kept and makes
// generation fail. PostgreSQL would put the default in place of a bad integer.
pub static WORKER_ID: Text = Text::new(c"snowflake_id.worker_id", c"");
pub static DATACENTER_ID: Text = Text::new(c"snowflake_id.datacenter_id", c"");
pub static MACHINE_ID: Text = Text::new(c"snowflake_id.machine_id", c"");
pub static STRATEGY: Text = Text::new(c"snowflake_id.worker_id_strategy", c"static");
pub static COMMAND: Text = Text::new(c"snowflake_id.worker_id_command", c"");
pub static LAYOUT: Text = Text::new(c"snowflake_id.layout", c"twitter");
pub static COORDINATOR: Text = Text::new(c"snowflake_id.coordinator", c"");
pub static PASSWORD_FILE: Text = Text::new(c"snowflake_id.coordinator_password_file", c"");
pub static LEASE_RANGE: Text = Text::new(c"snowflake_id.lease_range", c"");
pub static KEY_FILE: Text = Text::new(c"snowflake_id.key_file", c"");

pub static MAX_LEAD_MILLIS: GucSetting<i32> = GucSetting::<i32>::new(1000);
pub static MAX_CLOCK_LAG_SECONDS: GucSetting<i32> = GucSetting::<i32>::new(86_400);
pub static LEASE_DURATION_SECONDS: GucSetting<i32> = GucSetting::<i32>::new(300);

static PRELOADED: AtomicBool = AtomicBool::new(false);

fn note_preloaded() {
    PRELOADED.store(true, Relaxed);
}

/// Whether the postmaster is loading the library at this moment.
pub(super) fn is_preloading() -> bool {
    // SAFETY: a flag that only this process's main thread writes.
    unsafe { pgrx::pg_sys::process_shared_preload_libraries_in_progress }
}

/// Must succeed before a setting is trusted or shared memory is touched.
pub fn require_preloaded() -> Result<()> {
    if PRELOADED.load(Relaxed) { Ok(()) } else { Err(Error::NotPreloaded) }
}

pub fn rules() -> Result<Rules> {
    static PARSED: OnceCell<(Layout, Fingerprint)> = OnceCell::new();

    require_preloaded()?;
    let &(layout, fingerprint) = PARSED.get_or_try_init(|| {
        let layout = parse_layout(&LAYOUT.get().unwrap_or_default());
        layout.map(|layout| (layout, Fingerprint::of(&layout))).map_err(|why| LAYOUT.invalid(why))
    })?;
    let lag = i64::from(MAX_CLOCK_LAG_SECONDS.get());
    Ok(Rules {
        layout,
        fingerprint,
        max_lead_millis: MAX_LEAD_MILLIS.get().into(),
        max_lag_millis: (lag >= 0).then_some(lag * 1000),
    })
}

fn parse_layout(text: &str) -> Result<Layout, String> {
    text.parse().map_err(|BadLayout(reason)| reason)
}

pub(super) fn parse_number(text: &str) -> Result<i64, String> {
    match text.trim().parse::<u32>() {
        Ok(number) => Ok(number.into()),
        Err(_) => Err(format!("\"{text}\" is not a whole number from 0 to the layout's limit.")),
    }
}

/// `first-last`, or one number.
pub(super) fn parse_range(text: &str) -> Result<(i64, i64), String> {
    let (first, last) = text.split_once(['-', '\u{2013}']).unwrap_or((text, text));
    match (parse_number(first), parse_number(last)) {
        (Ok(first), Ok(last)) if first <= last => Ok((first, last)),
        _ => Err(format!("\"{text}\" is not a range of worker IDs such as 512-1023.")),
    }
}
