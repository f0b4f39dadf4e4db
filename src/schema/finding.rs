//! A row of a report.

use std::collections::HashSet;

use crate::pg::{notice, warning};

/// In the order of a report.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    Blocks(Cause),
    Breaks(Certainty),
    Note,
}

/// Why a tool refuses. The first that applies gives the SQLSTATE.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    Rights,
    Unsupported,
    NoKey,
    NotReady,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Certainty {
    /// The catalog shows it.
    Shown,
    /// A function's text suggests it.
    Likely,
    /// Only a name suggests it.
    Guessed,
}

pub const OBSTACLE: Severity = Severity::Blocks(Cause::Unsupported);
pub const NO_RIGHT: Severity = Severity::Blocks(Cause::Rights);
pub const NOT_READY: Severity = Severity::Blocks(Cause::NotReady);
pub const BREAKS: Severity = Severity::Breaks(Certainty::Shown);
pub const MAY_BREAK: Severity = Severity::Breaks(Certainty::Likely);

#[derive(Clone)]
pub struct Finding {
    pub severity: Severity,
    pub object: String,
    pub problem: String,
    pub hint: String,
}

impl Severity {
    pub fn name(self) -> &'static str {
        match self {
            Self::Blocks(_) => "blocks",
            Self::Breaks(_) => "breaks",
            Self::Note => "note",
        }
    }

    pub fn of(self, object: &str, problem: impl Into<String>, hint: impl Into<String>) -> Finding {
        let (object, problem, hint) = (object.into(), problem.into(), hint.into());
        Finding { severity: self, object, problem, hint }
    }

    /// A finding whose problem is the object's name and then `predicate`.
    pub fn that(self, object: &str, predicate: &str, hint: impl Into<String>) -> Finding {
        self.of(object, format!("{object} {predicate}"), hint)
    }
}

impl Finding {
    pub fn cause(&self) -> Option<Cause> {
        if let Severity::Blocks(cause) = self.severity { Some(cause) } else { None }
    }

    /// Sends it to the client.
    pub fn announce(&self) {
        match self.severity {
            Severity::Note => notice(&self.problem).hint(&self.hint).notify(),
            _ => warning(&self.problem).hint(&self.hint).warn(),
        }
    }
}

pub fn not_examined(object: &str, reason: &str) -> Finding {
    let hint = "Check yourself that it works for keys of 19 digits.";
    MAY_BREAK.that(object, &format!("was not examined, because {reason}"), hint)
}

/// The gravest and surest first, and each once. Notes keep their order.
pub fn in_order(mut findings: Vec<Finding>) -> Vec<Finding> {
    let object = |found: &Finding| (found.severity != Severity::Note).then(|| found.object.clone());
    findings.sort_by_cached_key(|found| (found.severity, object(found)));
    let mut seen = HashSet::new();
    findings.retain(|found| seen.insert(found.problem.clone()));
    findings
}

/// For findings that say the same of an object in several ways. Among equals, the first is kept.
pub fn one_for_each_object(mut findings: Vec<Finding>) -> Vec<Finding> {
    findings.sort_by_key(|found| found.severity);
    let mut seen = HashSet::new();
    findings.retain(|found| seen.insert(found.object.clone()));
    findings
}
