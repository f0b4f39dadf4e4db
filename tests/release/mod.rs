//! As users get it: packages, upgrades, client libraries and a pooler.

mod clients;
mod packages;
mod releases;
mod stored;
mod upgrade;
