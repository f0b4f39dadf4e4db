//! What an ID is and how one is made. Nothing here knows of PostgreSQL.

pub mod cipher;
pub mod claim;
pub mod clock_watch;
pub mod encoding;
pub mod feed;
pub mod generator;
pub mod layout;
pub mod mark;
pub mod throttle;
pub mod time;
pub mod uuid;
pub mod word;
pub mod written_marks;

pub use self::cipher::Cipher;
pub use self::encoding::{Format, Undecodable};
pub use self::feed::Reach;
pub use self::generator::{Cursor, Permit};
pub use self::layout::{BadLayout, Layout, SERIAL_KEYS};
pub use self::mark::{Fingerprint, Mark, MarkStore, Rules};
pub use self::time::{POSTGRES_EPOCH, UnixMillis};
pub use self::word::Word;

/// A snowflake ID: a 64-bit integer that is not negative.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Id(u64);

impl Id {
    pub const LOWEST: Self = Self(0);

    /// `None` for a negative number.
    pub fn new(value: i64) -> Option<Self> {
        u64::try_from(value).ok().map(Self)
    }

    /// `None` for a number wider than 63 bits.
    fn from_bits(bits: u128) -> Option<Self> {
        i64::try_from(bits).ok().and_then(Self::new)
    }

    pub fn get(self) -> i64 {
        self.0.cast_signed()
    }
}

/// The datacenter and machine fields read as one number, the datacenter high.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WorkerId(pub u32);
