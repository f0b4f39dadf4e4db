//! Where the generator meets PostgreSQL.

pub mod admin;
mod clock;
#[cfg(feature = "coordinator")]
pub mod coordination;
pub mod error;
pub mod generate;
mod guc;
pub mod high_water;
mod identity;
pub mod key_file;
mod mutex;
pub mod settings;
mod shmem;
pub mod status;
pub mod transaction;
mod wait;
mod written_marks;

use pgrx::pg_sys;

/// Does nothing unless the library is being preloaded: CREATE EXTENSION,
/// pg_upgrade and the functions that take a layout all work without that.
pub fn init() {
    if !preloading() {
        return;
    }
    guc::define();
    settings::note_preloaded();
    shmem::request();
    generate::watch_relations();
    #[cfg(feature = "coordinator")]
    coordination::init();
}

fn preloading() -> bool {
    // SAFETY: a flag that only this process's main thread writes.
    unsafe { pg_sys::process_shared_preload_libraries_in_progress }
}
