//! Our types as results of entry points.

use std::fmt;

use pgrx::datum::{Interval, TimestampWithTimeZone};

use crate::error::Error;
use crate::id::{Id, UnixMillis, WorkerId};
use crate::pg::fmgr::results::returned_as;
use crate::pg::sys::text::printable;
use crate::pg::{Instant, encode};

/// What an entry point returns. In one, `?` raises the error at once. pgrx would
/// raise a returned error by `panic!`, whose hook adds a backtrace to the detail.
pub type Result<T, E = Raised> = std::result::Result<T, E>;

pub enum Raised {}

impl<E: Into<Error>> From<E> for Raised {
    fn from(error: E) -> Self {
        error.into().raise()
    }
}

impl fmt::Display for Raised {
    fn fmt(&self, _: &mut fmt::Formatter) -> fmt::Result {
        match *self {}
    }
}

/// The rows of a function that returns a table.
pub type Rows<T> = pgrx::iter::TableIterator<'static, T>;

/// A span of time, as an `interval`.
pub struct Millis(pub i64);

/// Text for a reader.
pub struct Printable(pub String);

/// Text that came from the database, and goes back as the same bytes.
pub struct Stored(pub String);

/// Text that is valid in every encoding, and needs no heap.
pub struct Ascii(pub crate::id::encoding::Text);

returned_as! {
    Id => i64: |id| id.get();
    WorkerId => i32 as "integer": |worker| worker.0.cast_signed();
    UnixMillis => TimestampWithTimeZone: |time| Instant::of(time).0;
    Instant => TimestampWithTimeZone: |time| time.0;
    Stored => String as "text": |Stored(text)| encode(&text).as_bytes();
    Millis => Interval: |Millis(span)| Interval::from_micros(span.saturating_mul(1000));
    Printable => String as "text": |Printable(text)| encode(&printable(&text)).as_bytes();
    Ascii => String as "text": |Ascii(text)| text.as_slice();
}
