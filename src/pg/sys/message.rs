//! Errors and warnings.

use std::ffi::{CString, c_int, c_void};
use std::ptr::null_mut;

use pgrx::PgSqlErrorCode;
use pgrx::pg_sys::{self, ErrorContextCallback};

use super::error;
use super::text::{encode, printable};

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

/// Declares an enumeration of errors, with each one's report beside it.
macro_rules! errors {
    (pub enum $name:ident $(<$life:lifetime>)? {
        $($(#[$meta:meta])* $variant:ident $(($($field:ident: $type:ty),+))? => $report:expr;)+
    }) => {
        pub enum $name $(<$life>)? {
            $($(#[$meta])* $variant $(($($type),+))?),+
        }

        impl $(<$life>)? $name $(<$life>)? {
            #[cold]
            pub fn raise(self) -> ! {
                self.report().raise()
            }

            pub fn report(self) -> Report {
                match self {
                    $(Self::$variant $(($($field),+))? => $report),+
                }
            }
        }
    };
}
pub(crate) use errors;

pub fn not_ready(message: impl Into<String>) -> Report {
    report(PgSqlErrorCode::ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, message)
}

pub fn bad_argument(message: impl Into<String>) -> Report {
    report(PgSqlErrorCode::ERRCODE_INVALID_PARAMETER_VALUE, message)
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

    pub fn raise(self) -> ! {
        self.send(pg_sys::PGERROR);
        unreachable!("an error does not return")
    }

    pub fn warn(self) {
        self.send(pg_sys::WARNING);
    }

    pub fn notify(self) {
        self.send(pg_sys::NOTICE);
    }

    fn send(self, level: u32) {
        let texts = [Some(self.message), self.detail, Some(self.hint).filter(|it| !it.is_empty())];
        let texts = texts.map(|text| text.map(|text| encode(&printable(&text))));
        let pointer =
            |text: &Option<CString>| text.as_ref().map_or(null_mut(), |it| it.as_ptr().cast_mut());
        let mut data =
            pg_sys::ErrorData { funcname: c"snowflake_id".as_ptr(), ..Default::default() };
        (data.elevel, data.sqlerrcode) = (level as _, self.code as _);
        [data.message, data.detail, data.hint] = texts.each_ref().map(pointer);
        // SAFETY: `encode` made the strings, and `texts` outlives the call.
        unsafe { error::throw(data) };
    }
}

/// For a statement that may spell out a secret. No message that `work` reports shows its source.
pub fn without_source<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: the entry is static. After an error, whoever catches it puts the real stack back.
    unsafe {
        let stack = (&raw mut pg_sys::error_context_stack).replace(&raw mut NO_SOURCE);
        let result = work();
        pg_sys::error_context_stack = stack;
        result
    }
}

/// PostgreSQL logs the statement with a message, and as context the statement of each function
/// that is running. In place of the stack of contexts, this entry keeps both out.
static mut NO_SOURCE: ErrorContextCallback =
    ErrorContextCallback { previous: null_mut(), callback: Some(hide_statement), arg: null_mut() };

unsafe extern "C-unwind" fn hide_statement(_: *mut c_void) {
    unsafe extern "C" {
        fn errhidestmt(is_hidden: bool) -> c_int;
    }
    // SAFETY: a context callback runs while a message is being made.
    unsafe { errhidestmt(true) };
}
