//! IDs as text.

use arrayvec::ArrayVec;
use data_encoding::{Encoding, Specification};
use jiff::tz::Offset;
use once_cell::sync::Lazy;

use super::Id;
use super::layout::Parts;

/// The longest text, spaces and hyphens included, that is worth decoding.
pub const MAX_TEXT_BYTES: usize = 64;

/// An ID in ASCII.
pub type Text = ArrayVec<u8, 40>;

/// Base32 works on whole bytes: ten of them make sixteen characters, of which
/// an ID fills the last thirteen.
const BLOCK_BYTES: usize = 10;
const BLOCK_LENGTH: usize = 16;

static CROCKFORD: Lazy<Encoding> = Lazy::new(|| {
    let mut spec = Specification::new();
    spec.symbols.push_str("0123456789ABCDEFGHJKMNPQRSTVWXYZ");
    spec.translate.from.push_str("abcdefghjkmnpqrstvwxyzOoIiLl");
    spec.translate.to.push_str("ABCDEFGHJKMNPQRSTVWXYZ001111");
    spec.encoding().expect("the alphabet has 32 distinct symbols")
});

/// Both have a fixed width and an alphabet in ASCII order, so they sort like IDs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Base32,
    Base62,
}

/// Why text is no ID.
#[derive(Debug, PartialEq, Eq)]
pub enum Undecodable {
    /// Short text is refused too: with a character lost it would be another ID.
    Length,
    Character,
    Overflow,
}

impl Format {
    pub fn from_name(name: &str) -> Option<Self> {
        [Self::Base32, Self::Base62]
            .into_iter()
            .find(|it| name.trim().eq_ignore_ascii_case(it.name()))
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Base32 => "base32",
            Self::Base62 => "base62",
        }
    }

    pub fn encode(self, id: Id) -> Text {
        let mut block = [b'0'; BLOCK_LENGTH];
        match self {
            Self::Base32 => {
                let bytes = u128::from(id.0).to_be_bytes();
                CROCKFORD.encode_mut(&bytes[bytes.len() - BLOCK_BYTES..], &mut block);
            }
            Self::Base62 => {
                let used = base62::encode_bytes(id.0, &mut block).expect("63 bits fit the block");
                block.rotate_left(used);
            }
        }
        block[BLOCK_LENGTH - self.length()..].iter().copied().collect()
    }

    pub fn decode(self, text: &str) -> Result<Id, Undecodable> {
        let mut block = [b'0'; BLOCK_LENGTH];
        let digits = &mut block[BLOCK_LENGTH - self.length()..];
        let text = text.trim();
        if text.len() == digits.len() && text.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
            digits.copy_from_slice(text.as_bytes());
        } else {
            digits.copy_from_slice(self.without_separators(text)?.as_bytes());
        }
        let value = match self {
            Self::Base32 => {
                let mut bytes = [0; size_of::<u128>()];
                let low = &mut bytes[size_of::<u128>() - BLOCK_BYTES..];
                CROCKFORD.decode_mut(&block, low).ok().map(|_| u128::from_be_bytes(bytes))
            }
            Self::Base62 => base62::decode(digits).ok(),
        };
        Id::from_bits(value.ok_or(Undecodable::Character)?).ok_or(Undecodable::Overflow)
    }

    /// Base32 is made to be read aloud and printed in groups. Word processors turn its
    /// hyphens into dashes, and may add soft ones.
    #[cold]
    fn without_separators(self, text: &str) -> Result<String, Undecodable> {
        let is_dash = |c| matches!(c, '-' | '\u{ad}' | '\u{2010}'..='\u{2015}' | '\u{2212}');
        let symbols =
            text.replace(|c: char| self == Self::Base32 && (c.is_whitespace() || is_dash(c)), "");
        match symbols.len() {
            _ if !symbols.is_ascii() => Err(Undecodable::Character),
            length if length != self.length() => Err(Undecodable::Length),
            _ => Ok(symbols),
        }
    }

    pub fn length(self) -> usize {
        match self {
            Self::Base32 => 13,
            Self::Base62 => 11,
        }
    }
}

/// Time in UTC, worker and sequence, for people. `None` beyond the year 9999.
pub fn readable(parts: &Parts) -> Option<Text> {
    let time = Offset::UTC.to_datetime(parts.created_at.to_timestamp()?);
    // As one number, which prints several times as fast as strftime.
    let digits = [time.month(), time.day(), time.hour(), time.minute(), time.second()]
        .into_iter()
        .fold(i64::from(time.year()), |digits, pair| digits * 100 + i64::from(pair));
    let (mut text, mut number) = (Text::new(), itoa::Buffer::new());
    let digits = number.format(digits * 1000 + i64::from(time.millisecond()));
    text.try_extend_from_slice(digits.as_bytes()).ok()?;
    for field in [parts.worker.0, parts.sequence] {
        text.push(b'-');
        text.try_extend_from_slice(number.format(field).as_bytes()).ok()?;
    }
    Some(text)
}
