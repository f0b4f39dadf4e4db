//! The `map` strategy: one setting lists the worker ID of every host in a fleet.
//!
//! A copy of the configuration does no harm, since each server finds its own entry.

use super::hostname::{first_label, host_name};
use super::source::{Source, agreed};
use crate::error::{Error, Result};
use crate::generator::shared;
use crate::id::WorkerId;
use crate::id::layout::Layout;
use crate::pg::process;
use crate::settings::map::{Key, Map};
use crate::settings::{self, MAP};

const HINT: &str = "Give this server a number of its own in snowflake_id.worker_id_map, and reload \
                    the configuration. Once it has made an ID, another number takes a restart.";

pub struct Mapped;

impl Source for Mapped {
    fn worker_id(&self, layout: &Layout) -> Result<WorkerId> {
        let map: Map = MAP.get().unwrap_or_default().parse().map_err(failed)?;
        let (_, number) = own_entry(&map).map_err(failed)?;
        agreed(layout, layout.worker(*number).map_err(|why| failed(why.to_string()))?)
    }

    /// A map that is invalid, or lacks the number, gives it to nobody, so the server goes
    /// on. But whoever was given it earlier keeps it through such a map, just as we would.
    fn renew(&self, _: &Layout, bound: WorkerId) -> Result<WorkerId> {
        settings::require_sure()?;
        let map: Map = MAP.get().unwrap_or_default().parse().unwrap_or_default();
        let entry = map.0.iter().find(|(_, number)| *number == i64::from(bound.0));
        let is_anothers = entry.map(|entry| own_entry(&map) != Ok(entry));
        let is_lost = shared::with_state(|state| {
            state.has_lost_number = is_anothers.unwrap_or(state.has_lost_number);
            state.has_lost_number
        });
        if !is_lost {
            return Ok(bound);
        }
        let fate = entry
            .map_or("gave to another key".into(), |(key, _)| format!("now gives to \"{key}\""));
        Err(failed(format!(
            "This server has made IDs as worker {}, which the map {fate}.",
            bound.0
        )))
    }

    fn warning(&self, layout: &Layout, bound: WorkerId) -> Option<String> {
        (self.worker_id(layout).ok() != Some(bound)).then(|| {
            format!("{MAP} no longer gives this server worker ID {}, which it keeps until the next restart.", bound.0)
        })
    }
}

fn failed(reason: String) -> Error {
    Error::StrategyFailed { reason, hint: HINT }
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
