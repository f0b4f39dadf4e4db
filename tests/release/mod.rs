//! As users get it: packages, upgrades and a pooler.

pub mod packages;
mod pooler;
pub mod releases;
mod stored;
mod upgrade;
