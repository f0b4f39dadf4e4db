//! Text in the database's encoding.

use std::borrow::Cow;
use std::ffi::CStr;

use pgrx::pg_sys::{self, pg_enc};

fn encoding() -> pg_enc::Type {
    // SAFETY: it returns a global that is valid in every process.
    unsafe { pg_sys::GetDatabaseEncoding() as _ }
}

/// Text of the database, whatever its encoding. Bytes that are no character become U+FFFD.
#[inline]
pub fn in_utf8(text: &[u8]) -> Cow<'_, str> {
    if text.is_ascii() || [pg_enc::PG_UTF8, pg_enc::PG_SQL_ASCII].contains(&encoding()) {
        return String::from_utf8_lossy(text);
    }
    let (terminated, length) = ([text, &[0]].concat(), text.len() as _);
    // SAFETY: the result is a C string: the input itself, or a converted copy.
    unsafe {
        let utf8 =
            pg_sys::pg_server_to_any(terminated.as_ptr().cast(), length, pg_enc::PG_UTF8 as _);
        CStr::from_ptr(utf8).to_string_lossy().into_owned().into()
    }
}

/// `text` in a form that is valid in the database's encoding. Where that is not
/// UTF-8, what is not ASCII is escaped, since converting it could fail.
pub fn printable(text: &str) -> String {
    let is_utf8 = encoding() == pg_enc::PG_UTF8;
    let show = |c: char| match c {
        '\0' => c.escape_unicode().to_string(),
        _ if is_utf8 || c.is_ascii() => c.to_string(),
        _ => c.escape_unicode().to_string(),
    };
    text.chars().map(show).collect()
}
