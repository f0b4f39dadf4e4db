//! Text in the database's encoding.

use std::borrow::Cow;
use std::ffi::{CStr, CString, c_char};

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

/// Text of the database as a string that [`encode`] turns back into the same bytes. Outside UTF-8
/// each byte becomes a character, which loses nothing and leaves ASCII as it is.
pub fn decode(text: &[u8]) -> String {
    match str::from_utf8(text) {
        Ok(text) if text.is_ascii() || encoding() == pg_enc::PG_UTF8 => text.into(),
        _ => text.iter().copied().map(char::from).collect(),
    }
}

/// For what [`decode`] returned, and ASCII.
pub fn encode(text: &str) -> CString {
    let bytes = if text.is_ascii() || encoding() == pg_enc::PG_UTF8 {
        text.into()
    } else {
        text.chars().map(|c| u8::try_from(c).unwrap_or(b'?')).collect::<Vec<_>>()
    };
    CString::new(bytes).expect("text holds no zero byte")
}

/// # Safety
/// `text` must be NULL or a C string.
pub(in crate::pg) unsafe fn from_c(text: *const c_char) -> Option<String> {
    // SAFETY: the caller's promise.
    (!text.is_null()).then(|| decode(unsafe { CStr::from_ptr(text) }.to_bytes()))
}

/// `name` as an identifier, with quotes where it needs them.
pub fn quote(name: &str) -> String {
    let name = encode(name);
    // SAFETY: it returns its argument, or a new C string.
    unsafe { from_c(pg_sys::quote_identifier(name.as_ptr())) }.unwrap_or_default()
}

/// `text` as a string literal, whatever `standard_conforming_strings` is.
pub fn literal(text: &str) -> String {
    // SAFETY: it returns a new C string.
    unsafe { from_c(pg_sys::quote_literal_cstr(encode(text).as_ptr())) }.unwrap_or_default()
}

/// A name that ends in `ending`, with as many whole characters of `stem` as there is room for.
pub fn name_from(stem: &str, ending: &str) -> String {
    let room = (pg_sys::NAMEDATALEN as usize - 1).saturating_sub(encode(ending).count_bytes());
    let stem = encode(stem);
    // SAFETY: the length is that of the text.
    let length = unsafe { pg_sys::pg_mbcliplen(stem.as_ptr(), stem.count_bytes() as _, room as _) };
    decode(&stem.as_bytes()[..length as usize]) + ending
}
