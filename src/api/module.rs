//! What makes the library an extension.

use crate::pg::process;
use crate::{bgworker, generator, settings};

pgrx::pg_module_magic!(name, version);

// The install script is these files in this order, for cargo-pgrx and for the Makefile.
pgrx::extension_sql_file!("../../sql/functions.sql", bootstrap);
pgrx::extension_sql_file!("../../sql/feed.sql");
pgrx::extension_sql_file!("../../sql/planner.sql", requires = ["feed"]);
pgrx::extension_sql_file!("../../sql/schema.sql", finalize);

/// Runs in the postmaster if the library is preloaded, and otherwise in each backend
/// that uses it. It must not raise an error: pg_upgrade loads the library to try it.
#[pgrx::pg_guard]
pub extern "C-unwind" fn _PG_init() {
    process::note_loading();
    if settings::load::all() && process::is_preloaded() {
        generator::shared::request();
        generator::feed::plans::watch();
        bgworker::init();
    }
}
