//! Carries PostgreSQL's errors through Rust, with all their fields.
//!
//! pgrx turns an error into a panic, and raises it again from the few fields that it knows. That
//! loses the context, the names of the table and the constraint, a user's own SQLSTATE, and text that
//! is not UTF-8. So each function that can wait, or run a user's code, is declared with
//! [`guarded!`] instead, which keeps the `ErrorData` while the stack unwinds.
//!
//! The unwinding still ends in one of pgrx's guards, which begins to report an error of its own.
//! PostgreSQL then calls the context callbacks, and ours throws the kept error in its place.

use std::any::Any;
use std::cell::Cell;
use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::ptr::{from_ref, null_mut};

use pgrx::pg_sys::panic::CaughtError;
use pgrx::pg_sys::{self, ErrorContextCallback, ErrorData, MemoryContext};

use super::{memory, text};
use crate::pg::sys::local::Override;

/// Declares functions of PostgreSQL whose errors stay whole.
macro_rules! guarded {
    ($($(#[$meta:meta])* fn $name:ident($($argument:ident: $type:ty),* $(,)?) $(-> $result:ty)?;)+) => {$(
        $(#[$meta])*
        #[allow(non_snake_case, clippy::too_many_arguments, reason = "they are PostgreSQL's")]
        unsafe fn $name($($argument: $type),*) $(-> $result)? {
            unsafe extern "C-unwind" {
                fn $name($($argument: $type),*) $(-> $result)?;
            }
            // SAFETY: the closure only calls PostgreSQL, with arguments that our caller vouches for.
            unsafe { $crate::pg::sys::error::guard(|| $name($($argument),*)) }
        }
    )+};
}
pub(in crate::pg) use guarded;

thread_local! {
    /// The error that is unwinding the stack.
    static UNWINDING: Cell<Option<Kept>> = const { Cell::new(None) };
    static IS_SEALED: Cell<bool> = const { Cell::new(false) };
}

/// Runs `work`, which panics if it calls a [`guarded!`] function or begins a subtransaction. So
/// nothing in it can roll back, or change a setting with SQL.
pub(in crate::pg) fn sealed<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: the flag lasts as long as this thread, and only this thread uses it.
    let _flag = unsafe { Override::new(IS_SEALED.with(Cell::as_ptr), true) };
    work()
}

pub(in crate::pg) fn assert_not_sealed() {
    assert!(!IS_SEALED.get(), "this may not wait or run SQL here");
}

/// # Safety
/// An error jumps over `call`, so it must hold nothing with a destructor. It must not panic.
pub(in crate::pg) unsafe fn guard<T>(call: impl FnOnce() -> T) -> T {
    assert_not_sealed();
    // SAFETY: the caller promises what `try_call` needs.
    unsafe { try_call(call) }
}

/// Reports a message of ours. It returns only if the level is below ERROR.
///
/// # Safety
/// Each string in `data` must be NULL, or a C string in the database's encoding.
pub(super) unsafe fn throw(mut data: ErrorData) {
    unsafe extern "C-unwind" {
        fn ThrowErrorData(data: *mut ErrorData);
    }
    // SAFETY: the closure only calls PostgreSQL, which copies the strings.
    unsafe { try_call(|| ThrowErrorData(&mut data)) }
}

/// `PG_TRY`, and a `PG_CATCH` that unwinds.
///
/// # Safety
/// As for [`guard`].
unsafe fn try_call<T>(call: impl FnOnce() -> T) -> T {
    let mut result = None;
    // SAFETY: the jump buffer is PostgreSQL's handler only until this frame puts the outer one back.
    // After a jump there is an error to copy, and `result` has not been written.
    unsafe {
        let outer = (pg_sys::PG_exception_stack, pg_sys::error_context_stack);
        let callers_memory = pg_sys::CurrentMemoryContext;
        cee_scape::call_with_sigsetjmp(false, |handler| {
            pg_sys::PG_exception_stack = from_ref(handler).cast_mut().cast();
            result = Some(call());
            0
        });
        (pg_sys::PG_exception_stack, pg_sys::error_context_stack) = outer;
        result.unwrap_or_else(|| {
            let memory = memory::create(pg_sys::TopMemoryContext, c"snowflake_id error");
            pg_sys::CurrentMemoryContext = memory;
            let data = pg_sys::CopyErrorData();
            pg_sys::CurrentMemoryContext = callers_memory;
            pg_sys::FlushErrorState();
            Kept { data, memory }.unwind()
        })
    }
}

/// An error in a memory context of its own, which no rollback frees.
struct Kept {
    data: *mut ErrorData,
    memory: MemoryContext,
}

/// The payload of a panic whose error is in [`UNWINDING`].
struct Unwinding;

impl Kept {
    fn unwind(self) -> ! {
        static mut RETHROW: ErrorContextCallback =
            ErrorContextCallback { previous: null_mut(), callback: Some(rethrow), arg: null_mut() };
        UNWINDING.set(Some(self));
        // SAFETY: the entry is static. Whoever catches the error puts the real stack back.
        unsafe { pg_sys::error_context_stack = &raw mut RETHROW };
        resume_unwind(Box::new(Unwinding))
    }
}

impl Drop for Kept {
    fn drop(&mut self) {
        // SAFETY: nothing else points into the context, and deleting one cannot fail.
        unsafe { pg_sys::MemoryContextDelete(self.memory) };
    }
}

unsafe extern "C-unwind" fn rethrow(_: *mut c_void) {
    unsafe extern "C-unwind" {
        fn ReThrowError(data: *mut ErrorData) -> !;
    }
    let Some(error) = UNWINDING.take().map(ManuallyDrop::new) else { return };
    // SAFETY: a context callback may throw, and this frame has nothing to drop. ErrorContext deletes
    // its children when the error has been handled.
    unsafe {
        pg_sys::FlushErrorState();
        pg_sys::MemoryContextSetParent(error.memory, pg_sys::ErrorContext);
        ReThrowError(error.data)
    }
}

/// What has ended some work early: an error of PostgreSQL or of ours, or a panic.
pub struct Caught {
    code: i32,
    pub message: String,
    pub context: Option<String>,
    cause: Result<Kept, Box<dyn Any + Send>>,
}

impl Caught {
    /// Whether its SQLSTATE begins with `prefix`.
    pub fn is(&self, prefix: &str) -> bool {
        let digit = |code: i32, place: usize| ((code >> (6 * place)) & 0x3f) as u8 + b'0';
        (0..prefix.len()).map(|place| digit(self.code, place)).eq(prefix.bytes())
    }

    pub fn is_any(&self, prefixes: &[&str]) -> bool {
        prefixes.iter().any(|prefix| self.is(prefix))
    }

    pub fn raise(self) -> ! {
        match self.cause {
            Ok(error) => error.unwind(),
            Err(payload) => resume_unwind(payload),
        }
    }
}

/// # Safety
/// After an error, the caller must roll back the subtransaction that `work` ran in.
pub(in crate::pg) unsafe fn catch<T>(work: impl FnOnce() -> T) -> Result<T, Caught> {
    // SAFETY: the entries of the stack belong to our callers, and outlive this call.
    let _contexts =
        unsafe { Override::new(&raw mut pg_sys::error_context_stack, pg_sys::error_context_stack) };
    catch_unwind(AssertUnwindSafe(work)).map_err(|payload| {
        if let Some(error) = UNWINDING.take().filter(|_| payload.is::<Unwinding>()) {
            // SAFETY: the data lasts as long as `error`, and its texts are NULL or C strings.
            let (code, [message, context]) = unsafe {
                let data = &*error.data;
                (data.sqlerrcode, [data.message, data.context].map(|it| text::from_c(it)))
            };
            let message = message.unwrap_or_default();
            return Caught { code, message, context, cause: Ok(error) };
        }
        let (code, message) = match payload.downcast_ref() {
            Some(CaughtError::PostgresError(report)) => (report.sql_error_code(), report.message()),
            _ => (pgrx::PgSqlErrorCode::ERRCODE_INTERNAL_ERROR, "internal error"),
        };
        Caught { code: code as i32, message: message.into(), context: None, cause: Err(payload) }
    })
}
