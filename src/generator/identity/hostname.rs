//! The `hostname` strategy: the number that ends the host name's first label,
//! as in a Kubernetes StatefulSet. With `datacenter_id` it is the machine ID.

use super::search::once_per_start;
use crate::error::Result;
use crate::id::{Layout, WorkerId};
use crate::settings::{DATACENTER_ID, parse_number};

const HINT: &str = "Give the host a name that ends in its number, such as pg-3, or choose another \
                    snowflake_id.worker_id_strategy.";

pub fn worker_id(layout: &Layout) -> Result<WorkerId> {
    let datacenter = DATACENTER_ID.parse(parse_number)?;
    once_per_start(layout, HINT, || {
        let host = host_name()?;
        let label = first_label(&host);
        if label.len() == 12 && label.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Err(format!(
                "The host name \"{host}\" has 12 hex digits, like the random name of a Docker \
                     container, so another host may well end in the same number."
            ));
        }
        let number = ordinal(label)
            .ok_or_else(|| format!("The host name \"{host}\" does not end in a number."))?;
        let worker = match datacenter {
            Some(datacenter) => layout.worker_from_parts(datacenter, number),
            None => layout.worker(number),
        };
        worker.map_err(|why| format!("The host name \"{host}\" does not fit. {why}"))
    })
}

fn ordinal(label: &str) -> Option<i64> {
    label[label.trim_end_matches(|c: char| c.is_ascii_digit()).len()..].parse().ok()
}

pub fn host_name() -> Result<String, String> {
    let host = ::hostname::get().map_err(|why| format!("The host has no name: {why}."))?;
    Ok(host.to_string_lossy().into_owned())
}

pub fn first_label(host: &str) -> &str {
    host.split('.').next().unwrap_or_default()
}
