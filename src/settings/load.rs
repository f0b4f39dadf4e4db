//! What loading the library does to the settings.

use std::sync::atomic::Ordering::Relaxed;

use super::{IS_DEFINED, PREFIX, define, late, lines};
use crate::pg::sys::process;
use crate::pg::xact::guc;

/// Returns false, and defines nothing, if another copy of the library has done so.
pub fn all() -> bool {
    let Some(placeholders) = guc::placeholders(PREFIX) else { return false };
    IS_DEFINED.store(true, Relaxed);
    if process::is_preloaded() {
        lines::note_names_at_start(placeholders.iter().map(|placeholder| &*placeholder.name));
        define::all();
    } else {
        late::replace(&placeholders);
    }
    true
}
