//! All of the coordinator that a build without it has: the failures, which the
//! table of errors names.

pub mod failure;
