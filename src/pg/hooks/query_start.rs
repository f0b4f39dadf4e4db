//! A number that is taken when the planning of a query begins, and kept until it ends.

use std::cell::Cell;
use std::ffi::{c_char, c_int};

use pgrx::pg_guard;
use pgrx::pg_sys::{self, ParamListInfo as Given, Query};

use crate::pg::sys::{Override, error};

thread_local! {
    static TAKE: Cell<fn() -> u16> = const { Cell::new(|| 0) };
    static TAKEN: Cell<Option<u16>> = const { Cell::new(None) };
    static NEXT_HOOK: Cell<pg_sys::planner_hook_type> = const { Cell::new(None) };
}

type Plan = *mut pg_sys::PlannedStmt;
type Text = *const c_char;

unsafe extern "C-unwind" {
    fn standard_planner(query: *mut Query, text: Text, flags: c_int, with: Given) -> Plan;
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

#[pg_guard]
unsafe extern "C-unwind" fn plan(query: *mut Query, text: Text, flags: c_int, with: Given) -> Plan {
    let next = NEXT_HOOK.get().unwrap_or(standard_planner);
    // SAFETY: the cell lasts as long as this thread. The next hook gets PostgreSQL's own arguments.
    unsafe {
        let _taken = Override::new(TAKEN.with(Cell::as_ptr), Some(TAKE.get()()));
        error::guard(|| next(query, text, flags, with))
    }
}
