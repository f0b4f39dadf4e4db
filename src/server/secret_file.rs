//! Secrets that the settings point to.

use std::fs::File;
use std::io::{self, Read};

use super::error::{Error, Result};
use super::settings;
use crate::id::cipher::Cipher;

const MAX_FILE_BYTES: u64 = 1024;

/// The cipher for the key in `snowflake_id.key_file`.
pub fn cipher() -> Result<Cipher> {
    settings::require_defined()?;
    let path = settings::KEY_FILE.get().ok_or(Error::KeyFile("The setting is empty.".into()))?;
    // The path is left out of errors: it may be a key put in the wrong place.
    let text = read(&path).map_err(|error| match error.kind() {
        io::ErrorKind::InvalidData | io::ErrorKind::FileTooLarge => Error::BadKeyInFile,
        _ => Error::KeyFile(format!("The file cannot be read: {error}.")),
    })?;
    Cipher::from_hex(&text).ok_or(Error::BadKeyInFile)
}

/// A small text file, less any byte-order mark and final line break. A relative
/// path starts at the data directory.
pub(super) fn read(path: &str) -> io::Result<String> {
    let text = io::read_to_string(File::open(path)?.take(MAX_FILE_BYTES + 1))?;
    if text.len() as u64 > MAX_FILE_BYTES {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    Ok(text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).to_owned())
}
