//! Every error that a user can see, and its SQLSTATE, message, detail and hint.

use std::ffi::CStr;

use pgrx::PgSqlErrorCode::{self, *};

use crate::coordinator::failure::{Failure, Kind};
use crate::id::encoding::{Format, Undecodable};
use crate::id::layout::{BadLayout, OutOfRange, OutOfYears};
use crate::id::mark::Refusal;
use crate::id::time::UnixMillis;
use crate::id::{Id, WorkerId};
use crate::pg::sys::message::{Report, report};
use crate::pg::sys::process;
use crate::pg::xact::transaction;

pub type Result<T, E = Error> = std::result::Result<T, E>;

pub enum Error {
    NotPreloaded,
    OtherBuild,
    OldCatalog,
    SettingsInDoubt,
    UnknownSetting(String),
    BadSetting {
        name: &'static CStr,
        reason: String,
    },
    WorkerIdUnset,
    StrategyFailed {
        reason: String,
        hint: &'static str,
    },
    Unclaimed {
        worker: WorkerId,
        reason: String,
    },
    ClaimFile(std::io::Error),
    Refused(Refusal),
    MarkUnusable,
    MarkLocked,
    ReadOnly {
        function: &'static str,
    },
    Standby,
    FeedOnStandby,
    NoSlot,
    ParallelMode {
        function: &'static str,
    },
    NoLastValue,
    AdvanceTooFar {
        id: Id,
        time: UnixMillis,
        now: UnixMillis,
    },
    ResetAfterUse,
    NegativeId(i64),
    OutOfRange(OutOfRange),
    OutOfYears(OutOfYears),
    TooSmall {
        what: &'static str,
        value: i64,
        min: i64,
    },
    TooLate {
        form: &'static str,
    },
    BadLayout(BadLayout),
    UnknownFormat,
    Undecodable(Format, Undecodable),
    ForeignUuid,
    BadKey,
    BadKeyInFile(String),
    KeyFile(String),
    BadCounterName,
    NoLease(String),
    Counter {
        name: String,
        failure: Failure,
    },
    #[allow(dead_code, reason = "only the lean build raises it")]
    LeanBuild,
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl From<OutOfRange> for Error {
    fn from(number: OutOfRange) -> Self {
        Self::OutOfRange(number)
    }
}

pub fn at_least(min: i64, what: &'static str, value: i64) -> Result<i64> {
    if value >= min { Ok(value) } else { Err(Error::TooSmall { what, value, min }) }
}

/// The checks of `nextval()`.
#[inline(always)]
pub fn require_writable(function: &'static str) -> Result<()> {
    if transaction::is_read_only() {
        return Err(Error::ReadOnly { function });
    }
    if transaction::is_parallel() {
        return Err(Error::ParallelMode { function });
    }
    Ok(())
}

const NOT_READY: PgSqlErrorCode = ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE;
const BAD_ARGUMENT: PgSqlErrorCode = ERRCODE_INVALID_PARAMETER_VALUE;
const BAD_TEXT: PgSqlErrorCode = ERRCODE_INVALID_TEXT_REPRESENTATION;
const USED_UP: PgSqlErrorCode = ERRCODE_SEQUENCE_GENERATOR_LIMIT_EXCEEDED;

impl Error {
    #[cold]
    pub fn raise(self) -> ! {
        self.report().raise()
    }

    pub fn report(self) -> Report {
        match self {
            Self::NotPreloaded => report(NOT_READY, "snowflake_id is not preloaded")
                .detail("Leases and counters need a background worker.")
                .hint("Add snowflake_id to shared_preload_libraries and restart the server."),
            Self::OtherBuild => report(NOT_READY, "another build of snowflake_id is in use")
                .detail("The library has been replaced since this server first used it.")
                .hint("Restart the server."),
            Self::OldCatalog => {
                report(NOT_READY, "this database has an older snowflake_id catalog")
                    .hint("Run ALTER EXTENSION snowflake_id UPDATE.")
            }
            Self::SettingsInDoubt => {
                report(NOT_READY, "could not determine the server's snowflake_id settings")
                    .detail("This connection has set one, and the configuration cannot be read.")
                    .hint("Correct the configuration files, or connect without that setting.")
            }
            Self::UnknownSetting(name) => report(NOT_READY, format!("{name} is not a setting"))
                .detail("The first ID would fix this database's layout for good.")
                .hint(format!(
                    "Correct or remove that line, and {}. An epoch belongs in snowflake_id.layout.",
                    take_effect()
                )),
            Self::BadSetting { name, reason } => {
                let name = name.to_string_lossy();
                report(NOT_READY, format!("{name} has no valid value"))
                    .detail(reason)
                    .hint(format!("Correct {name} and {}.", take_effect()))
            }
            Self::WorkerIdUnset => {
                report(NOT_READY, "snowflake_id.worker_id is not set").hint(format!(
                    "Set snowflake_id.worker_id to a number that no other server uses, and {}.",
                    take_effect()
                ))
            }
            Self::StrategyFailed { reason, hint } => {
                report(NOT_READY, "could not determine the worker ID").detail(reason).hint(hint)
            }
            Self::Unclaimed { worker, reason } => report(
                NOT_READY,
                format!("worker ID {} may belong to another server", worker.0),
            )
            .detail(reason)
            .hint(format!(
                "Give this server a snowflake_id.worker_id of its own, and {}. If the other \
                         server is gone for good, call snowflake_take_over() instead.",
                take_effect()
            )),
            Self::ClaimFile(cause) => report(NOT_READY, "could not claim the worker ID")
                .detail(format!("The file snowflake_id.claim cannot be written: {cause}."))
                .hint("Check the data directory's free space and permissions."),
            Self::Refused(refusal) => refused(refusal),
            Self::MarkUnusable => report(NOT_READY, "the high-water mark cannot be kept")
                .detail(
                    "snowflake_internal.high_water is missing, or is not a logged bigint sequence.",
                )
                .hint("Undo the change to that sequence, or create the extension again."),
            Self::MarkLocked => report(NOT_READY, "the high-water mark is locked")
                .detail(
                    "DDL holds or awaits a lock on snowflake_internal.high_water; inserts wait.",
                )
                .hint(
                    "Find it in pg_locks, and end it or what it waits for. Set lock_timeout for \
                     such DDL.",
                ),
            Self::ReadOnly { function } => report(
                ERRCODE_READ_ONLY_SQL_TRANSACTION,
                format!("cannot execute {function} in a read-only transaction"),
            )
            .hint("Call it in a read-write transaction on the primary."),
            Self::Standby => report(ERRCODE_READ_ONLY_SQL_TRANSACTION, "the server is a standby")
                .hint("Make IDs on the primary, or promote this server."),
            Self::FeedOnStandby => report(NOT_READY, "no ID is settled on a standby")
                .detail("A standby does not know the IDs of the primary's open transactions.")
                .hint("Read the feed on the primary."),
            Self::NoSlot => report(NOT_READY, "too many processes are making IDs")
                .hint("Make IDs in connections or background workers, not in autovacuum."),
            Self::ParallelMode { function } => report(
                ERRCODE_INVALID_TRANSACTION_STATE,
                format!("cannot execute {function} during a parallel operation"),
            )
            .hint("Mark the function that calls it PARALLEL UNSAFE."),
            Self::NoLastValue => report(NOT_READY, "this session has not made an ID yet")
                .hint("Call snowflake_nextval() first, or use INSERT ... RETURNING."),
            Self::AdvanceTooFar { id, time, now } => {
                report(NOT_READY, format!("ID {} is too far ahead of the clock", id.get()))
                    .detail(format!("Its time is {time}, and the clock says {now}."))
                    .hint(
                        "Check the ID's layout and the clock, or raise snowflake_id.max_clock_lag.",
                    )
            }
            Self::ResetAfterUse => report(
                NOT_READY,
                "cannot reset a high-water mark that is in use",
            )
            .detail("This server has reserved IDs in this database since it started.")
            .hint("Restart the server, and call snowflake_reset() before anything makes an ID."),
            Self::NegativeId(value) => report(BAD_ARGUMENT, format!("ID {value} is negative"))
                .hint("Pass an ID from 0 to 9223372036854775807."),
            Self::OutOfRange(number) => {
                report(BAD_ARGUMENT, format!("{} is out of range", number.what))
                    .detail(number)
                    .hint("Check the value, and that the layout is the one that it belongs to.")
            }
            Self::OutOfYears(time) => report(BAD_ARGUMENT, "time is outside the layout's years")
                .detail(time)
                .hint("Pass a time within those years."),
            Self::TooSmall { what, value, min } => {
                report(BAD_ARGUMENT, format!("{what} {value} is out of range"))
                    .hint(format!("Pass a {what} of {min} or more."))
            }
            Self::TooLate { form } => {
                report(BAD_ARGUMENT, format!("the ID's time is too late for {form}"))
                    .hint("Check that the layout is the one that the ID belongs to.")
            }
            Self::BadLayout(BadLayout(reason)) => {
                report(BAD_ARGUMENT, "invalid layout").detail(reason).hint(
                    "Give a preset, key=value pairs or both, as in \"twitter epoch=2026-01-01\".",
                )
            }
            Self::UnknownFormat => {
                report(BAD_ARGUMENT, "unknown ID format").hint("Pass 'base32' or 'base62'.")
            }
            Self::Undecodable(format, why) => {
                report(BAD_TEXT, format!("invalid {} text for an ID", format.name()))
                    .detail(match why {
                        Undecodable::Length { expected } => {
                            format!("It must have {expected} characters.")
                        }
                        Undecodable::Character => "A character is not in the alphabet.".into(),
                        Undecodable::Overflow => "Its value does not fit in 63 bits.".into(),
                    })
                    .hint("Pass what snowflake_encode() returned, with the same format.")
            }
            Self::ForeignUuid => report(BAD_TEXT, "the UUID does not hold a snowflake ID")
                .hint("Pass what snowflake_to_uuid() returned, with the same layout."),
            Self::BadKey => report(BAD_ARGUMENT, "invalid key length")
                .hint("Pass a key of 16 or 32 bytes; decode(text, 'hex') makes one from hex."),
            Self::BadKeyInFile(reason) => {
                report(BAD_ARGUMENT, "invalid key in snowflake_id.key_file")
                    .detail(reason)
                    .hint("The file must hold 32 or 64 hex digits, in at most 1024 bytes.")
            }
            Self::KeyFile(reason) => report(NOT_READY, "could not read snowflake_id.key_file")
                .detail(reason)
                .hint("Point it at a file that the server can read, and reload the configuration."),
            Self::BadCounterName => {
                report(BAD_ARGUMENT, "invalid counter name").hint("Pass a name of 1 to 63 bytes.")
            }
            Self::NoLease(reason) => report(
                NOT_READY,
                "this server has no valid lease on a worker ID",
            )
            .detail(reason)
            .hint(
                "Check snowflake_id.coordinator, the store and snowflake_id.lease_range. The \
                     server keeps trying.",
            ),
            Self::Counter { name, failure } => counter_failed(&name, failure),
            Self::LeanBuild => report(NOT_READY, "this build of snowflake_id has no counters")
                .hint("Install a build with the \"coordinator\" feature."),
        }
    }
}

/// How a change of the layout or the identity takes effect before the first ID.
fn take_effect() -> &'static str {
    if process::is_preloaded() { "restart the server" } else { "reload the configuration" }
}

fn refused(refusal: Refusal) -> Report {
    match refusal {
        Refusal::OtherLayout => {
            report(NOT_READY, "this database's IDs were made with another layout").hint(
                "Restore the earlier snowflake_id.layout and restart the server. To change the \
                 layout on purpose, call snowflake_reset() and then snowflake_advance().",
            )
        }
        Refusal::ClockBehind { now, latest } => {
            report(NOT_READY, "the clock is too far behind the last ID")
                .detail(format!("The clock says {now}, but IDs may exist up to {latest}."))
                .hint(
                    "Correct the clock, or raise snowflake_id.max_clock_lag. If the clock is right \
                     and was once far ahead, restart with a new worker ID and call \
                     snowflake_reset().",
                )
        }
        Refusal::ClockOutOfYears(time) => {
            report(USED_UP, "the clock is outside the layout's years")
                .detail(time)
                .hint("Correct the clock, or the epoch in snowflake_id.layout.")
        }
        Refusal::Exhausted { end } => report(USED_UP, "the layout has no IDs left")
            .detail(format!("IDs can be made up to {end}."))
            .hint("Move to a snowflake_id.layout that lasts longer."),
    }
}

fn counter_failed(name: &str, failure: Failure) -> Report {
    let (code, what, hint) = match failure.kind {
        Kind::Misconfigured => (
            NOT_READY,
            "needs a coordinator",
            "Correct snowflake_id.coordinator and restart the server.",
        ),
        Kind::Forgetful => (
            NOT_READY,
            "needs a store that keeps its writes",
            "Correct the store's settings. The server keeps trying.",
        ),
        Kind::Unreachable => (
            ERRCODE_CONNECTION_FAILURE,
            "cannot reach the coordinator",
            "Check the store, snowflake_id.coordinator and the password. The server keeps trying.",
        ),
        Kind::Inconsistent => (
            NOT_READY,
            "has unsafe data in the store",
            "Repair its entry in the store, with a value above every number that was handed out.",
        ),
        Kind::Missing => (
            ERRCODE_UNDEFINED_OBJECT,
            "does not exist",
            "Create it with snowflake_counter_create(). If the store lost it, start above every \
             number that was handed out.",
        ),
        Kind::Exists => {
            (ERRCODE_DUPLICATE_OBJECT, "already exists", "Use it, or choose another name.")
        }
        Kind::Exhausted => {
            (USED_UP, "has too few numbers left", "Ask for fewer, or create another counter.")
        }
        Kind::Rejected | Kind::Full => (
            NOT_READY,
            "was refused by the store",
            "Check the counter's name and entry, and the store's encoding and privileges.",
        ),
    };
    report(code, format!("counter \"{name}\" {what}")).detail(failure.detail).hint(hint)
}
