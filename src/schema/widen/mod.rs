//! Widening keys to `bigint`, online or by a rewrite. See `docs/architecture.md`.

pub mod columns;
mod family;
mod finish;
pub mod job;
pub mod leaf;
mod meaning;
mod obstacles;
pub mod offline;
mod passes;
pub mod progress;
pub mod script;
pub mod steps;
mod swap;
mod work;
