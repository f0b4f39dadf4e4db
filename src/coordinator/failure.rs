//! Why the coordinator gave no answer, or the answer no.

pub type Result<T> = std::result::Result<T, Failure>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// The URL is missing or wrong.
    Misconfigured,
    /// The call failed. If it was a write, it may have been applied.
    Unreachable,
    /// The store holds something that cannot be trusted.
    Inconsistent,
    Missing,
    Exists,
    /// A counter has reached the end of bigint.
    Exhausted,
    /// No worker ID, or no place for a counter, is free.
    Full,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub kind: Kind,
    /// A sentence that holds no secret.
    pub detail: String,
}

impl Kind {
    pub fn because(self, detail: impl Into<String>) -> Failure {
        Failure { kind: self, detail: detail.into() }
    }
}

impl Failure {
    /// From a client library's error, with its causes.
    pub(super) fn of_call(error: impl std::error::Error) -> Self {
        let mut text = error.to_string();
        for cause in std::iter::successors(error.source(), |cause| cause.source()) {
            let cause = cause.to_string();
            if !text.contains(&cause) {
                text = format!("{text}: {cause}");
            }
        }
        Kind::Unreachable
            .because(format!("The call to the store failed: {}.", text.trim_end_matches('.')))
    }

    pub(super) fn missing() -> Self {
        Kind::Missing.because("The store has no counter of that name.")
    }

    pub(super) fn exhausted() -> Self {
        Kind::Exhausted.because("The request would pass the end of bigint.")
    }

    /// Whether every other call would fail too.
    pub fn is_outage(&self) -> bool {
        matches!(self.kind, Kind::Misconfigured | Kind::Unreachable)
    }
}
