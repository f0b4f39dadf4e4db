//! Defines the settings, and checks new values for them.

use std::ffi::{CStr, c_char, c_void};

use pgrx::pg_sys::{self, AsPgCStr};
use pgrx::{GucContext, GucFlags, GucRegistry, GucSetting, pg_guard};

use crate::server::settings::{self, Text};
use crate::server::{error, identity};

/// Makes a check hook of a parser. Empty text goes to the parser only with `required`.
macro_rules! checked_by {
    ($parse:path, required: $required:literal) => {{
        #[pg_guard]
        unsafe extern "C-unwind" fn hook(
            value: *mut *mut c_char,
            _extra: *mut *mut c_void,
            _source: pg_sys::GucSource::Type,
        ) -> bool {
            // SAFETY: PostgreSQL passes the new value, and no default here is NULL.
            let text = unsafe { CStr::from_ptr(*value) }.to_string_lossy();
            (text.trim().is_empty() && !$required) || verdict($parse(text.trim()).err())
        }
        Some(hook)
    }};
}

pub fn all() {
    use GucContext::{Postmaster, Sighup};

    let public = |setting, check, about| text(setting, Postmaster, GucFlags::empty(), check, about);
    let number: pg_sys::GucStringCheckHook = checked_by!(settings::parse_number, required: false);
    public(&settings::WORKER_ID, number, c"The number of this server in the IDs that it makes.");
    public(&settings::DATACENTER_ID, number, c"The datacenter part of the worker ID.");
    public(&settings::MACHINE_ID, number, c"The machine part of the worker ID.");
    public(
        &settings::STRATEGY,
        checked_by!(identity::find_strategy, required: true),
        c"Where the worker ID comes from.",
    );
    public(
        &settings::LAYOUT,
        checked_by!(settings::parse_layout, required: true),
        c"The epoch and bit fields of an ID.",
    );
    public(
        &settings::LEASE_RANGE,
        checked_by!(settings::parse_range, required: false),
        c"The worker IDs that this server may lease.",
    );

    // No check hooks here: PostgreSQL would log a rejected value, secrets and all.
    let secret =
        |setting, context, about| text(setting, context, GucFlags::SUPERUSER_ONLY, None, about);
    secret(&settings::COMMAND, Postmaster, c"A shell command that prints the worker ID.");
    secret(&settings::COORDINATOR, Postmaster, c"The URL of the store for leases and counters.");
    secret(&settings::PASSWORD_FILE, Sighup, c"A file that holds the coordinator's password.");
    secret(&settings::KEY_FILE, Sighup, c"A file that holds the key for encrypting IDs, in hex.");

    duration(
        c"snowflake_id.max_lead",
        &settings::MAX_LEAD_MILLIS,
        (0, GucFlags::UNIT_MS),
        c"How far a burst of IDs may run ahead of the clock at full speed.",
    );
    duration(
        c"snowflake_id.max_clock_lag",
        &settings::MAX_CLOCK_LAG_SECONDS,
        (-1, GucFlags::UNIT_S),
        c"How far the clock may be behind the last ID; -1 means no limit.",
    );
    duration(
        c"snowflake_id.lease_duration",
        &settings::LEASE_DURATION_SECONDS,
        (1, GucFlags::UNIT_S),
        c"How far ahead a lease on a worker ID reaches.",
    );

    #[cfg(feature = "pg14")]
    let reserve_prefix = pg_sys::EmitWarningsOnPlaceholders;
    #[cfg(not(feature = "pg14"))]
    let reserve_prefix = pg_sys::MarkGUCPrefixReserved;
    // SAFETY: the argument is a static C string.
    unsafe { reserve_prefix(c"snowflake_id".as_ptr()) };
    settings::note_preloaded();
}

fn text(
    setting: &'static Text,
    context: GucContext,
    flags: GucFlags,
    check: pg_sys::GucStringCheckHook,
    about: &'static CStr,
) {
    let Text { name, value } = setting;
    // SAFETY: the hooks are guarded, and raise nothing.
    unsafe {
        GucRegistry::define_string_guc_with_hooks(
            name, about, c"", value, context, flags, check, None, None,
        );
    }
}

fn duration(
    name: &'static CStr,
    value: &'static GucSetting<i32>,
    (min, unit): (i32, GucFlags),
    about: &'static CStr,
) {
    GucRegistry::define_int_guc(name, about, c"", value, min, i32::MAX, GucContext::Sighup, unit);
}

/// ALTER SYSTEM refuses a bad value. At start-up it is accepted, since the
/// default would take its place; generation then fails on it.
fn verdict(fault: Option<String>) -> bool {
    let Some(reason) = fault else { return true };
    if settings::is_preloading() {
        pgrx::warning!("a snowflake_id setting is invalid: {reason}");
        return true;
    }
    // SAFETY: this is how a check hook passes its detail, in palloc'd memory.
    unsafe { pg_sys::GUC_check_errdetail_string = error::printable(&reason).as_pg_cstr() };
    false
}
