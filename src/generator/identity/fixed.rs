//! The `static` strategy: `worker_id`, or `datacenter_id` and `machine_id`.

use super::search::agreed;
use crate::error::{Error, Result};
use crate::id::{Layout, WorkerId};
use crate::settings::{DATACENTER_ID, MACHINE_ID, Text, WORKER_ID, parse_number};

pub fn worker_id(layout: &Layout) -> Result<WorkerId> {
    let datacenter = DATACENTER_ID.parse(parse_number)?;
    let machine = MACHINE_ID.parse(parse_number)?;
    let Some(number) = WORKER_ID.parse(parse_number)? else {
        return from_parts(layout, datacenter, machine);
    };

    let worker = layout.worker(number).map_err(|why| WORKER_ID.invalid(why))?;
    agreed(layout, worker)
}

/// A part may be left out only if the layout has no such field.
fn from_parts(layout: &Layout, datacenter: Option<i64>, machine: Option<i64>) -> Result<WorkerId> {
    let unset = |own: &Text, other| Err(own.invalid(format!("It is unset, but {other} is set.")));
    match (datacenter, machine) {
        (None, None) => return Err(Error::WorkerIdUnset),
        (None, _) if layout.has_datacenter() => return unset(&DATACENTER_ID, &MACHINE_ID),
        (_, None) if layout.has_machine() => return unset(&MACHINE_ID, &DATACENTER_ID),
        _ => {}
    }
    let (datacenter, machine) = (datacenter.unwrap_or(0), machine.unwrap_or(0));
    layout.worker_from_parts(datacenter, 0).map_err(|why| DATACENTER_ID.invalid(why))?;
    layout.worker_from_parts(datacenter, machine).map_err(|why| MACHINE_ID.invalid(why))
}
