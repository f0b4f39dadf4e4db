//! A number that is taken when the planning of a query begins, and kept until it ends.

use std::cell::Cell;
use std::ffi::{c_char, c_int};

use pgrx::pg_sys::{self, ParamListInfo, PlannedStmt, Query};

thread_local! {
    static TAKE: Cell<fn() -> u16> = const { Cell::new(|| 0) };
    static TAKEN: Cell<Option<u16>> = const { Cell::new(None) };
    static NEXT_HOOK: Cell<pg_sys::planner_hook_type> = const { Cell::new(None) };
}

// Declared here to go without pgrx's guard, which would catch and raise again the error of
// every query.
unsafe extern "C-unwind" {
    fn standard_planner(
        query: *mut Query,
        text: *const c_char,
        options: c_int,
        parameters: ParamListInfo,
    ) -> *mut PlannedStmt;
}

/// Has `take` run before the planning of each query from now on.
pub fn at_each_start(take: fn() -> u16) {
    TAKE.set(take);
    if NEXT_HOOK.get().is_none() {
        // SAFETY: only this thread uses the hook.
        let next = unsafe { (&raw mut pg_sys::planner_hook).replace(Some(plan)) };
        NEXT_HOOK.set(next.or(Some(standard_planner)));
    }
}

/// For the query that is being planned. `None` if that began before [`at_each_start`].
pub fn taken() -> Option<u16> {
    TAKEN.get()
}

/// It holds nothing with a destructor, so an error may jump over it.
unsafe extern "C-unwind" fn plan(
    query: *mut Query,
    text: *const c_char,
    options: c_int,
    parameters: ParamListInfo,
) -> *mut PlannedStmt {
    // SAFETY: PostgreSQL's own arguments, passed on as they came.
    unsafe {
        let outer = TAKEN.replace(Some(pg_sys::panic::pgrx_extern_c_guard(TAKE.get())));
        let planned = NEXT_HOOK.get().unwrap_or(standard_planner)(query, text, options, parameters);
        TAKEN.set(outer);
        planned
    }
}
