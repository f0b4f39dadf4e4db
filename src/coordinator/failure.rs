//! Why the coordinator gave no answer, or the answer no.

pub type Result<T, E = Failure> = std::result::Result<T, E>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// The URL is missing or wrong.
    Misconfigured,
    /// The store has a setting under which it can lose acknowledged writes.
    Forgetful,
    /// The call failed. If it was a write, it may have been applied.
    Unreachable,
    /// The store holds something that cannot be trusted.
    Inconsistent,
    /// The store refused this call for this entry. It wrote nothing.
    Rejected,
    Missing,
    Exists,
    /// A counter has reached the end of bigint.
    Exhausted,
    /// No worker ID is free.
    Full,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub kind: Kind,
    /// For the log. It holds no password.
    pub detail: String,
    /// What any role may read instead, if `detail` quotes a client library or a server. Their
    /// messages can name the store's host, port, user or database, and can be translated.
    summary: Option<&'static str>,
}

pub(super) const NO_CONNECTION: &str =
    "No connection to the store could be made. The log has the cause.";
pub(super) const REFUSED_LOGIN: &str =
    "The store refused the user, the password or the database. The log has the cause.";
const FAILED_CALL: &str = "The call to the store failed. The log has the cause.";

impl Kind {
    pub fn because(self, detail: impl Into<String>) -> Failure {
        Failure { kind: self, detail: detail.into(), summary: None }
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
        Self::unreachable(&text)
    }

    pub(super) fn unreachable(cause: &str) -> Self {
        let detail = format!("The call to the store failed: {}.", cause.trim_end_matches('.'));
        Kind::Unreachable.because(detail).known_as(FAILED_CALL)
    }

    pub(super) fn known_as(self, summary: &'static str) -> Self {
        Self { summary: Some(summary), ..self }
    }

    /// For a call that has failed on two hosts.
    pub(super) fn and(self, other: Self) -> Self {
        let detail = format!("{} {}", self.detail, other.detail);
        Self { kind: self.kind, detail, summary: self.summary.or(other.summary) }
    }

    /// A sentence that any role may read.
    pub fn public_detail(&self) -> &str {
        self.summary.unwrap_or(&self.detail)
    }

    pub(super) fn rejected(cause: &str) -> Self {
        Kind::Rejected
            .because(format!("The store refused the call: {}.", cause.trim_end_matches('.')))
    }

    pub(super) fn unless_durable(hazards: &[String]) -> Result<()> {
        let detail =
            || format!("The store can lose acknowledged writes, since {}.", hazards.join(" and "));
        if hazards.is_empty() { Ok(()) } else { Err(Kind::Forgetful.because(detail())) }
    }

    pub(super) fn missing() -> Self {
        Kind::Missing.because("The store has no counter of that name.")
    }

    pub(super) fn exhausted() -> Self {
        Kind::Exhausted.because("The request would pass the end of bigint.")
    }

    /// Whether every other call would fail too.
    pub fn is_outage(&self) -> bool {
        matches!(self.kind, Kind::Misconfigured | Kind::Forgetful | Kind::Unreachable)
    }
}
