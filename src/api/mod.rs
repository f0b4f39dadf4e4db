//! The SQL entry points, as typed `#[pg_extern]` functions.
//!
//! The files in `sql/` declare them by hand, so that comments and grants stand
//! beside each declaration. As for a C function, a declaration must match the
//! function's types, and be STRICT unless its arguments are `Option`s.

mod admin;
mod arguments;
mod cipher;
#[cfg_attr(not(feature = "coordinator"), path = "counters_absent.rs")]
mod counters;
mod decode;
mod feed;
mod generate;
mod module;
mod planner;
mod results;
mod schema;
mod text;
