//! Where the worker ID comes from. Each strategy is one file.
//!
//! No strategy may hash anything into a worker ID: at 10 bits, 38 hosts collide
//! half the time.

mod claim;
mod command;
mod fixed;
mod hostname;
#[cfg(feature = "coordinator")]
mod lease;
mod map;
mod source;

use self::source::Source;
use super::shared::Identity;
use crate::error::Result;
use crate::id::layout::Layout;
use crate::id::time::UnixMillis;
use crate::settings::{self, Strategy};

fn source(strategy: Strategy) -> &'static dyn Source {
    match strategy {
        Strategy::Static => &fixed::Fixed,
        Strategy::Map => &map::Mapped,
        Strategy::Hostname => &hostname::Hostname,
        Strategy::Command => &command::ShellCommand,
        #[cfg(feature = "coordinator")]
        Strategy::Lease => &lease::Leased,
    }
}

/// The identity to use now, for a server that is bound to `bound` or to none.
pub fn current(bound: Option<Identity>, layout: &Layout) -> Result<Identity> {
    if let Some(bound) = bound {
        return Ok(Identity {
            worker: source(bound.strategy).renew(layout, bound.worker)?,
            ..bound
        });
    }
    let strategy = settings::strategy()?;
    let worker = source(strategy).worker_id(layout)?;
    Ok(Identity { strategy, worker, digests: source::digests() })
}

pub fn take_over(layout: &Layout) -> Result<()> {
    source(settings::strategy()?).take_over(layout)
}

/// How much of the time before `until` a permit may cover.
pub fn confine(identity: &Identity, until: UnixMillis) -> UnixMillis {
    source(identity.strategy).confine(identity.worker, until)
}
