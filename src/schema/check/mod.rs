//! From the model to findings: what blocks a change, and what the change would break.

pub mod blockers;
pub mod conditions;
pub mod hints;
pub mod old_sequences;
pub mod overflows;

pub(crate) use self::blockers::unparsable::Trial;
pub(crate) use self::blockers::{obstacles, rebuilds};
pub(crate) use self::hints::connections::StalePlans;
pub(crate) use self::hints::references::{Reference, References};
pub(crate) use self::hints::{connections, suspects};
pub(crate) use self::old_sequences::OldSequences;
pub(crate) use self::overflows::flow;
pub(crate) use self::overflows::misfits::Misfits;
