//! From the setting `snowflake_id.coordinator` to a connection with one of its hosts.

use std::rc::Rc;

use super::Store;
use super::postgres::{self, Postgres};
use super::redis::Redis;
use super::zookeeper::{self, ZooKeeper};
use crate::coordinator::driver::Driver;
use crate::coordinator::endpoint::{Endpoint, bad_url};
use crate::coordinator::failure::{Failure, Result};

const MAX_URL_BYTES: usize = 4096;

/// A store's hosts, and what it takes to connect to them.
pub enum Addresses {
    Postgres(postgres::Options),
    Redis(Endpoint),
    ZooKeeper(Endpoint),
}

impl Addresses {
    /// `password` overrides any in `url`.
    pub fn parse(url: &str, password: Option<String>) -> Result<Self> {
        if url.len() > MAX_URL_BYTES {
            return Err(bad_url(&format!("is longer than {MAX_URL_BYTES} bytes")));
        }
        if url.split("://").next().is_some_and(|scheme| scheme.contains('=')) {
            return postgres::Options::from_keywords(url, password).map(Self::Postgres);
        }
        let mut endpoint = Endpoint::parse(url)?;
        endpoint.password = password.or(endpoint.password);
        match endpoint.scheme.as_str() {
            "postgresql" | "postgres" => postgres::Options::from_url(endpoint).map(Self::Postgres),
            "redis" | "rediss" => Ok(Self::Redis(endpoint)),
            "zookeeper" => Ok(Self::ZooKeeper(endpoint)),
            _ => Err(bad_url("must begin with postgresql://, redis://, rediss:// or zookeeper://")),
        }
    }

    /// At least 1.
    pub fn count(&self) -> usize {
        match self {
            Self::Postgres(options) => options.host_count(),
            Self::Redis(_) => 1,
            Self::ZooKeeper(endpoint) => zookeeper::hosts(endpoint).len(),
        }
    }

    /// Each `turn` tries the next host, and after the last the first again.
    pub fn connect(&self, turn: usize, driver: &Rc<Driver>) -> Result<Box<dyn Store>> {
        let driver = Rc::clone(driver);
        Ok(match self {
            Self::Postgres(options) => Box::new(Postgres::connect(options, turn, driver)?),
            Self::Redis(endpoint) => Box::new(Redis::connect(endpoint, driver)?),
            Self::ZooKeeper(endpoint) => Box::new(ZooKeeper::connect(endpoint, turn, driver)?),
        })
    }

    /// A server may echo what it was sent, as Redis does with an unknown command.
    pub fn redact(&self, mut failure: Failure) -> Failure {
        let secret = match self {
            Self::Postgres(options) => options.password(),
            Self::Redis(endpoint) => endpoint.password.as_ref().or(endpoint.user.as_ref()),
            Self::ZooKeeper(endpoint) => endpoint.password.as_ref(),
        };
        if let Some(secret) = secret {
            failure.detail = failure.detail.replace(secret, "***");
        }
        failure
    }
}
