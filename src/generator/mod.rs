//! The safety core in the server. [`generate`] is the place to begin.

pub mod admin;
pub mod binding;
pub mod feed;
pub mod generate;
mod identity;
mod mark;
pub mod shared;
pub mod status;
mod warning;
