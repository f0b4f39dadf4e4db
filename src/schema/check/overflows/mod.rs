//! What fails, or loses digits, when it is tried on a big key.

pub mod bodies;
pub mod flow;
pub mod misfits;
pub mod samples;
pub mod scope;
pub mod uses;
pub mod values;
pub mod walk;
