//! Encrypting IDs, with the key in the second argument or else in `key_file`.

use std::rc::Rc;

use pgrx::{pg_extern, pg_sys};

use super::arguments::Optional;
use super::results::Result;
use crate::id::Id;
use crate::id::cipher::{Cipher, Direction, MAX_KEY_BYTES};
use crate::server::error::{self, Error};
use crate::server::secret_file;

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
        hide_statement();
    }
    Ok(outcome?)
}

fn cipher(key: Optional<1>) -> error::Result<Rc<Cipher>> {
    let Some(bytes) = key.bytes else {
        return key.site.cached(&[], || secret_file::cipher().map(Rc::new));
    };
    let bytes = bytes.at_most(MAX_KEY_BYTES).ok_or(Error::BadKey)?;
    key.site.cached(bytes, || Cipher::new(bytes).map(Rc::new).ok_or(Error::BadKey))
}

/// PostgreSQL logs the statement beside an error, and this one may spell out the
/// key. pgrx offers no `errhidestmt`.
fn hide_statement() {
    // SAFETY: NULL is its value between statements, so every reader allows for it.
    unsafe { pg_sys::debug_query_string = std::ptr::null() };
}
