//! Text in the database's encoding.

use std::borrow::Cow;
use std::ffi::{CStr, CString, c_char};

use pgrx::pg_sys::{self, Oid, pg_enc};

use super::memory;

/// In a database that is not in UTF-8, a byte above ASCII is kept as this private character plus its
/// value. A real conversion could fail, or give other bytes on the way back.
const BYTES: u32 = 0x10_ff00;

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

/// `text` with an escape in place of each character that a reader would not see.
pub fn printable(text: &str) -> String {
    let is_seen = |c: char| match c {
        _ if c.is_ascii() => c == '\n' || !c.is_control(),
        // After a letter, a combining mark is left as it is.
        _ => byte_of(c).is_some() || format!("a{c}").escape_debug().count() == 2,
    };
    let show = |c: char| if is_seen(c) { c.to_string() } else { c.escape_default().to_string() };
    text.chars().map(show).collect()
}

/// Text of the database as a string that [`encode`] turns back into the same bytes.
pub fn decode(text: &[u8]) -> String {
    let character = |&byte: &u8| match byte {
        0..0x80 => char::from(byte),
        _ => char::from_u32(BYTES + u32::from(byte)).expect("it is a private character"),
    };
    match str::from_utf8(text) {
        Ok(text) if text.is_ascii() || encoding() == pg_enc::PG_UTF8 => text.into(),
        _ => text.iter().map(character).collect(),
    }
}

fn byte_of(character: char) -> Option<u8> {
    u8::try_from(u32::from(character).checked_sub(BYTES)?).ok().filter(|byte| !byte.is_ascii())
}

/// Any text, as valid text of the database. A character that its encoding lacks becomes an escape.
pub fn encode(text: &str) -> CString {
    if text.is_ascii() || encoding() == pg_enc::PG_UTF8 {
        return CString::new(text).expect("text holds no zero byte");
    }
    let mut bytes = Vec::new();
    for c in text.chars() {
        let byte = byte_of(c).or(u8::try_from(c).ok().filter(u8::is_ascii));
        let known = byte.map(|byte| vec![byte]).or_else(|| converted(c));
        bytes.extend(known.unwrap_or_else(|| c.escape_unicode().to_string().into()));
    }
    // A message may quote only the start of a name, and cut a character in two.
    let mut done = 0;
    while done < bytes.len() {
        let rest = &bytes[done..];
        // SAFETY: it reads no more than that many bytes.
        done += unsafe {
            pg_sys::pg_encoding_verifymbstr(encoding() as _, rest.as_ptr().cast(), rest.len() as _)
        } as usize;
        bytes.get_mut(done).into_iter().for_each(|byte| *byte = b'?');
    }
    CString::new(bytes).expect("text holds no zero byte")
}

/// `None` if the database's encoding lacks it, or the catalog cannot be read now.
fn converted(character: char) -> Option<Vec<u8>> {
    let (from, to) = (pg_enc::PG_UTF8 as _, encoding() as _);
    let (mut source, mut target) = ([0; 5], [0; 32]);
    let length = character.encode_utf8(&mut source).len() as _;
    // SAFETY: the catalog is read only in a transaction. The target has room for four bytes for each
    // of the source's and a terminator, which is all that a conversion may need.
    let count = unsafe {
        let function =
            pg_sys::IsTransactionState().then(|| pg_sys::FindDefaultConversionProc(from, to));
        let function = function.filter(|function| *function != Oid::INVALID)?;
        let (source, room, target) = (source.as_mut_ptr(), target.len() as _, target.as_mut_ptr());
        pg_sys::pg_do_encoding_conversion_buf(
            function, from, to, source, length, target, room, true,
        )
    };
    Some(CStr::from_bytes_until_nul(&target).ok().filter(|_| count == length)?.to_bytes().into())
}

/// # Safety
/// `text` must be NULL or a C string.
pub(in crate::pg) unsafe fn from_c(text: *const c_char) -> Option<String> {
    // SAFETY: the caller's promise.
    (!text.is_null()).then(|| decode(unsafe { CStr::from_ptr(text) }.to_bytes()))
}

/// The text that `make` returns, after which its memory is freed. NULL gives an empty text.
///
/// # Safety
/// `make` must return NULL or a C string, and keep no pointer to what it allocates.
pub(in crate::pg) unsafe fn fetch(make: impl FnOnce() -> *const c_char) -> String {
    // SAFETY: the string is copied before its memory goes, and the caller keeps nothing else there.
    unsafe { memory::scratch(|| from_c(make())) }.unwrap_or_default()
}

/// `name` as an identifier, with quotes where it needs them.
pub fn quote(name: &str) -> String {
    let name = encode(name);
    // SAFETY: it returns its argument, or a new C string.
    unsafe { fetch(|| pg_sys::quote_identifier(name.as_ptr())) }
}

/// `text` as a string literal, whatever `standard_conforming_strings` is.
pub fn literal(text: &str) -> String {
    // SAFETY: it returns a new C string.
    unsafe { fetch(|| pg_sys::quote_literal_cstr(encode(text).as_ptr())) }
}

/// A name that ends in `ending`, with as many whole characters of `stem` as there is room for.
pub fn name_from(stem: &str, ending: &str) -> String {
    let room = (pg_sys::NAMEDATALEN as usize - 1).saturating_sub(encode(ending).count_bytes());
    let stem = encode(stem);
    // SAFETY: the length is that of the text.
    let length = unsafe { pg_sys::pg_mbcliplen(stem.as_ptr(), stem.count_bytes() as _, room as _) };
    decode(&stem.as_bytes()[..length as usize]) + ending
}
