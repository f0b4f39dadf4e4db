//! A keyed permutation of IDs: FF1 (NIST SP 800-38G) over 63 binary digits,
//! high bit first, with an empty tweak.

use aes::{Aes128, Aes256};
use fpe::ff1::{FF1, FlexibleNumeralString};

use super::Id;

const RADIX: u32 = 2;
const DIGITS: u32 = 63;

pub const MAX_KEY_BYTES: usize = 32;

#[derive(Clone, Copy)]
pub enum Direction {
    Encrypt,
    Decrypt,
}

/// A key's schedule. It has no `Debug`, so that it cannot reach a log.
pub enum Cipher {
    Aes128(Box<FF1<Aes128>>),
    Aes256(Box<FF1<Aes256>>),
}

impl Cipher {
    /// `None` unless the key has 16 or 32 bytes.
    pub fn new(key: &[u8]) -> Option<Self> {
        match key.len() {
            16 => Some(Self::Aes128(FF1::new(key, RADIX).ok()?.into())),
            32 => Some(Self::Aes256(FF1::new(key, RADIX).ok()?.into())),
            _ => None,
        }
    }

    /// Takes hex digits in either case, with white space anywhere and perhaps
    /// the prefix `\x` or `0x`.
    pub fn from_hex(text: &str) -> Option<Self> {
        let digits: String = text.to_ascii_lowercase().split_whitespace().collect();
        let digits = digits.trim_start_matches("\\x").trim_start_matches("0x");
        Self::new(&data_encoding::HEXLOWER.decode(digits.as_bytes()).ok()?)
    }

    pub fn apply(&self, direction: Direction, id: Id) -> Id {
        let digits: Vec<u16> = (0..DIGITS).rev().map(|bit| (id.0 >> bit & 1) as u16).collect();
        let input = FlexibleNumeralString::from(digits);
        let output = match (self, direction) {
            (Self::Aes128(ff1), Direction::Encrypt) => ff1.encrypt(&[], &input),
            (Self::Aes128(ff1), Direction::Decrypt) => ff1.decrypt(&[], &input),
            (Self::Aes256(ff1), Direction::Encrypt) => ff1.encrypt(&[], &input),
            (Self::Aes256(ff1), Direction::Decrypt) => ff1.decrypt(&[], &input),
        };
        let digits = Vec::from(output.expect("63 binary digits are valid input for FF1"));
        Id(digits.into_iter().fold(0, |bits, digit| bits << 1 | u64::from(digit)))
    }
}
