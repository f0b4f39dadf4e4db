//! As users get it: packages, upgrades, client libraries and a pooler.

mod clients;
mod packages;
mod stored;
mod upgrade;
