//! The `hostname` strategy: the number that ends the host name's first label,
//! as in a Kubernetes StatefulSet. With `datacenter_id` it is the machine ID.

use super::{Strategy, once_per_start};
use crate::id::WorkerId;
use crate::id::layout::Layout;
use crate::server::error::Result;
use crate::server::settings::{DATACENTER_ID, parse_number};

const HINT: &str = "Give the host a name that ends in its number, such as pg-3, or choose another \
                    snowflake_id.worker_id_strategy.";

pub struct Hostname;

impl Strategy for Hostname {
    fn worker_id(&self, layout: &Layout) -> Result<WorkerId> {
        let datacenter = DATACENTER_ID.parse(parse_number)?;
        once_per_start(layout, HINT, || {
            let host = hostname::get().map_err(|why| format!("The host has no name: {why}."))?;
            let host = host.to_string_lossy();
            let number = ordinal(&host)
                .ok_or_else(|| format!("The host name \"{host}\" does not end in a number."))?;
            let worker = match datacenter {
                Some(datacenter) => layout.worker_from_parts(datacenter, number),
                None => layout.worker(number),
            };
            worker.map_err(|why| format!("The host name \"{host}\" does not fit. {why}"))
        })
    }
}

fn ordinal(host: &str) -> Option<i64> {
    let label = host.split('.').next()?;
    label[label.trim_end_matches(|c: char| c.is_ascii_digit()).len()..].parse().ok()
}
