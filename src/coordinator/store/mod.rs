//! What leases and counters need of a store. Each real store is one module here,
//! and one kind of [`addresses::Addresses`].

pub(super) mod addresses;
pub(super) mod postgres;
mod redis;
mod zookeeper;

use std::fmt;
use std::str::FromStr;

use super::failure::{Failure, Kind, Result};
use crate::id::WorkerId;

/// Begins every note. A reader refuses any other, so a later format is safe
/// from this release.
const FORMAT: &str = "v1";

#[derive(Clone, Copy, Debug)]
pub enum Key<'a> {
    Lease(WorkerId),
    Counter(&'a str),
}

impl Key<'_> {
    pub(super) fn kind(&self) -> &'static str {
        match self {
            Self::Lease(_) => "lease",
            Self::Counter(_) => "counter",
        }
    }

    /// Any text: a store must quote or bind it.
    pub(super) fn name(&self) -> String {
        match self {
            Self::Lease(worker) => worker.0.to_string(),
            Self::Counter(name) => (*name).to_owned(),
        }
    }

    pub(super) fn unreadable(&self) -> Failure {
        Kind::Inconsistent
            .because(format!("The store's entry for {self} is not in format {FORMAT}."))
    }
}

impl fmt::Display for Key<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} \"{}\"", self.kind(), self.name())
    }
}

/// A number that a store can add to, and a note that it does not interpret.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub number: i64,
    pub note: String,
}

impl Entry {
    /// `fields` are words with single spaces between them.
    pub(super) fn new(number: i64, fields: fmt::Arguments) -> Self {
        Self { number, note: format!("{FORMAT} {fields}") }
    }

    /// The `n`th field of the note, from 0.
    pub(super) fn field<T: FromStr>(&self, key: Key, n: usize) -> Result<T> {
        let mut words = self.note.split(' ');
        let word = if words.next() == Some(FORMAT) { words.nth(n) } else { None };
        word.and_then(|word| word.parse().ok()).ok_or_else(|| key.unreadable())
    }
}

/// Changes with every compare-and-set of an entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Version(pub i64);

/// Each call is atomic, and a write is durable once it returns. A write that
/// fails with [`Kind::Unreachable`] may have been applied, or be applied later.
pub trait Store {
    fn read(&mut self, key: Key) -> Result<Option<(Entry, Version)>>;

    /// Writes `entry` if the key is at `old`, where `None` means absent.
    fn compare_and_set(&mut self, key: Key, old: Option<Version>, entry: &Entry) -> Result<bool>;

    /// Adds a positive `amount` to the number, and returns the sum. `None` means that
    /// nothing changed: the entry is absent, its note is not that of `least`, its
    /// number is below that of `least` (which is -1 or more), or the sum would overflow.
    fn add(&mut self, key: Key, amount: i64, least: &Entry) -> Result<Option<i64>>;

    /// Says whether there was such an entry.
    fn remove(&mut self, key: Key) -> Result<bool>;

    /// Fails if the store does not answer, or tells of a setting that can lose acknowledged writes.
    fn check(&mut self) -> Result<()>;
}
