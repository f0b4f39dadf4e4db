//! Secrets that the settings point to.

use std::fs::File;
use std::io::{self, Read};

use super::{KEY_FILE, require_defined};
use crate::error::{Error, Result};
use crate::id::Cipher;

const MAX_FILE_BYTES: u64 = 1024;

/// The cipher for the key in `snowflake_id.key_file`.
pub fn cipher() -> Result<Cipher> {
    require_defined()?;
    let path = KEY_FILE.get().ok_or(Error::KeyFile("The setting is empty.".into()))?;
    // The path is left out of errors: it may be a key put in the wrong place.
    let text = read(&path).map_err(|error| match error.kind() {
        io::ErrorKind::InvalidData | io::ErrorKind::FileTooLarge => {
            Error::BadKeyInFile(format!("The file cannot be used: {error}."))
        }
        _ => Error::KeyFile(format!("The file cannot be read: {error}.")),
    })?;
    Cipher::from_hex(&text).ok_or(Error::BadKeyInFile("The file holds something else.".into()))
}

/// A small text file, less any byte-order mark and final line break. A relative
/// path starts at the data directory.
pub fn read(path: &str) -> io::Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    // PowerShell writes it, with a byte-order mark. Without one, ASCII has zero bytes in it.
    if matches!(bytes[..], [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [0, _, 0, ..] | [_, 0, _, 0, ..]) {
        let reason = "it is in UTF-16; save it as UTF-8";
        return Err(io::Error::new(io::ErrorKind::InvalidData, reason));
    }
    let text = io::read_to_string(&bytes[..])?;
    Ok(text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).to_owned())
}
