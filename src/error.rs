//! The errors of the generator, the decoders and the counters, each with its SQLSTATE, message,
//! detail and hint. Those of the schema tools are in `schema/refusal.rs`.

use pgrx::PgSqlErrorCode::{self, *};

use crate::coordinator::failure::{Failure, Kind};
use crate::id::layout::{OutOfRange, OutOfYears};
use crate::id::mark::Refusal;
use crate::id::{BadLayout, Format, Id, Undecodable, UnixMillis, WorkerId};
use crate::pg::{Report, bad_argument, errors, not_ready, process, report, transaction};

pub type Result<T, E = Error> = std::result::Result<T, E>;

const NOT_READY: PgSqlErrorCode = ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE;
const READ_ONLY: PgSqlErrorCode = ERRCODE_READ_ONLY_SQL_TRANSACTION;
const BAD_TEXT: PgSqlErrorCode = ERRCODE_INVALID_TEXT_REPRESENTATION;
const USED_UP: PgSqlErrorCode = ERRCODE_SEQUENCE_GENERATOR_LIMIT_EXCEEDED;

errors! { pub enum Error {
    NotPreloaded => not_ready("snowflake_id is not preloaded")
        .detail("Leases and counters need a background worker.")
        .hint("Add snowflake_id to shared_preload_libraries and restart the server.");
    OtherBuild => not_ready("another build of snowflake_id is in use")
        .detail("The library has been replaced since this server first used it.")
        .hint("Restart the server.");
    OldCatalog => not_ready("this database has an older snowflake_id catalog")
        .hint("Run ALTER EXTENSION snowflake_id UPDATE.");
    SettingsInDoubt => not_ready("could not determine the server's snowflake_id settings")
        .detail("This connection has set one of them, and the configuration files cannot be read.")
        .hint("Correct the configuration files, or connect without that setting.");
    UnknownSetting(name: String) => not_ready(format!("{name} is not a setting"))
        .detail("The first ID would fix this database's layout for good.")
        .hint(format!("Correct or remove that line, and {}. An epoch belongs in snowflake_id.layout.", take_effect()));
    BadSetting(name: String, reason: String) => not_ready(format!("{name} has no valid value"))
        .detail(reason).hint(format!("Correct {name} and {}.", take_effect()));
    WorkerIdUnset => not_ready("snowflake_id.worker_id is not set")
        .hint(format!("Set snowflake_id.worker_id to a number that no other server uses, and {}.", take_effect()));
    StrategyFailed(reason: String, hint: &'static str) =>
        not_ready("could not determine the worker ID").detail(reason).hint(hint);
    Unclaimed(worker: WorkerId, reason: String) =>
        not_ready(format!("worker ID {} may belong to another server", worker.0)).detail(reason)
        .hint(format!("Give this server a snowflake_id.worker_id of its own, and {}. If the other \
                       server is gone for good, call snowflake_take_over() instead.", take_effect()));
    ClaimFile(cause: std::io::Error) => not_ready("could not claim the worker ID")
        .detail(format!("The file snowflake_id.claim cannot be written: {cause}."))
        .hint("Check the data directory's free space and permissions.");
    OtherLayout => not_ready("this database's IDs were made with another layout")
        .hint("Restore the earlier snowflake_id.layout and restart the server. To change the \
               layout on purpose, call snowflake_reset() and then snowflake_advance().");
    ClockBehind(now: UnixMillis, latest: UnixMillis) => not_ready("the clock is too far behind the last ID")
        .detail(format!("The clock says {now}, but IDs may exist up to {latest}."))
        .hint("Correct the clock, or raise snowflake_id.max_clock_lag. If the clock is right and \
               was once far ahead, restart with a new worker ID and call snowflake_reset().");
    ClockOutOfYears(time: OutOfYears) => report(USED_UP, "the clock is outside the layout's years")
        .detail(time).hint("Correct the clock, or the epoch in snowflake_id.layout.");
    Exhausted(end: UnixMillis) => report(USED_UP, "the layout has no IDs left")
        .detail(format!("IDs can be made up to {end}."))
        .hint("Move to a snowflake_id.layout that lasts longer.");
    MarkUnusable => not_ready("the high-water mark cannot be kept")
        .detail("snowflake_internal.high_water is missing, or is not a logged bigint sequence.")
        .hint("Undo the change to that sequence, or create the extension again.");
    MarkLocked => not_ready("the high-water mark is locked")
        .detail("DDL holds or awaits a lock on snowflake_internal.high_water, so inserts wait.")
        .hint("Find it in pg_locks, and end it or what it waits for. Set lock_timeout for such DDL.");
    ReadOnly(function: &'static str) =>
        report(READ_ONLY, format!("cannot execute {function} in a read-only transaction"))
        .hint("Call it in a read-write transaction on the primary.");
    Standby => report(READ_ONLY, "the server is a standby")
        .hint("Make IDs on the primary, or promote this server.");
    FeedOnStandby => not_ready("no ID is settled on a standby")
        .detail("A standby does not know the IDs of the primary's open transactions.")
        .hint("Read the feed on the primary.");
    NoSlot => not_ready("too many processes are making IDs")
        .hint("Make IDs in connections or background workers, not in autovacuum.");
    ParallelMode(function: &'static str) =>
        report(ERRCODE_INVALID_TRANSACTION_STATE, format!("cannot execute {function} during a parallel operation"))
        .hint("Mark the function that calls it PARALLEL UNSAFE.");
    NoLastValue => not_ready("this session has not made an ID yet")
        .hint("Call snowflake_nextval() first, or use INSERT ... RETURNING.");
    AdvanceTooFar(id: Id, time: UnixMillis, now: UnixMillis) =>
        not_ready(format!("ID {} is too far ahead of the clock", id.get()))
        .detail(format!("Its time is {time}, and the clock says {now}."))
        .hint("Check the ID's layout and the clock, or raise snowflake_id.max_clock_lag.");
    ResetAfterUse => not_ready("cannot reset a high-water mark that is in use")
        .detail("This server has reserved IDs in this database since it started.")
        .hint("Restart the server, and call snowflake_reset() before anything makes an ID.");
    NoLease(reason: String) => not_ready("this server has no valid lease on a worker ID").detail(reason)
        .hint("Check snowflake_id.coordinator, the store and snowflake_id.lease_range. The server \
               keeps trying.");

    NegativeId(value: i64) => bad_argument(format!("ID {value} is negative"))
        .hint("Pass an ID from 0 to 9223372036854775807.");
    OutOfRange(number: OutOfRange) => bad_argument(format!("{} is out of range", number.what))
        .detail(number).hint("Check the value, and that the layout is the one that it belongs to.");
    OutOfYears(time: OutOfYears) => bad_argument("time is outside the layout's years")
        .detail(time).hint("Pass a time within those years.");
    TooSmall(what: &'static str, value: i64, min: i64) =>
        bad_argument(format!("{what} {value} is out of range"))
        .hint(format!("Pass a {what} of {min} or more."));
    TooLate(form: &'static str) => bad_argument(format!("the ID's time is too late for {form}"))
        .hint("Check that the layout is the one that the ID belongs to.");
    BadLayout(reason: BadLayout) => bad_argument("invalid layout").detail(reason.0)
        .hint("Give a preset, key=value pairs or both, as in \"twitter epoch=2026-01-01\".");
    UnknownFormat => bad_argument("unknown ID format").hint("Pass 'base32' or 'base62'.");
    Undecodable(format: Format, why: Undecodable) =>
        report(BAD_TEXT, format!("invalid {} text for an ID", format.name()))
        .detail(match why {
            Undecodable::Length => format!("It must have {} characters.", format.length()),
            Undecodable::Character => "A character is not in the alphabet.".into(),
            Undecodable::Overflow => "Its value does not fit in 63 bits.".into(),
        })
        .hint("Pass what snowflake_encode() returned, with the same format.");
    ForeignUuid => report(BAD_TEXT, "the UUID does not hold a snowflake ID")
        .hint("Pass what snowflake_to_uuid() returned, with the same layout.");
    BadKey => bad_argument("invalid key length")
        .hint("Pass a key of 16 or 32 bytes. decode(text, 'hex') makes one from hex digits.");
    BadKeyInFile(reason: String) => bad_argument("invalid key in snowflake_id.key_file").detail(reason)
        .hint("The file must hold 32 or 64 hex digits, in at most 1024 bytes.");
    KeyFile(reason: String) => not_ready("could not read snowflake_id.key_file").detail(reason)
        .hint("Point it at a file that the server can read, and reload the configuration.");

    BadCounterName => bad_argument("invalid counter name").hint("Pass a name of 1 to 63 bytes.");
    Counter(name: String, failure: Failure) => counter_failed(&name, failure);
    #[allow(dead_code, reason = "only the lean build raises it")]
    LeanBuild => not_ready("this build of snowflake_id has no counters")
        .hint("Install a build with the \"coordinator\" feature.");
}}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::OtherLayout => Self::OtherLayout,
            Refusal::ClockBehind { now, latest } => Self::ClockBehind(now, latest),
            Refusal::ClockOutOfYears(time) => Self::ClockOutOfYears(time),
            Refusal::Exhausted { end } => Self::Exhausted(end),
        }
    }
}

impl From<OutOfRange> for Error {
    fn from(number: OutOfRange) -> Self {
        Self::OutOfRange(number)
    }
}

pub fn at_least(min: i64, what: &'static str, value: i64) -> Result<i64> {
    if value >= min { Ok(value) } else { Err(Error::TooSmall(what, value, min)) }
}

/// The checks of `nextval()`.
#[inline(always)]
pub fn require_writable(function: &'static str) -> Result<()> {
    if transaction::is_read_only() {
        return Err(Error::ReadOnly(function));
    }
    if transaction::is_parallel() {
        return Err(Error::ParallelMode(function));
    }
    Ok(())
}

/// How a change of the layout or the identity takes effect before the first ID.
fn take_effect() -> &'static str {
    if process::is_preloaded() { "restart the server" } else { "reload the configuration" }
}

fn counter_failed(name: &str, failure: Failure) -> Report {
    let counter = |code, what| report(code, format!("counter \"{name}\" {what}"));
    let report = match failure.kind {
        Kind::Misconfigured => counter(NOT_READY, "needs a coordinator")
            .hint("Correct snowflake_id.coordinator and restart the server."),
        Kind::Forgetful => counter(NOT_READY, "needs a store that keeps its writes")
            .hint("Correct the store's settings. The server keeps trying."),
        Kind::Unreachable => counter(ERRCODE_CONNECTION_FAILURE, "cannot reach the coordinator")
            .hint("Check the store, its URL and the password. The server keeps trying."),
        Kind::Inconsistent => counter(NOT_READY, "has unsafe data in the store")
            .hint("Repair its entry, with a value above every number that was handed out."),
        Kind::Missing => counter(ERRCODE_UNDEFINED_OBJECT, "does not exist")
            .hint("Call snowflake_counter_create(). If it was lost, start above all its numbers."),
        Kind::Exists => counter(ERRCODE_DUPLICATE_OBJECT, "already exists")
            .hint("Use it, or choose another name."),
        Kind::Exhausted => counter(USED_UP, "has too few numbers left")
            .hint("Ask for fewer, or create another counter."),
        Kind::Rejected | Kind::Full => counter(NOT_READY, "was refused by the store")
            .hint("Check the counter's name and entry, and the store's encoding and privileges."),
    };
    report.detail(failure.detail)
}
