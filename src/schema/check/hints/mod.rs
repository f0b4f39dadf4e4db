//! What names and the text of functions suggest.

pub mod connections;
pub mod references;
pub mod suspects;
