//! All that we install in a backend. Each hook and callback is installed once, when it is first needed.

pub mod callbacks;
pub mod discard;
pub mod query_start;
pub mod query_table;
