//! A store that connects when needed, and again after a failure.
//!
//! Of several hosts it stays with the one that last worked. It moves to the next
//! when that one refuses a connection, breaks it, or stops answering.

use std::rc::Rc;
use std::time::{Duration, Instant};

use super::driver::{Driver, TIME_LIMIT};
use super::failure::{Failure, Result};
use super::store::addresses::Addresses;
use super::store::{Entry, Key, Store, Version};

/// A smart shutdown waits for every client, and so does DROP DATABASE. If the
/// store is this very server, a lasting connection would block both for ever.
const LIFETIME: Duration = Duration::from_secs(3);

/// For connecting to one of several hosts, so that a caller outlasts one that hangs.
const QUICK_LIMIT: Duration = Duration::from_secs(1);

/// What the process that owns a [`Connection`] does for it.
#[derive(Clone, Copy)]
pub struct Owner {
    /// Called every few milliseconds while waiting for the store. False ends the wait.
    pub may_go_on: fn() -> bool,
    /// A password that overrides the URL's, asked for at each connect.
    pub password: fn() -> Result<Option<String>>,
}

pub struct Connection {
    url: String,
    owner: Owner,
    live: Option<Live>,
    /// Counts the hosts that have failed, and so names the one to try next.
    turn: usize,
    /// No host met [`QUICK_LIMIT`], so each gets the whole time limit.
    is_slow: bool,
    driver: Rc<Driver>,
}

struct Live {
    store: Box<dyn Store>,
    addresses: Addresses,
    since: Instant,
}

impl Connection {
    /// A fault in `url` shows when the store is used.
    pub fn new(url: &str, owner: Owner) -> Self {
        let driver = Rc::new(Driver::new(owner.may_go_on));
        Self { url: url.into(), owner, live: None, turn: 0, is_slow: false, driver }
    }

    /// Returns how long an open connection may still stay.
    pub fn close_if_old(&mut self) -> Option<Duration> {
        self.live.take_if(|live| live.since.elapsed() >= LIFETIME);
        self.live.as_ref().map(|live| LIFETIME.saturating_sub(live.since.elapsed()))
    }

    /// Gives all the calls in `work` together no more than `limit`.
    pub fn within<T>(&mut self, limit: Duration, work: impl FnOnce(&mut Self) -> T) -> T {
        Rc::clone(&self.driver).within(limit, || work(self))
    }

    fn connect(&mut self) -> Result<Live> {
        let addresses = Addresses::parse(&self.url, (self.owner.password)()?)?;
        let limit = if addresses.count() == 1 || self.is_slow { TIME_LIMIT } else { QUICK_LIMIT };
        let mut causes: Vec<Failure> = Vec::new();
        for _ in 0..addresses.count() {
            let start = Instant::now();
            // Each connection is checked, since the store may have restarted with other settings.
            let connect = || {
                let mut store = addresses.connect(self.turn, &self.driver)?;
                store.check().map(|()| store)
            };
            match self.driver.within(limit, connect) {
                Ok(store) => {
                    self.is_slow = start.elapsed() > QUICK_LIMIT / 2;
                    return Ok(Live { store, addresses, since: Instant::now() });
                }
                Err(failure) if causes.contains(&failure) => {}
                Err(failure) => causes.push(failure),
            }
            self.turn += 1;
        }
        self.is_slow = true;
        let failure = causes.into_iter().reduce(Failure::and).expect("there is a host");
        Err(addresses.redact(failure))
    }

    fn once<T>(&mut self, call: impl Fn(&mut dyn Store) -> Result<T>) -> Result<T> {
        let mut live = self.live.take().map_or_else(|| self.connect(), Ok)?;
        let outcome = self.driver.within(TIME_LIMIT, || call(&mut *live.store));
        let outcome = outcome.map_err(|failure| live.addresses.redact(failure));
        match &outcome {
            Err(failure) if failure.is_outage() => self.turn += 1,
            _ => self.live = Some(live),
        }
        outcome
    }

    /// For a call that does no harm if it is applied twice. It is repeated on the
    /// next host, or on the only one if an old connection to that broke in good time.
    fn with_retry<T>(&mut self, call: impl Fn(&mut dyn Store) -> Result<T>) -> Result<T> {
        let (was_open, start) = (self.live.is_some(), Instant::now());
        let live = self.live.take().map_or_else(|| self.connect(), Ok)?;
        let has_other_host = self.live.insert(live).addresses.count() > 1;
        let outcome = self.once(&call);
        let is_worthwhile = has_other_host || was_open && start.elapsed() < TIME_LIMIT;
        match outcome {
            Err(failure) if failure.is_outage() && is_worthwhile => self.once(&call),
            outcome => outcome,
        }
    }
}

impl Store for Connection {
    fn read(&mut self, key: Key) -> Result<Option<(Entry, Version)>> {
        self.with_retry(|store| store.read(key))
    }

    /// A repeat would report our own write as another's.
    fn compare_and_set(&mut self, key: Key, old: Option<Version>, entry: &Entry) -> Result<bool> {
        self.once(|store| store.compare_and_set(key, old, entry))
    }

    /// A repeat only leaves a gap.
    fn add(&mut self, key: Key, amount: i64, least: &Entry) -> Result<Option<i64>> {
        self.with_retry(|store| store.add(key, amount, least))
    }

    /// A repeat could remove an entry that was made in between.
    fn remove(&mut self, key: Key) -> Result<bool> {
        self.once(|store| store.remove(key))
    }

    fn check(&mut self) -> Result<()> {
        self.with_retry(|store| store.check())
    }
}
