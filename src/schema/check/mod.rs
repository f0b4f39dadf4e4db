//! From the model to findings: what blocks a change, and what the change would break.

pub mod blockers;
pub mod conditions;
pub mod hints;
pub mod old_sequences;
pub mod overflows;
