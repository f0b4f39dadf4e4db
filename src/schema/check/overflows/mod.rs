//! What fails, or loses digits, when it is tried on a big key.

pub mod flow;
pub mod misfits;
pub mod samples;
pub mod values;
pub mod walk;
