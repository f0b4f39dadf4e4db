//! The `static` strategy: `worker_id`, or `datacenter_id` and `machine_id`.

use super::search::agreed;
use crate::error::{Error, Result};
use crate::id::{Layout, WorkerId};
use crate::settings::{DATACENTER_ID, MACHINE_ID, WORKER_ID, parse_number};

pub fn worker_id(layout: &Layout) -> Result<WorkerId> {
    let datacenter = DATACENTER_ID.parse(parse_number)?;
    let machine = MACHINE_ID.parse(parse_number)?;
    let Some(number) = WORKER_ID.parse(parse_number)? else {
        return from_parts(layout, datacenter, machine);
    };

    let worker = layout.worker(number).map_err(|why| WORKER_ID.invalid(why.to_string()))?;
    agreed(layout, worker)
}

/// A part may be left out only if the layout has no such field.
fn from_parts(layout: &Layout, datacenter: Option<i64>, machine: Option<i64>) -> Result<WorkerId> {
    match (datacenter, machine) {
        (None, None) => Err(Error::WorkerIdUnset),
        (None, _) if layout.has_datacenter() => {
            Err(DATACENTER_ID.invalid("It is unset, but snowflake_id.machine_id is set."))
        }
        (_, None) if layout.has_machine() => {
            Err(MACHINE_ID.invalid("It is unset, but snowflake_id.datacenter_id is set."))
        }
        _ => {
            let (datacenter, machine) = (datacenter.unwrap_or(0), machine.unwrap_or(0));
            let alone = layout.worker_from_parts(datacenter, 0);
            alone.map_err(|why| DATACENTER_ID.invalid(why.to_string()))?;
            let both = layout.worker_from_parts(datacenter, machine);
            both.map_err(|why| MACHINE_ID.invalid(why.to_string()))
        }
    }
}
