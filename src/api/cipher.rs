//! Encrypting IDs, with the key in the second argument or else in `key_file`.

use std::ptr::{null, null_mut};
use std::rc::Rc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use pgrx::{pg_extern, pg_sys};

use super::arguments::Optional;
use super::results::Result;
use crate::error;
use crate::error::Error;
use crate::id::Id;
use crate::id::cipher::{Cipher, Direction, MAX_KEY_BYTES};
use crate::settings::secret_file;

export!(snowflake_encrypt, snowflake_decrypt);

// These take a plain bigint, so that the error for a negative one passes through
// `apply` and keeps the key out of the log.

#[pg_extern(sql = false)]
fn snowflake_encrypt(id: i64, key: Optional<'_, 1>) -> Result<Id> {
    apply(Direction::Encrypt, id, key)
}

#[pg_extern(sql = false)]
fn snowflake_decrypt(id: i64, key: Optional<'_, 1>) -> Result<Id> {
    apply(Direction::Decrypt, id, key)
}

fn apply(direction: Direction, id: i64, key: Optional<1>) -> Result<Id> {
    let id = Id::new(id).ok_or(Error::NegativeId(id));
    let outcome = id.and_then(|id| Ok(cipher(key)?.apply(direction, id)));
    if outcome.is_err() && key.bytes.is_some() {
        hide_source();
    }
    Ok(outcome?)
}

fn cipher(key: Optional<1>) -> error::Result<Rc<Cipher>> {
    let Some(bytes) = key.bytes else {
        return key.site.cached(&[], || secret_file::cipher().map(Rc::new));
    };
    let bytes = bytes.at_most(MAX_KEY_BYTES).ok_or(Error::BadKey)?;
    key.site.cached(bytes, || {
        warn_if_hex(bytes);
        Cipher::new(bytes).map(Rc::new).ok_or(Error::BadKey)
    })
}

/// Such a key works, but gives other results than the same digits in `key_file`.
fn warn_if_hex(key: &[u8]) {
    static HAS_WARNED: AtomicBool = AtomicBool::new(false);
    if key.len() == MAX_KEY_BYTES
        && key.iter().all(u8::is_ascii_hexdigit)
        && !HAS_WARNED.swap(true, Relaxed)
    {
        let source = hide_source();
        pgrx::warning!(
            "the key is 32 hex digits, which are taken as 32 bytes of text; if they stand for 16 \
             bytes, put \\x before them, which gives other results"
        );
        // SAFETY: the statement and its callers are still running.
        unsafe { (pg_sys::debug_query_string, pg_sys::error_context_stack) = source };
    }
}

/// PostgreSQL adds the statement to a message in the log, and as context the statement of
/// each function that is running. Any of them may spell out the key, and pgrx offers no
/// `errhidestmt` or `errhidecontext`. Returns what it hid. After an error, whoever catches
/// it puts the context back.
fn hide_source() -> (*const std::ffi::c_char, *mut pg_sys::ErrorContextCallback) {
    // SAFETY: NULL is their value between statements, so every reader allows for it.
    unsafe {
        (
            (&raw mut pg_sys::debug_query_string).replace(null()),
            (&raw mut pg_sys::error_context_stack).replace(null_mut()),
        )
    }
}
