//! As users get it: packages, upgrades, client libraries and a pooler.

mod clients;
mod frameworks;
mod packages;
mod stored;
mod upgrade;
