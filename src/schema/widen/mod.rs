//! Widening keys to `bigint`, online or by a rewrite. See `docs/architecture.md`.

pub mod columns;
mod fill;
mod obstacles;
pub mod offline;
mod pending;
mod positions;
pub mod script;
mod shadows;
mod snapshots;
pub mod steps;
mod swap;
mod table;
mod twins;
mod warnings;
mod work;
