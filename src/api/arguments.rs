//! Our types as arguments of entry points.

use crate::error::{Error, Result};
use crate::generator::binding::database_layout;
use crate::id::{BadLayout, Id, Layout, UnixMillis, layout};
use crate::pg::fmgr::arguments::taken_as;
use crate::pg::{Instant, Optional, in_utf8};

taken_as! {
    Id => "bigint": |value| Id::new(value).unwrap_or_else(|| Error::NegativeId(value).raise());
    UnixMillis => "timestamptz": |micros| Instant(micros).millis();
    Instant => "timestamptz": |micros| Instant(micros);
}

/// The layout that the argument names or, without one, the database's.
#[inline]
pub fn layout<const N: usize>(given: Optional<N>) -> Result<Layout> {
    let Some(text) = given.bytes else { return given.site.cached(&[], database_layout) };
    let text = text.at_most(layout::MAX_TEXT_BYTES);
    let text = text.ok_or_else(|| Error::BadLayout(BadLayout::too_long()))?;
    given.site.cached(text, || in_utf8(text).parse().map_err(Error::BadLayout))
}

/// A form with a layout argument is immutable, and may be in a stored index. So it dates every number.
pub fn first_dated_id<const N: usize>(layout: &Layout, given: Optional<N>) -> Id {
    if given.bytes.is_some() { Id::LOWEST } else { layout.first_dated_id() }
}
