//! DISCARD ALL and DISCARD SEQUENCES, after which `lastval()` has no value. A pooler runs
//! DISCARD ALL before it gives a session to the next client.

use std::cell::Cell;
use std::ffi::c_char;

use pgrx::pg_sys::{self, DiscardMode};

use crate::pg::nodes::node::cast;

thread_local! {
    static NEXT_HOOK: Cell<pg_sys::ProcessUtility_hook_type> = const { Cell::new(None) };
    static CALLBACK: Cell<fn()> = const { Cell::new(|| ()) };
}

// Declared here to go without pgrx's guard, which would catch and raise again the error of
// every utility statement. Only its address is used.
unsafe extern "C-unwind" {
    fn standard_ProcessUtility(
        plan: *mut pg_sys::PlannedStmt,
        text: *const c_char,
        is_read_only: bool,
        context: pg_sys::ProcessUtilityContext::Type,
        parameters: pg_sys::ParamListInfo,
        tables: *mut pg_sys::QueryEnvironment,
        to: *mut pg_sys::DestReceiver,
        tag: *mut pg_sys::QueryCompletion,
    );
}

/// Has `callback` run after each from now on. A connection that never asks for that does not
/// pass through the hook.
pub fn on_discard(callback: fn()) {
    CALLBACK.set(callback);
    if NEXT_HOOK.get().is_none() {
        // SAFETY: only this thread uses the hook.
        let next = unsafe { (&raw mut pg_sys::ProcessUtility_hook).replace(Some(on_utility)) };
        NEXT_HOOK.set(next.or(Some(standard_ProcessUtility)));
    }
}

/// It holds nothing with a destructor, so an error may jump over it.
#[allow(clippy::too_many_arguments, reason = "they are PostgreSQL's")]
unsafe extern "C-unwind" fn on_utility(
    plan: *mut pg_sys::PlannedStmt,
    text: *const c_char,
    is_read_only: bool,
    context: pg_sys::ProcessUtilityContext::Type,
    parameters: pg_sys::ParamListInfo,
    tables: *mut pg_sys::QueryEnvironment,
    to: *mut pg_sys::DestReceiver,
    tag: *mut pg_sys::QueryCompletion,
) {
    // SAFETY: PostgreSQL's own arguments, passed on as they came.
    unsafe {
        let discard = cast::<pg_sys::DiscardStmt>((*plan).utilityStmt);
        let (target, next) = (discard.map(|it| it.target), NEXT_HOOK.get());
        next.inspect(|next| next(plan, text, is_read_only, context, parameters, tables, to, tag));
        if matches!(target, Some(DiscardMode::DISCARD_ALL | DiscardMode::DISCARD_SEQUENCES)) {
            pg_sys::panic::pgrx_extern_c_guard(CALLBACK.get());
        }
    }
}
