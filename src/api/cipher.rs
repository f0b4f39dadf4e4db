//! Encrypting IDs, with the key in the second argument or else in `key_file`.

use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use pgrx::pg_extern;

use super::results::Result;
use crate::error::{self, Error};
use crate::id::cipher::{Direction, MAX_KEY_BYTES};
use crate::id::{Cipher, Id};
use crate::pg::sys::message::without_source;
use crate::pg::{Optional, warning};
use crate::settings::secret_file;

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
    match id.and_then(|id| Ok(cipher(key)?.apply(direction, id))) {
        Err(error) if key.bytes.is_some() => without_source(|| error.raise()),
        outcome => Ok(outcome?),
    }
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
    let is_hex = key.len() == MAX_KEY_BYTES && key.iter().all(u8::is_ascii_hexdigit);
    if is_hex && !HAS_WARNED.swap(true, Relaxed) {
        let message = "the key is 32 hex digits, which are taken as 32 bytes of text";
        let hint = "If they stand for 16 bytes, put \\x before them, which gives other results.";
        without_source(|| warning(message).hint(hint).warn());
    }
}
