//! Asks a promoted server's former primary who it is, over a replication connection.

use std::rc::Rc;
use std::time::Duration;

use super::driver::Driver;
use super::store::postgres::{Client, Options};

/// All that the question may add to a failover.
const TIME_LIMIT: Duration = Duration::from_secs(1);

pub struct Primary<const N: usize> {
    pub system: u64,
    pub timeline: u32,
    /// Empty for one that it does not have.
    pub settings: [String; N],
}

/// `None` unless a server that takes writes answers in time. `names` are settings of ours.
pub fn ask<const N: usize>(
    conninfo: &str,
    names: [String; N],
    may_go_on: fn() -> bool,
) -> Option<Primary<N>> {
    let (options, driver) = (Options::for_replication(conninfo)?, Rc::new(Driver::new(may_go_on)));
    let ask_host = |turn| {
        let client =
            Client::connect(&options.for_turn(turn, &driver).ok()?, Rc::clone(&driver)).ok()?;
        let identity = client.run("IDENTIFY_SYSTEM").ok()?.ok()?.concat();
        let show =
            |name: &String| Some(client.run(&format!("SHOW {name}")).ok()?.ok()?.concat().concat());
        let (system, timeline) = (identity.first()?.parse().ok()?, identity.get(1)?.parse().ok()?);
        let settings = names.each_ref().map(|name| show(name).unwrap_or_default());
        Some(Primary { system, timeline, settings })
    };
    driver.within(TIME_LIMIT, || (0..options.host_count()).find_map(ask_host))
}
