//! ZooKeeper as a store: a persistent node for each entry, holding the number
//! and then the note. Ephemeral nodes would not do, since a horizon must outlive
//! its holder's session.

use std::rc::Rc;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use zookeeper_client::{Acl, Acls, AuthId, Client, CreateMode, Error, Permission};

use super::{Entry, Key, Store, Version};
use crate::coordinator::driver::Driver;
use crate::coordinator::endpoint::{Endpoint, bad_url};
use crate::coordinator::failure::{Failure, Kind, Result};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');

pub struct ZooKeeper {
    client: Client,
    /// The URL's path, then the namespace.
    root: String,
    has_password: bool,
    driver: Rc<Driver>,
}

/// At least one.
pub fn hosts(endpoint: &Endpoint) -> Vec<&str> {
    endpoint.location.split('/').next().unwrap_or_default().split(',').collect()
}

impl ZooKeeper {
    pub fn connect(endpoint: &Endpoint, turn: usize, driver: Rc<Driver>) -> Result<Self> {
        endpoint.refuse_options(false)?;
        let parts = endpoint.location.split('/').skip(1).filter(|part| !part.is_empty());
        let root = parts.chain([&*endpoint.namespace]).flat_map(|part| ["/", part]).collect();

        let mut connector = Client::connector().with_fail_eagerly();
        if let Some(password) = &endpoint.password {
            let user = endpoint.user.as_deref().unwrap_or("snowflake_id");
            connector = connector.with_auth("digest", format!("{user}:{password}").as_bytes());
        }
        let hosts = hosts(endpoint);
        let connecting = connector.connect(hosts[turn % hosts.len()]);
        let client = driver.wait(async { connecting.await.map_err(failure) })?;
        Ok(Self { client, root, has_password: endpoint.password.is_some(), driver })
    }

    fn path(&self, key: Key) -> String {
        format!("{}/{}/{}", self.root, key.kind(), utf8_percent_encode(&key.name(), ESCAPED))
    }

    /// Who may use a new node.
    async fn rights(&self, path: &str, parent: &str) -> Result<Vec<Acl>, Error> {
        if !self.has_password {
            return Ok(Acls::anyone_all().to_vec());
        }
        let mut rights = Acls::creator_all().to_vec();
        if path.len() < self.root.len() {
            // Above the namespace, so that another fleet can make its own beside it.
            rights.push(Acl::new(Permission::CREATE | Permission::READ, AuthId::anyone()));
        } else if path.len() > self.root.len() {
            // While the password is being changed, the parent names both.
            let (inherited, _) = self.client.get_acl(parent).await?;
            rights.extend(inherited.into_iter().filter(|acl| acl.scheme() != "world"));
        }
        Ok(rights)
    }

    /// Creates the node, after those of its ancestors that are missing.
    async fn create(&self, path: &str, data: &[u8]) -> Result<(), Error> {
        let (parent, _) = path.rsplit_once('/').unwrap_or_default();
        let attempt = async || {
            let rights = self.rights(path, parent).await?;
            let options = CreateMode::Persistent.with_acls(Acls::new(&rights));
            self.client.create(path, data, &options).await.map(drop)
        };
        match attempt().await {
            Err(Error::NoNode) if !parent.is_empty() => {}
            outcome => return outcome,
        }
        match Box::pin(self.create(parent, &[])).await {
            Ok(()) | Err(Error::NodeExists) => attempt().await,
            failed => failed,
        }
    }

    /// A node that is closed to us is no outage as long as the namespace is open.
    async fn failure_of_node(&self, error: Error) -> Failure {
        if error == Error::NoAuth && self.client.get_data(&self.root).await.is_ok() {
            return Failure::rejected("this user lacks a right on the node");
        }
        failure(error)
    }

    async fn get(&self, key: Key<'_>) -> Result<Option<(Entry, Version)>> {
        // A follower's answer may be stale without the sync.
        let path = self.path(key);
        let (synced, node) = (self.client.sync(&path), self.client.get_data(&path));
        synced.await.map_err(failure)?;
        let (data, stat) = match node.await {
            Err(Error::NoNode) => return Ok(None),
            Err(error) => return Err(self.failure_of_node(error).await),
            Ok(node) => node,
        };
        let parse = || {
            let (number, note) = str::from_utf8(&data).ok()?.split_once(' ')?;
            Some(Entry { number: number.parse().ok()?, note: note.into() })
        };
        Ok(Some((parse().ok_or_else(|| key.unreadable())?, Version(stat.version.into()))))
    }

    async fn put(&self, key: Key<'_>, old: Option<Version>, entry: &Entry) -> Result<bool> {
        let (path, data) = (self.path(key), format!("{} {}", entry.number, entry.note));
        let written = match old {
            // The 32-bit version has wrapped to the value that matches any other.
            Some(Version(-1)) => {
                let detail = format!("The node of {key} has used up its versions; recreate it.");
                return Err(Kind::Inconsistent.because(detail));
            }
            Some(Version(version)) => {
                self.client.set_data(&path, data.as_bytes(), Some(version as i32)).await.map(drop)
            }
            None => self.create(&path, data.as_bytes()).await,
        };
        match written {
            Err(Error::BadVersion | Error::NoNode | Error::NodeExists) => Ok(false),
            Err(error) => Err(self.failure_of_node(error).await),
            Ok(()) => Ok(true),
        }
    }
}

impl Store for ZooKeeper {
    fn read(&mut self, key: Key) -> Result<Option<(Entry, Version)>> {
        self.driver.wait(self.get(key))
    }

    fn compare_and_set(&mut self, key: Key, old: Option<Version>, entry: &Entry) -> Result<bool> {
        self.driver.wait(self.put(key, old, entry))
    }

    /// ZooKeeper cannot add, so this compares and sets until it wins.
    fn add(&mut self, key: Key, amount: i64, least: &Entry) -> Result<Option<i64>> {
        self.driver.wait(async {
            while let Some((mut entry, version)) = self.get(key).await?
                && entry.note == least.note
                && (least.number..=i64::MAX - amount).contains(&entry.number)
            {
                entry.number += amount;
                if self.put(key, Some(version), &entry).await? {
                    return Ok(Some(entry.number));
                }
            }
            Ok(None)
        })
    }

    fn remove(&mut self, key: Key) -> Result<bool> {
        self.driver.wait(async {
            match self.client.delete(&self.path(key), None).await {
                Err(Error::NoNode) => Ok(false),
                Err(error) => Err(self.failure_of_node(error).await),
                Ok(()) => Ok(true),
            }
        })
    }

    /// ZooKeeper does not tell clients whether `forceSync` is on. Any password
    /// opens a session, so this reads the namespace to try it.
    fn check(&mut self) -> Result<()> {
        self.driver.wait(async {
            match self.client.get_data(&self.root).await {
                Ok(_) | Err(Error::NoNode) => Ok(()),
                Err(error) => Err(failure(error)),
            }
        })
    }
}

fn failure(error: Error) -> Failure {
    match error {
        Error::BadArguments(fault) => bad_url(&format!("has a bad host or path: {fault}")),
        Error::NoAuth => Kind::Unreachable.because("ZooKeeper refuses this user and password."),
        Error::NotEmpty | Error::QuotaExceeded => Failure::rejected(&error.to_string()),
        error => Failure::of_call(error),
    }
}
