//! Where the generator meets PostgreSQL.

pub mod admin;
#[cfg_attr(not(feature = "coordinator"), path = "bgworker/absent.rs")]
pub mod bgworker;
mod clock;
pub mod error;
pub mod generate;
mod identity;
pub mod mark;
mod mutex;
pub mod secret_file;
pub mod settings;
mod shmem;
pub mod status;
pub mod transaction;
mod wait;

/// Does nothing unless the library is being preloaded: CREATE EXTENSION,
/// pg_upgrade and the functions that take a layout all work without that.
pub fn init() {
    if !settings::is_preloading() {
        return;
    }
    settings::define::all();
    shmem::request();
    generate::watch_relations();
    bgworker::init();
}
