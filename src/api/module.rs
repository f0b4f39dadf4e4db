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

#[cfg(feature = "coordinator")]
#[pgrx::pg_guard]
#[allow(unsafe_code, reason = "the postmaster finds the bgworker by this name")]
#[unsafe(no_mangle)]
extern "C-unwind" fn snowflake_worker_main(_argument: pgrx::pg_sys::Datum) {
    bgworker::main::run(generator::shared::cursor());
}

// The symbols that `sql/` names.
crate::pg::export! {
    snowflake_advance, snowflake_reset, snowflake_take_over, snowflake_status, snowflake_encrypt,
    snowflake_decrypt, snowflake_counter_create, snowflake_counter_drop, snowflake_counter_nextval,
    snowflake_counter_reserve, snowflake_counters, snowflake_parse, snowflake_timestamp,
    snowflake_worker_id, snowflake_min_id, snowflake_max_id, snowflake_make, snowflake_settled_id,
    snowflake_settled_id_support, snowflake_writers, snowflake_nextval, snowflake_next_id,
    snowflake_batch, snowflake_lastval, snowflake_generator_support, snowflake_timestamp_support,
    snowflake_id_bound_of_timestamptz, snowflake_id_bound_of_timestamp, snowflake_id_bound_of_date,
    snowflake_convert, snowflake_convert_check, snowflake_keys, snowflake_references,
    snowflake_widen_script, snowflake_widen_abort_script, snowflake_widen, snowflake_widenings,
    snowflake_rewrite, snowflake_mirror, snowflake_create_partitions, snowflake_drop_partitions,
    snowflake_detach_partitions, snowflake_partitions, snowflake_format, snowflake_encode,
    snowflake_decode, snowflake_to_uuid, snowflake_from_uuid,
}
