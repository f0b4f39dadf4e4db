//! One program for all tests, since each would be linked apart otherwise. Each
//! folder is a tier, which CONTRIBUTING.md describes.

mod coordinator;
mod faults;
mod plain;
mod pure;
mod release;
mod slow;
mod sql;
mod support;
