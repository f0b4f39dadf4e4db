//! Errors and warnings.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

use pgrx::pg_sys::{self, ErrorContextCallback, panic::ErrorReport};
use pgrx::{PgLogLevel, PgSqlErrorCode};

use super::text::printable;
use crate::pg::Override;

pub struct Report {
    code: PgSqlErrorCode,
    message: String,
    detail: Option<String>,
    pub hint: String,
}

pub fn report(code: PgSqlErrorCode, message: impl Into<String>) -> Report {
    Report { code, message: message.into(), detail: None, hint: String::new() }
}

pub fn warning(message: impl Into<String>) -> Report {
    report(PgSqlErrorCode::ERRCODE_WARNING, message)
}

pub fn notice(message: impl Into<String>) -> Report {
    report(PgSqlErrorCode::ERRCODE_SUCCESSFUL_COMPLETION, message)
}

impl Report {
    pub fn detail(self, detail: impl ToString) -> Self {
        Self { detail: Some(detail.to_string()), ..self }
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: hint.into(), ..self }
    }

    /// The message and the detail on one line.
    pub fn summary(&self) -> String {
        match &self.detail {
            Some(detail) => format!("{}: {detail}", self.message),
            None => self.message.clone(),
        }
    }

    /// Unwinds to pgrx's guard, which calls `ereport`. It does not use `panic!`, whose
    /// hook would add a backtrace to the detail.
    pub fn raise(self) -> ! {
        std::panic::resume_unwind(Box::new(self.printable()))
    }

    pub fn warn(self) {
        self.printable().report(PgLogLevel::WARNING);
    }

    pub fn notify(self) {
        self.printable().report(PgLogLevel::NOTICE);
    }

    fn printable(self) -> ErrorReport {
        let mut report = ErrorReport::new(self.code, printable(&self.message), "snowflake_id");
        if !self.hint.is_empty() {
            report = report.set_hint(printable(&self.hint));
        }
        self.detail.into_iter().fold(report, |report, detail| report.set_detail(printable(&detail)))
    }

    /// As [`Self::raise`], for a statement that may spell out a secret.
    pub fn raise_without_source(self) -> ! {
        // SAFETY: the entry is static. Whoever catches the error puts the real stack back.
        unsafe { pg_sys::error_context_stack = &raw mut NO_SOURCE };
        self.raise()
    }
}

/// A warning for a statement that may spell out a secret.
pub fn warn_without_source(message: &str) {
    // SAFETY: the entry is static.
    let _hidden =
        unsafe { Override::new(&raw mut pg_sys::error_context_stack, &raw mut NO_SOURCE) };
    pgrx::warning!("{message}");
}

/// PostgreSQL logs the statement with a message, and as context the statement of each function
/// that is running. In place of the stack of contexts, this entry keeps both out. It is also the
/// only way to reach `errhidestmt` through pgrx.
static mut NO_SOURCE: ErrorContextCallback =
    ErrorContextCallback { previous: null_mut(), callback: Some(hide_statement), arg: null_mut() };

unsafe extern "C-unwind" fn hide_statement(_: *mut c_void) {
    unsafe extern "C" {
        fn errhidestmt(is_hidden: bool) -> c_int;
    }
    // SAFETY: a context callback runs while a message is being made.
    unsafe { errhidestmt(true) };
}
