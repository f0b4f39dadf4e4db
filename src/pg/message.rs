//! Errors and warnings.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

use pgrx::PgSqlErrorCode;
use pgrx::pg_sys::{self, ErrorContextCallback, panic::ErrorReport};

use super::Override;
use super::text::printable;

pub struct Report {
    code: PgSqlErrorCode,
    message: String,
    detail: Option<String>,
    pub hint: String,
}

pub fn report(code: PgSqlErrorCode, message: impl Into<String>) -> Report {
    Report { code, message: message.into(), detail: None, hint: String::new() }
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
        let error = ErrorReport::new(self.code, printable(&self.message), "snowflake_id");
        let mut error = error.set_hint(printable(&self.hint));
        if let Some(detail) = self.detail {
            error = error.set_detail(printable(&detail));
        }
        std::panic::resume_unwind(Box::new(error))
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
