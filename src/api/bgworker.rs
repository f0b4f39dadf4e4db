//! The bgworker's entry point.

use pgrx::{pg_guard, pg_sys};

use crate::bgworker::main;
use crate::generator::shared;

#[pg_guard]
#[allow(unsafe_code, reason = "the postmaster finds it by its name")]
#[unsafe(no_mangle)]
extern "C-unwind" fn snowflake_worker_main(_argument: pg_sys::Datum) {
    main::run(shared::cursor());
}
