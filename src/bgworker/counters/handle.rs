//! Counters as a backend uses them.

use std::cell::Cell;
use std::ops::Range;

use super::table::Place;
use crate::bgworker::mailbox::{Name, Request};
use crate::bgworker::{link, mailbox};
use crate::error::{Error, Result, require_writable};
use crate::settings;

/// A counter, as one call site remembers it.
pub struct Handle {
    name: Name,
    place: Cell<Option<Place>>,
}

impl Handle {
    pub fn new(name: Name) -> Result<Self> {
        settings::require_preloaded()?;
        let handle = Self { name, place: Cell::new(None) };
        link::require_configured().map_err(|failure| handle.error(failure))?;
        Ok(handle)
    }

    pub fn create(&self, start: i64, step: u32) -> Result<()> {
        require_writable("snowflake_counter_create()")?;
        self.ask(Request::Create { start, step }).map(drop)
    }

    pub fn remove(&self) -> Result<()> {
        require_writable("snowflake_counter_drop()")?;
        self.ask(Request::Drop).map(drop)
    }

    pub fn reserve(&self, count: u64) -> Result<Range<u64>> {
        require_writable("snowflake_counter_reserve()")?;
        self.ask(Request::Reserve { count }).map(|first| first..first + count)
    }

    /// Takes no lock while the range in use lasts.
    pub fn next(&self) -> Result<u64> {
        require_writable("snowflake_counter_nextval()")?;
        self.place.get().and_then(Place::take_quickly).map_or_else(|| self.next_slowly(), Ok)
    }

    /// The counter may be new to this call site, or have moved, or need its next range.
    #[cold]
    fn next_slowly(&self) -> Result<u64> {
        self.place.set(Place::find(&self.name));
        let cached = |place: Place| place.take_quickly().or_else(|| place.take());
        self.place.get().and_then(cached).map_or_else(|| self.ask(Request::Next), Ok)
    }

    #[cold]
    fn ask(&self, request: Request) -> Result<u64> {
        mailbox::ask(self.name, request).map_err(|failure| self.error(failure))
    }

    fn error(&self, failure: crate::coordinator::failure::Failure) -> Error {
        Error::Counter(self.name.to_string(), failure)
    }
}
