//! A table's hidden *copy*, which has some columns as `bigint` and takes the table's place in the end.
//!
//! The copy has the table's attribute numbers, and then the ctid of the row that it copies. A
//! transaction that ends a row version ends its copy, and one that makes a version makes its copy.
//! The fill adds the versions that are older than the trigger. So each snapshot that is newer than the
//! fill sees the same rows in both.
//!
//! Nothing here checks a right, so SQL must not reach any of it directly.

mod access;
pub mod copy;
pub mod exchange;
pub mod hidden;
pub mod mirror;
pub mod twins;
pub mod utility;
pub mod walk;
