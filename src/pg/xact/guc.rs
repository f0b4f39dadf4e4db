//! Settings, and the files that they come from.

use std::ffi::{CStr, CString, c_char, c_void};
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use pgrx::pg_sys::GucContext::{PGC_SIGHUP, PGC_USERSET};
use pgrx::pg_sys::{self, GucAction, GucSource, set_config_option};
use pgrx::{GucContext, GucFlags, GucRegistry, GucSetting};

use crate::pg::sys::text::printable;
use crate::pg::sys::{Override, text};

/// Below any level that is logged.
const SILENT: i32 = pg_sys::DEBUG5 as i32;

/// Judges new values of one setting. It is a type, because PostgreSQL does not tell a hook
/// which setting it checks.
pub trait Check {
    /// The error is the detail of the refusal.
    fn check(value: &str) -> Result<(), String>;
}

#[derive(Clone, Copy)]
pub struct Checker(pg_sys::GucStringCheckHook);

impl Checker {
    pub const fn of<C: Check>() -> Self {
        unsafe extern "C-unwind" fn hook<C: Check>(
            value: *mut *mut c_char,
            _extra: *mut *mut c_void,
            _source: GucSource::Type,
        ) -> bool {
            // SAFETY: PostgreSQL passes the new value, and takes a detail in palloc'd memory.
            unsafe {
                pg_sys::panic::pgrx_extern_c_guard(|| {
                    let value = if (*value).is_null() { c"" } else { CStr::from_ptr(*value) };
                    let Err(reason) = C::check(&value.to_string_lossy()) else { return true };
                    pg_sys::GUC_check_errdetail_string =
                        pg_sys::pstrdup(text::encode(&printable(&reason)).as_ptr());
                    false
                })
            }
        }
        Self(Some(hook::<C>))
    }
}

pub fn define_text(
    name: &'static CStr,
    about: &'static CStr,
    value: &'static GucSetting<Option<CString>>,
    context: GucContext,
    flags: GucFlags,
    checker: Option<Checker>,
) {
    let check = checker.and_then(|checker| checker.0);
    // SAFETY: the hook is guarded.
    unsafe {
        GucRegistry::define_string_guc_with_hooks(
            name, about, c"", value, context, flags, check, None, None,
        );
    }
}

/// As SHOW prints it.
pub fn get(name: &CStr) -> String {
    // SAFETY: a lookup, which returns NULL or a C string.
    unsafe { text::from_c(pg_sys::GetConfigOption(name.as_ptr(), false, false)) }
        .unwrap_or_default()
}

/// Runs `work` under other values, as a function's SET clauses would.
pub fn with<T>(settings: &[(&CStr, &str)], work: impl FnOnce() -> T) -> T {
    // SAFETY: if `work` raises an error, the abort restores the settings.
    unsafe {
        let level = pg_sys::NewGUCNestLevel();
        settings.iter().for_each(|(name, value)| set(name, value, GucAction::GUC_ACTION_SAVE));
        let result = work();
        pg_sys::AtEOXact_GUC(true, level);
        result
    }
}

/// As SET LOCAL.
pub fn set_local(name: &CStr, value: &str) {
    set(name, value, GucAction::GUC_ACTION_LOCAL);
}

fn set(name: &CStr, value: &str, action: GucAction::Type) {
    let (name, value, source) = (name.as_ptr(), text::encode(value), GucSource::PGC_S_SESSION);
    // SAFETY: it copies the strings.
    unsafe { set_config_option(name, value.as_ptr(), PGC_USERSET, source, action, true, 0, false) };
}

/// Makes PostgreSQL complain of unknown names with this prefix.
pub fn reserve_prefix(prefix: &CStr) {
    #[cfg(feature = "pg14")]
    let reserve = pg_sys::EmitWarningsOnPlaceholders;
    #[cfg(not(feature = "pg14"))]
    let reserve = pg_sys::MarkGUCPrefixReserved;
    // SAFETY: the argument is a C string, which it copies.
    unsafe { reserve(prefix.as_ptr()) };
}

/// A value from the server's configuration.
#[derive(Clone)]
pub struct Line {
    pub value: CString,
    source: GucSource::Type,
}

impl Line {
    pub fn in_file(value: CString) -> Self {
        Self { value, source: GucSource::PGC_S_FILE }
    }

    pub fn on_command_line(value: CString) -> Self {
        Self { value, source: GucSource::PGC_S_ARGV }
    }

    /// Gives the setting this value as a reload would or, unless `is_real`, only
    /// tries whether it can. The action is the one that a parallel operation allows.
    /// It saves nothing for a value from these sources, so no transaction undoes it.
    pub fn apply(&self, name: &str, is_real: bool) -> bool {
        let Ok(name) = CString::new(name) else { return false };
        let (name, value, from) = (name.as_ptr(), self.value.as_ptr(), self.source);
        let save = GucAction::GUC_ACTION_SAVE;
        // SAFETY: both are C strings, which it copies.
        0 != unsafe {
            set_config_option(name, value, PGC_SIGHUP, from, save, is_real, SILENT, false)
        }
    }
}

/// Visits each line of the configuration files as they are now, in the order in which they
/// count. Returns false if a file has an error.
pub fn read_files(mut visit: impl FnMut(&[u8], Line)) -> bool {
    // SAFETY: the name of the main file is a C string from start-up on.
    let main_file = unsafe { CStr::from_ptr(pg_sys::ConfigFileName) };
    let mut is_sound = true;
    for (file, must_exist) in [(main_file, true), (c"postgresql.auto.conf", false)] {
        let (mut first, mut last) = (null_mut(), null_mut());
        // SAFETY: it makes a list, in which only an entry for an error lacks a name.
        unsafe {
            let (file, head, tail) = (file.as_ptr(), &raw mut first, &raw mut last);
            is_sound &= pg_sys::ParseConfigFile(file, must_exist, null(), 0, 0, SILENT, head, tail);
            let entries = std::iter::successors(first.as_ref(), |entry| entry.next.as_ref());
            for entry in entries.filter(|entry| !entry.name.is_null() && !entry.value.is_null()) {
                let line = Line::in_file(CStr::from_ptr(entry.value).into());
                visit(CStr::from_ptr(entry.name).to_bytes(), line);
            }
            pg_sys::FreeConfigVariables(first);
        }
    }
    is_sound
}

/// A setting that has a value, but that no library has defined yet.
pub struct Placeholder {
    /// In lower case.
    pub name: String,
    /// `None` if a role's value has replaced the server's.
    pub own_value: Option<Line>,
}

/// `None` if a name with that prefix is a real setting already.
pub fn placeholders(prefix: &str) -> Option<Vec<Placeholder>> {
    let mut found = Vec::new();
    // SAFETY: the array has that many live settings, and nothing here adds or removes one. A
    // setting's name is a C string, and its value is one or NULL.
    unsafe {
        #[cfg(any(feature = "pg14", feature = "pg15"))]
        let (count, first) = (pg_sys::GetNumConfigOptions(), pg_sys::get_guc_variables());
        #[cfg(not(any(feature = "pg14", feature = "pg15")))]
        let (count, first) = {
            let mut count = 0;
            let first = pg_sys::get_guc_variables(&mut count);
            (count, first)
        };
        for setting in std::slice::from_raw_parts(first, count as usize) {
            let setting = &**setting;
            let name = CStr::from_ptr(setting.name).to_bytes();
            let start = name.get(..prefix.len()).unwrap_or_default();
            if !start.eq_ignore_ascii_case(prefix.as_bytes()) {
                continue;
            }
            if setting.flags & pg_sys::GUC_CUSTOM_PLACEHOLDER as i32 == 0 {
                return None;
            }
            // SET leaves the value to reset to, except in the copy that a parallel worker gets.
            let copied = if pg_sys::ParallelWorkerNumber >= 0 { setting.source } else { 0 };
            let source = setting.reset_source.max(copied);
            if source != GucSource::PGC_S_DEFAULT {
                let value = pg_sys::GetConfigOptionResetString(setting.name);
                let own_value = (source <= GucSource::PGC_S_ARGV && !value.is_null())
                    .then(|| Line { value: CStr::from_ptr(value).into(), source });
                let name = String::from_utf8_lossy(name).to_lowercase();
                found.push(Placeholder { name, own_value });
            }
        }
    }
    Some(found)
}

/// For a bgworker's main loop.
pub fn reload() {
    // SAFETY: our readers of a setting copy its value.
    unsafe { pg_sys::ProcessConfigFile(PGC_SIGHUP) };
}

/// Where the value that a [`Check`] sees comes from.
pub enum Origin {
    Configuration,
    AlterSystem,
    OtherStatement,
}

static IS_APPLYING: AtomicBool = AtomicBool::new(false);

pub fn origin() -> Origin {
    // SAFETY: the portal is NULL, or this process's own.
    match unsafe { pg_sys::ActivePortal.as_ref() }.filter(|_| !IS_APPLYING.load(Relaxed)) {
        None => Origin::Configuration,
        Some(portal) if portal.commandTag == pg_sys::CommandTag::CMDTAG_ALTER_SYSTEM => {
            Origin::AlterSystem
        }
        Some(_) => Origin::OtherStatement,
    }
}

/// During `work`, values count as the configuration's although a statement is running.
/// Warnings are muted, since they would reach every new connection's client and the log.
pub fn applying_configuration(work: impl FnOnce()) {
    let errors_only = pg_sys::PGERROR as i32;
    // SAFETY: globals that only this thread uses, and a level of messages.
    let _overrides = unsafe {
        let levels = [&raw mut pg_sys::client_min_messages, &raw mut pg_sys::log_min_messages];
        (Override::new(IS_APPLYING.as_ptr(), true), levels.map(|it| Override::new(it, errors_only)))
    };
    crate::pg::sys::error::sealed(work);
}
