//! One healthy server: the SQL contract, bad input, and the manual's examples.

mod admin;
mod bad_input;
mod catalog;
mod convert;
mod copy;
mod decoding;
mod encryption;
mod errors;
pub mod feed;
mod feed_limits;
mod feed_partitions;
mod feed_recipes;
mod generation;
mod keys;
mod late_loading;
mod map;
mod neighbours;
mod old_keys;
mod partitions;
mod recipes;
mod retention;
mod strategies;
mod throttle;
mod time_filters;
mod warnings;
pub mod widen;
