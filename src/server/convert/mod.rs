//! What `snowflake_convert` needs and SQL cannot do. The rest is in `sql/convert/`.
//!
//! Any role can call these, so each does only what the caller could bring about with DDL.

pub mod lock;
pub mod owner;
pub mod trial;
