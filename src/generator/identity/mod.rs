//! Where the worker ID comes from. Each strategy is one file.
//!
//! No strategy may hash anything into a worker ID: at 10 bits, 38 hosts collide
//! half the time.

mod claim;
mod command;
mod fixed;
mod hostname;
mod map;
mod search;

use super::shared::Identity;
#[cfg(feature = "coordinator")]
use crate::bgworker::lease_keeper;
use crate::error::Result;
use crate::id::{Layout, UnixMillis};
use crate::settings::{self, Strategy};

/// The identity to use now, for a server that is bound to `bound` or to none. No lock is held here.
pub fn current(bound: Option<Identity>, layout: &Layout) -> Result<Identity> {
    let strategy = bound.map_or_else(settings::strategy, |bound| Ok(bound.strategy))?;
    let worker = match (strategy, bound) {
        #[cfg(feature = "coordinator")]
        (Strategy::Lease, _) => lease_keeper::await_valid(layout, super::shared::cursor())?,
        (Strategy::Map, Some(bound)) => map::confirm(bound.worker)?,
        (_, Some(bound)) => bound.worker,
        (Strategy::Static, None) => claim::require(layout, fixed::worker_id(layout)?)?,
        (Strategy::Map, None) => map::worker_id(layout)?,
        (Strategy::Hostname, None) => hostname::worker_id(layout)?,
        (Strategy::Command, None) => command::worker_id(layout)?,
    };
    Ok(Identity { strategy, worker, digests: bound.map_or_else(search::digests, |it| it.digests) })
}

/// For a server whose source is gone for good. Only a static worker ID is claimed.
pub fn take_over(layout: &Layout) -> Result<()> {
    match settings::strategy()? {
        Strategy::Static => claim::take_over(fixed::worker_id(layout)?),
        _ => Ok(()),
    }
}

/// How much of the time before `until` a permit may cover.
pub fn confine(identity: &Identity, until: UnixMillis) -> UnixMillis {
    match identity.strategy {
        #[cfg(feature = "coordinator")]
        Strategy::Lease => lease_keeper::grant(identity.worker, until),
        _ => until,
    }
}
