//! A keyed permutation of IDs: FF1 (NIST SP 800-38G) over 63 binary digits,
//! high bit first, with an empty tweak.

use aes::{Aes128, Aes256};
use fpe::ff1::{FF1, NumeralString, Operations};

use super::Id;

const RADIX: u32 = 2;
const DIGITS: usize = 63;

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
        let input = Bits { value: id.0, count: DIGITS };
        let output = match (self, direction) {
            (Self::Aes128(ff1), Direction::Encrypt) => ff1.encrypt(&[], &input),
            (Self::Aes128(ff1), Direction::Decrypt) => ff1.decrypt(&[], &input),
            (Self::Aes256(ff1), Direction::Encrypt) => ff1.encrypt(&[], &input),
            (Self::Aes256(ff1), Direction::Decrypt) => ff1.decrypt(&[], &input),
        };
        Id(output.expect("63 binary digits are valid input for FF1").value)
    }
}

/// Binary digits in one word. The library's own strings of digits use big integers,
/// which take some twenty times as long as the cipher itself.
#[derive(Clone, Copy)]
struct Bits {
    value: u64,
    count: usize,
}

impl Bits {
    fn lowest(count: usize, of: u64) -> Self {
        Self { value: of & ((1 << count) - 1), count }
    }
}

/// Of a big-endian number, modulo 2^64.
fn low_word(bytes: impl Iterator<Item = u8>) -> u64 {
    bytes.fold(0, |word, byte| word << 8 | u64::from(byte))
}

impl NumeralString for Bits {
    type Ops = Self;

    fn is_valid(&self, radix: u32) -> bool {
        radix == RADIX
    }

    fn numeral_count(&self) -> usize {
        self.count
    }

    fn split(&self) -> (Self, Self) {
        let low = self.count.div_ceil(2);
        (Self::lowest(self.count - low, self.value >> low), Self::lowest(low, self.value))
    }

    fn concat(high: Self, low: Self) -> Self {
        Self { value: high.value << low.count | low.value, count: high.count + low.count }
    }
}

impl Operations for Bits {
    type Bytes = [u8; 4];

    fn numeral_count(&self) -> usize {
        self.count
    }

    fn to_be_bytes(&self, _radix: u32, length: usize) -> Self::Bytes {
        assert_eq!(length, size_of::<Self::Bytes>(), "half an ID takes four bytes");
        (self.value as u32).to_be_bytes()
    }

    fn add_mod_exp(self, other: impl Iterator<Item = u8>, _radix: u32, count: usize) -> Self {
        Self::lowest(count, self.value.wrapping_add(low_word(other)))
    }

    fn sub_mod_exp(self, other: impl Iterator<Item = u8>, _radix: u32, count: usize) -> Self {
        Self::lowest(count, self.value.wrapping_sub(low_word(other)))
    }
}
