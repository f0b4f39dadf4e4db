//! The `map` strategy: one setting lists the worker ID of every host in a fleet.
//!
//! A copy of the configuration does no harm, since each server finds its own entry.

use std::ptr;

use super::hostname::{first_label, host_name};
use super::search::agreed;
use crate::error::{Error, Result};
use crate::id::{Layout, WorkerId};
use crate::pg::process;
use crate::settings::map::{Key, Map};
use crate::settings::{self, MAP};

const HINT: &str = "Give this server a number of its own in snowflake_id.worker_id_map, and reload \
                    the configuration. Once it has made an ID, another number takes a restart.";

pub fn worker_id(layout: &Layout) -> Result<WorkerId> {
    let map: Map = MAP.get().unwrap_or_default().parse().map_err(failed)?;
    let (_, number) = own_entry(&map).map_err(failed)?;
    agreed(layout, layout.worker(*number).map_err(|why| failed(why.to_string()))?)
}

/// Only the present map counts, since an idle server has missed earlier ones. Of an invalid
/// map the readable entries count, so a typing error stops only the servers that it concerns.
pub fn confirm(bound: WorkerId) -> Result<WorkerId> {
    settings::require_sure()?;
    let (map, number) = (Map::readable_part(&MAP.get().unwrap_or_default()), i64::from(bound.0));
    let lost = |why| failed(format!("This server has made IDs as worker {number}. {why}"));
    let own = own_entry(&map).map_err(lost)?;
    if own.1 != number {
        return Err(lost(format!("The map now gives it {}.", own.1)));
    }
    let is_rival =
        |entry: &&(Key, i64)| !ptr::eq(*entry, own) && (entry.0 == own.0 || entry.1 == number);
    match map.0.iter().find(is_rival) {
        Some((key, number)) => Err(lost(format!("The map also has \"{key}={number}\"."))),
        None => Ok(bound),
    }
}

fn failed(reason: String) -> Error {
    Error::StrategyFailed(reason, HINT)
}

/// A port counts for more than a full name, since it tells servers on one host apart.
fn own_entry(map: &Map) -> Result<&(Key, i64), String> {
    let (host, port) = (host_name()?, process::port());
    let label = first_label(&host);
    let keys = [(&*host, port), (label, port), (&host, None), (label, None)];
    let keys = keys.map(|(host, port)| Key::new(host, port));
    let found = keys.iter().find_map(|key| map.0.iter().find(|entry| entry.0 == *key));
    found.ok_or_else(|| format!("This server, \"{}\", is not in the map.", keys[0]))
}
