//! ZooKeeper as a store: a persistent node for each entry, holding the number
//! and then the note. Ephemeral nodes would not do, since a horizon must outlive
//! its holder's session.

use std::rc::Rc;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use zookeeper_client::{Acls, Client, CreateMode, CreateOptions, Error};

use crate::coordinator::driver::Driver;
use crate::coordinator::endpoint::{Endpoint, bad_url};
use crate::coordinator::failure::{Failure, Kind, Result};
use crate::coordinator::store::{Entry, Key, Store, Version};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');

pub struct ZooKeeper {
    client: Client,
    /// The URL's path, then the namespace.
    root: String,
    /// With a password, only its owner may read or change a node.
    creation: CreateOptions<'static>,
    driver: Rc<Driver>,
}

impl ZooKeeper {
    pub fn connect(endpoint: &Endpoint, driver: Rc<Driver>) -> Result<Self> {
        endpoint.refuse_options(false)?;
        let (hosts, path) = endpoint.location.split_once('/').unwrap_or((&endpoint.location, ""));
        let parts = path.split('/').filter(|part| !part.is_empty());
        let root = parts.chain([&*endpoint.namespace]).flat_map(|part| ["/", part]).collect();

        let mut connector = Client::connector().with_fail_eagerly();
        let mut acls = Acls::anyone_all();
        if let Some(password) = &endpoint.password {
            let user = endpoint.user.as_deref().unwrap_or("snowflake_id");
            connector = connector.with_auth("digest", format!("{user}:{password}").as_bytes());
            acls = Acls::creator_all();
        }
        let client = driver.wait(async { connector.connect(hosts).await.map_err(failure) })?;
        Ok(Self { client, root, creation: CreateMode::Persistent.with_acls(acls), driver })
    }

    fn folder(&self, key: Key) -> String {
        format!("{}/{}", self.root, key.kind())
    }

    fn path(&self, key: Key) -> String {
        format!("{}/{}", self.folder(key), utf8_percent_encode(&key.name(), ESCAPED))
    }

    async fn get(&self, key: Key<'_>) -> Result<Option<(Entry, Version)>> {
        // A follower's answer may be stale without the sync.
        let path = self.path(key);
        let (synced, node) = (self.client.sync(&path), self.client.get_data(&path));
        synced.await.map_err(failure)?;
        let (data, stat) = match node.await {
            Err(Error::NoNode) => return Ok(None),
            node => node.map_err(failure)?,
        };
        let parse = || {
            let (number, note) = str::from_utf8(&data).ok()?.split_once(' ')?;
            Some(Entry { number: number.parse().ok()?, note: note.into() })
        };
        Ok(Some((parse().ok_or_else(|| key.unreadable())?, Version(stat.version.into()))))
    }

    async fn put(&self, key: Key<'_>, expected: Option<Version>, entry: &Entry) -> Result<bool> {
        let (path, data) = (self.path(key), format!("{} {}", entry.number, entry.note));
        let written = match expected {
            // The 32-bit version has wrapped to the value that matches any other.
            Some(Version(-1)) => {
                let detail = format!("The node of {key} has used up its versions; make it anew.");
                return Err(Kind::Inconsistent.because(detail));
            }
            Some(Version(version)) => {
                self.client.set_data(&path, data.as_bytes(), Some(version as i32)).await.map(drop)
            }
            None => {
                self.client.mkdir(&self.folder(key), &self.creation).await.map_err(failure)?;
                self.client.create(&path, data.as_bytes(), &self.creation).await.map(drop)
            }
        };
        match written {
            Err(Error::BadVersion | Error::NoNode | Error::NodeExists) => Ok(false),
            written => written.map(|()| true).map_err(failure),
        }
    }
}

impl Store for ZooKeeper {
    fn read(&mut self, key: Key) -> Result<Option<(Entry, Version)>> {
        self.driver.wait(self.get(key))
    }

    fn compare_and_set(
        &mut self,
        key: Key,
        expected: Option<Version>,
        entry: &Entry,
    ) -> Result<bool> {
        self.driver.wait(self.put(key, expected, entry))
    }

    /// ZooKeeper cannot add, so this compares and sets until it wins.
    fn add(&mut self, key: Key, amount: i64) -> Result<i64> {
        self.driver.wait(async {
            loop {
                let (mut entry, version) = self.get(key).await?.ok_or_else(Failure::missing)?;
                entry.number = entry.number.checked_add(amount).ok_or_else(Failure::exhausted)?;
                if self.put(key, Some(version), &entry).await? {
                    return Ok(entry.number);
                }
            }
        })
    }

    /// ZooKeeper does not tell clients whether `forceSync` is on. Any password
    /// opens a session, so this reads the namespace to try it.
    fn hazards(&mut self) -> Result<Vec<String>> {
        self.driver.wait(async {
            match self.client.get_data(&self.root).await {
                Ok(_) | Err(Error::NoNode) => Ok(Vec::new()),
                Err(error) => Err(failure(error)),
            }
        })
    }
}

fn failure(error: Error) -> Failure {
    match error {
        Error::BadArguments(fault) => bad_url(&format!("has a bad host or path: {fault}")),
        Error::NoAuth => Kind::Unreachable.because("ZooKeeper refuses this user and password."),
        error => Failure::of_call(error),
    }
}
