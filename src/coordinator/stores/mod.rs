//! The real stores. Each is one file and one arm of [`connect`].

mod postgres;
mod redis;
mod zookeeper;

use std::rc::Rc;

use super::driver::Driver;
use super::endpoint::{Endpoint, bad_url};
use super::failure::Result;
use super::store::Store;

pub fn connect(endpoint: &Endpoint, driver: &Rc<Driver>) -> Result<Box<dyn Store>> {
    let driver = Rc::clone(driver);
    Ok(match endpoint.scheme.as_str() {
        "postgresql" | "postgres" => Box::new(postgres::Postgres::connect(endpoint, driver)?),
        "redis" | "rediss" => Box::new(redis::Redis::connect(endpoint, driver)?),
        "zookeeper" => Box::new(zookeeper::ZooKeeper::connect(endpoint, driver)?),
        _ => {
            return Err(bad_url(
                "must begin with postgresql://, redis://, rediss:// or zookeeper://",
            ));
        }
    })
}
