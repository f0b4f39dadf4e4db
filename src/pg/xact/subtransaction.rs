//! Subtransactions: to catch an error, to undo what others' code did, and to let go of locks.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::ptr::null;

use pgrx::PgSqlErrorCode;
use pgrx::pg_sys::{self, panic::CaughtError};

/// An error of PostgreSQL, after the rollback that cleans up behind it.
pub struct Caught {
    code: PgSqlErrorCode,
    pub message: String,
    error: Box<CaughtError>,
}

impl Caught {
    /// Whether its SQLSTATE begins with `prefix`.
    pub fn is(&self, prefix: &str) -> bool {
        let digits = (0..5).map(|place| ((self.code as i32 >> (6 * place)) & 0x3f) as u8 + b'0');
        digits.take(prefix.len()).eq(prefix.bytes())
    }

    pub fn raise(self) -> ! {
        resume_unwind(self.error)
    }
}

/// Runs `work`, and keeps what it did if `keeps` says so. It catches no cancel.
pub fn run<T>(work: impl FnOnce() -> T, keeps: impl FnOnce(&T) -> bool) -> Result<T, Caught> {
    // SAFETY: this is the protocol of PL/pgSQL's exception blocks. Wrappers lend their resources
    // to closures, so whatever the rollback releases is out of reach by then.
    let outcome = unsafe {
        let (memory, owner) = (pg_sys::CurrentMemoryContext, pg_sys::CurrentResourceOwner);
        pg_sys::BeginInternalSubTransaction(null());
        let outcome = catch_unwind(AssertUnwindSafe(work));
        if outcome.as_ref().is_ok_and(keeps) {
            pg_sys::ReleaseCurrentSubTransaction();
        } else {
            pg_sys::RollbackAndReleaseCurrentSubTransaction();
        }
        (pg_sys::CurrentMemoryContext, pg_sys::CurrentResourceOwner) = (memory, owner);
        outcome
    };
    outcome.map_err(|payload| {
        let error = payload.downcast::<CaughtError>().unwrap_or_else(|ours| resume_unwind(ours));
        match &*error {
            CaughtError::PostgresError(report)
                if report.sql_error_code() != PgSqlErrorCode::ERRCODE_QUERY_CANCELED =>
            {
                let (code, message) = (report.sql_error_code(), report.message().into());
                Caught { code, message, error }
            }
            _ => resume_unwind(error),
        }
    })
}

/// Runs `work`, and undoes it.
pub fn tried<T>(work: impl FnOnce() -> T) -> Result<T, Caught> {
    run(work, |_| false)
}

/// As [`tried`], but passes errors on.
pub fn undone<T>(work: impl FnOnce() -> T) -> T {
    tried(work).unwrap_or_else(|error| error.raise())
}
