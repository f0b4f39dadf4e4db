//! Encrypting IDs, with the key in the second argument or else in `key_file`.

use pgrx::pg_sys;

use super::call::Call;
use crate::id::Id;
use crate::id::cipher::{Cipher, Direction, MAX_KEY_BYTES};
use crate::server::error::{Error, Result};
use crate::server::key_file;

export!(snowflake_encrypt, snowflake_decrypt);

fn snowflake_encrypt(call: Call) -> Result<Id> {
    apply(call, Direction::Encrypt)
}

fn snowflake_decrypt(call: Call) -> Result<Id> {
    apply(call, Direction::Decrypt)
}

fn apply(mut call: Call, direction: Direction) -> Result<Id> {
    if call.has_argument(1) {
        return apply_with_key(call, direction).inspect_err(|_| hide_statement());
    }
    let id = call.id(0)?;
    Ok(call.cached(&[], |_| key_file::cipher())?.apply(direction, id))
}

fn apply_with_key(mut call: Call, direction: Direction) -> Result<Id> {
    let id = call.id(0)?;
    let key = call.bytes(1, MAX_KEY_BYTES).ok_or(Error::BadKey)?;
    Ok(call.cached(key, |_| Cipher::new(key).ok_or(Error::BadKey))?.apply(direction, id))
}

/// PostgreSQL logs the statement beside an error, and this one may spell out the
/// key. pgrx offers no `errhidestmt`.
fn hide_statement() {
    // SAFETY: NULL is its value between statements, so every reader allows for it.
    unsafe { pg_sys::debug_query_string = std::ptr::null() };
}
