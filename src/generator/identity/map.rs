//! The `map` strategy: one setting lists the worker ID of every host in a fleet.
//!
//! A copy of the configuration does no harm, since each server finds its own entry.

use std::collections::HashSet;
use std::fmt;
use std::str::FromStr;

use super::{Strategy, agreed, first_label, host_name};
use crate::error::{Error, Result};
use crate::generator::shared as shmem;
use crate::id::WorkerId;
use crate::id::layout::Layout;
use crate::settings;
use crate::settings::{MAP, parse_number};

const MAX_TEXT_BYTES: usize = 65_536;

const HINT: &str = "Give this server a number of its own in snowflake_id.worker_id_map, and reload \
                    the configuration. Once it has made an ID, another number takes a restart.";

pub struct Mapped;

impl Strategy for Mapped {
    fn worker_id(&self, layout: &Layout) -> Result<WorkerId> {
        let map: Map = MAP.get().unwrap_or_default().parse().map_err(failed)?;
        let (_, number) = map.own_entry().map_err(failed)?;
        agreed(layout, layout.worker(*number).map_err(|why| failed(why.to_string()))?)
    }

    /// A map that is invalid, or lacks the number, gives it to nobody, so the server goes
    /// on. But whoever was given it earlier keeps it through such a map, just as we would.
    fn renew(&self, _: &Layout, latched: WorkerId) -> Result<WorkerId> {
        settings::late::require_sure()?;
        let map: Map = MAP.get().unwrap_or_default().parse().unwrap_or_default();
        let entry = map.0.iter().find(|(_, number)| *number == i64::from(latched.0));
        let is_anothers = entry.map(|entry| map.own_entry() != Ok(entry));
        let is_lost = shmem::with_state(|state| {
            state.has_lost_number = is_anothers.unwrap_or(state.has_lost_number);
            state.has_lost_number
        });
        if !is_lost {
            return Ok(latched);
        }
        let fate = entry
            .map_or("gave to another key".into(), |(key, _)| format!("now gives to \"{key}\""));
        Err(failed(format!(
            "This server has made IDs as worker {}, which the map {fate}.",
            latched.0
        )))
    }

    fn warning(&self, layout: &Layout, latched: WorkerId) -> Option<String> {
        (self.worker_id(layout).ok() != Some(latched)).then(|| {
            format!("{MAP} no longer gives this server worker ID {}, which it keeps until the next restart.", latched.0)
        })
    }
}

fn failed(reason: String) -> Error {
    Error::StrategyFailed { reason, hint: HINT }
}

/// A host name or its first label, in lower case.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Key {
    host: String,
    port: Option<u16>,
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.host)?;
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

impl Key {
    fn new(host: &str, port: Option<u16>) -> Self {
        Self { host: host.trim().trim_end_matches('.').to_lowercase(), port }
    }
}

/// No key and no number is in it twice.
#[derive(Default)]
pub struct Map(Vec<(Key, i64)>);

impl Map {
    pub fn highest(&self) -> i64 {
        self.0.iter().map(|(_, number)| *number).max().unwrap_or_default()
    }

    /// A port counts for more than a full name, since it tells servers on one host apart.
    fn own_entry(&self) -> Result<&(Key, i64), String> {
        // SAFETY: a setting that is fixed at start-up.
        let (host, port) =
            (host_name()?, u16::try_from(unsafe { pgrx::pg_sys::PostPortNumber }).ok());
        let label = first_label(&host);
        let keys = [(&*host, port), (label, port), (&host, None), (label, None)];
        let keys = keys.map(|(host, port)| Key::new(host, port));
        let found = keys.iter().find_map(|key| self.0.iter().find(|entry| entry.0 == *key));
        found.ok_or_else(|| format!("This server, \"{}\", is not in the map.", keys[0]))
    }
}

impl FromStr for Map {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.len() > MAX_TEXT_BYTES {
            return Err(format!("The map is longer than {MAX_TEXT_BYTES} bytes."));
        }
        let (mut map, mut keys, mut numbers) = (Self::default(), HashSet::new(), HashSet::new());
        for entry in text.split([',', ';', '\n']).map(str::trim).filter(|entry| !entry.is_empty()) {
            let (key, number) = parse_entry(entry).ok_or_else(|| {
                format!("\"{entry}\" is not host=number or host:port=number. Put commas between entries.")
            })?;
            if !numbers.insert(number) {
                return Err(format!("The map has the number {number} twice."));
            }
            if !keys.insert(key.clone()) {
                return Err(format!("The map has \"{key}\" twice."));
            }
            map.0.push((key, number));
        }
        Ok(map)
    }
}

fn parse_entry(entry: &str) -> Option<(Key, i64)> {
    let (key, number) = entry.split_once('=')?;
    let key = match key.split_once(':') {
        Some((host, port)) => Key::new(host, Some(port.trim().parse().ok()?)),
        None => Key::new(key, None),
    };
    let is_name = key.host.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c));
    (is_name && !key.host.is_empty()).then_some((key, parse_number(number).ok()?))
}
