//! As users get it: packages, upgrades and a pooler.

mod packages;
mod pooler;
mod releases;
mod stored;
mod upgrade;
