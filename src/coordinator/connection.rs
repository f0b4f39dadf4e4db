//! A store that connects when needed, and again after a failure.

use std::rc::Rc;
use std::time::{Duration, Instant};

use super::driver::{Driver, TIME_LIMIT};
use super::endpoint::Endpoint;
use super::failure::{Failure, Result};
use super::store::{self, Entry, Key, Store, Version};

/// A smart shutdown waits for every client, and so does DROP DATABASE. If the
/// store is this very server, a lasting connection would block both for ever.
const LIFETIME: Duration = Duration::from_secs(3);

/// What the process that owns a [`Connection`] does for it.
#[derive(Clone, Copy)]
pub struct Host {
    /// Called every few milliseconds while waiting for the store.
    pub handle_signals: fn(),
    /// A password that overrides the URL's, asked for at each connect.
    pub password: fn() -> Result<Option<String>>,
}

pub struct Connection {
    url: String,
    host: Host,
    live: Option<Live>,
    driver: Rc<Driver>,
}

struct Live {
    store: Box<dyn Store>,
    password: Option<String>,
    since: Instant,
}

impl Connection {
    /// A fault in `url` shows when the store is used.
    pub fn new(url: &str, host: Host) -> Result<Self> {
        let driver = Rc::new(Driver::new(host.handle_signals)?);
        Ok(Self { url: url.into(), host, live: None, driver })
    }

    pub fn close_if_old(&mut self) {
        self.live.take_if(|live| live.since.elapsed() >= LIFETIME);
    }

    fn connect(&self) -> Result<Live> {
        let mut endpoint = Endpoint::parse(&self.url)?;
        endpoint.password = (self.host.password)()?.or(endpoint.password);
        let store = store::connect(&endpoint, &self.driver);
        let store = store.map_err(|failure| redact(failure, &endpoint.password))?;
        Ok(Live { store, password: endpoint.password, since: Instant::now() })
    }

    fn once<T>(&mut self, call: impl Fn(&mut dyn Store) -> Result<T>) -> Result<T> {
        let mut live = self.live.take().map_or_else(|| self.connect(), Ok)?;
        match call(&mut *live.store) {
            Err(failure) if failure.is_outage() => Err(redact(failure, &live.password)),
            outcome => {
                self.live = Some(live);
                outcome
            }
        }
    }

    /// For a call that does no harm if it is applied twice. It is repeated if
    /// an open connection broke, but not after using up its time.
    fn with_retry<T>(&mut self, call: impl Fn(&mut dyn Store) -> Result<T>) -> Result<T> {
        let (was_open, start) = (self.live.is_some(), Instant::now());
        match self.once(&call) {
            Err(failure) if failure.is_outage() && was_open && start.elapsed() < TIME_LIMIT => {
                self.once(&call)
            }
            outcome => outcome,
        }
    }
}

impl Store for Connection {
    fn read(&mut self, key: Key) -> Result<Option<(Entry, Version)>> {
        self.with_retry(|store| store.read(key))
    }

    /// A repeat would report our own write as another's.
    fn compare_and_set(
        &mut self,
        key: Key,
        expected: Option<Version>,
        entry: &Entry,
    ) -> Result<bool> {
        self.once(|store| store.compare_and_set(key, expected, entry))
    }

    /// A repeat only leaves a gap.
    fn add(&mut self, key: Key, amount: i64) -> Result<i64> {
        self.with_retry(|store| store.add(key, amount))
    }

    fn hazards(&mut self) -> Result<Vec<String>> {
        self.with_retry(|store| store.hazards())
    }
}

/// A server may echo what it was sent, as Redis does with an unknown command.
fn redact(failure: Failure, password: &Option<String>) -> Failure {
    match password {
        Some(password) => Failure { detail: failure.detail.replace(password, "***"), ..failure },
        None => failure,
    }
}
