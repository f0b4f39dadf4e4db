//! Every error of the schema tools, and its SQLSTATE, message, detail and hint.

use pgrx::PgSqlErrorCode::{self, *};

use super::finding::{Cause, Finding};
use crate::pg::Oid;
use crate::pg::catalog::qualified_name as name;
use crate::pg::fmgr::arguments::{MAX_PRINTED_BYTES, MAX_PRINTED_ITEMS};
use crate::pg::sys::message::{Report, report};

pub enum Refusal<'a> {
    NullArgument,
    NotATable(Oid),
    NoSuchTable(&'a str),
    NoSuchColumn(Oid, &'a str),
    AmbiguousColumn(Oid, &'a str),
    BadColumnName(&'a str),
    TooLarge,
    TooManyLocks {
        count: usize,
        setting: usize,
    },
    TooComplex,
    NotOwner(Oid),
    Revoked(&'a str),
    Isolation,
    LockTimeout(Oid),
    /// What cannot be done, and the findings that block it. There is at least one.
    Blocked(&'a str, &'a [Finding]),
    /// Why a step of a widening script cannot run.
    OutOfStep(&'a str),
    NotPartitioned(Oid),
    BoundsAreNoIds(Oid),
    /// A partition whose name has a later date than its bounds.
    Misdated(Oid),
    BadSpan,
    InfiniteTime,
    BadPeriod,
    TooManyPeriods(usize),
    UnknownZone(&'a str),
}

const NOT_READY: PgSqlErrorCode = ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE;
const BAD_ARGUMENT: PgSqlErrorCode = ERRCODE_INVALID_PARAMETER_VALUE;

/// Refuses `action` if any finding blocks it.
pub fn if_blocked<'a>(action: &str, findings: impl IntoIterator<Item = &'a Finding>) {
    let blocking = findings.into_iter().filter(|found| found.cause().is_some());
    let blocking: Vec<_> = blocking.cloned().collect();
    if !blocking.is_empty() {
        Refusal::Blocked(action, &blocking).raise();
    }
}

pub fn not_null<T>(argument: Option<T>) -> T {
    argument.unwrap_or_else(|| Refusal::NullArgument.raise())
}

impl Refusal<'_> {
    pub fn raise(self) -> ! {
        self.report().raise()
    }

    fn report(self) -> Report {
        let start = |text: &str| text.chars().take(200).collect::<String>();
        match self {
            Self::NullArgument => report(BAD_ARGUMENT, "an argument is null")
                .hint("Pass a value, or leave the argument out for its default."),
            Self::NotATable(table) => {
                report(ERRCODE_WRONG_OBJECT_TYPE, format!("{} is not a table", name(table)))
                    .hint("Pass an ordinary or a partitioned table.")
            }
            Self::NoSuchTable(table) => {
                report(ERRCODE_UNDEFINED_TABLE, format!("table {table} does not exist")).hint(
                    "Add its schema, or check search_path. A name with capitals needs quotes.",
                )
            }
            Self::NoSuchColumn(table, column) => {
                report(ERRCODE_UNDEFINED_COLUMN, format!("{} has no column {column}", name(table)))
                    .hint("Name one of its columns.")
            }
            Self::AmbiguousColumn(table, column) => report(
                ERRCODE_AMBIGUOUS_COLUMN,
                format!("{column} matches several columns of {}", name(table)),
            )
            .hint("Give the name in its exact case."),
            Self::BadColumnName(text) => {
                report(BAD_ARGUMENT, format!("\"{}\" is not the name of a column", start(text)))
                    .hint("Write table.column or schema.table.column, as snowflake_keys does.")
            }
            Self::TooLarge => report(BAD_ARGUMENT, "an argument is too large").hint(format!(
                "Name {MAX_PRINTED_ITEMS} columns at most, in {} MB of text.",
                MAX_PRINTED_BYTES >> 20
            )),
            Self::TooManyLocks { count, setting } => {
                report(ERRCODE_OUT_OF_MEMORY, format!("this change needs about {count} locks, which the server has no room for"))
                    .hint(format!("Change less in one call, or set max_locks_per_transaction to {setting} and restart the server."))
            }
            Self::TooComplex => report(ERRCODE_STATEMENT_TOO_COMPLEX, "it has too many expressions")
                .hint("Split it into simpler ones."),
            Self::NotOwner(table) => {
                report(ERRCODE_INSUFFICIENT_PRIVILEGE, format!("must be owner of {}", name(table)))
                    .hint("Call it as the owner.")
            }
            Self::Revoked(function) => report(
                ERRCODE_INSUFFICIENT_PRIVILEGE,
                format!("permission denied for function {function}"),
            )
            .hint("Have EXECUTE on it granted."),
            Self::Isolation => {
                report(NOT_READY, "snowflake_convert needs READ COMMITTED isolation")
                    .detail("An older snapshot could miss rows and foreign keys.")
                    .hint("Call it after BEGIN ISOLATION LEVEL READ COMMITTED.")
            }
            Self::LockTimeout(relation) => report(
                ERRCODE_LOCK_NOT_AVAILABLE,
                format!("could not lock {} within lock_timeout", name(relation)),
            )
            .hint("Try again, or look for a long transaction that uses it."),
            Self::Blocked(action, findings) => blocked(action, findings),
            Self::OutOfStep(reason) => report(NOT_READY, "this step of the widening cannot run")
                .detail(reason)
                .hint("Nothing is lost. Get a new script, and run that."),
            Self::NotPartitioned(table) => report(
                ERRCODE_WRONG_OBJECT_TYPE,
                format!("{} is not partitioned by range on one bigint column", name(table)),
            )
            .hint("Pass a table that was made with PARTITION BY RANGE (id)."),
            Self::BoundsAreNoIds(table) => report(
                ERRCODE_WRONG_OBJECT_TYPE,
                format!("nothing shows that {} is partitioned by IDs", name(table)),
            )
            .detail("Bounds of another kind, such as Unix times, would read as very old IDs.")
            .hint(
                "If they are IDs, give the column the default snowflake_nextval(), or make a \
                 partition with snowflake_create_partitions.",
            ),
            Self::Misdated(partition) => report(
                ERRCODE_WRONG_OBJECT_TYPE,
                format!("the bounds of {} are earlier than the date in its name", name(partition)),
            )
            .detail("They were probably made with another layout, so its rows would be removed too soon.")
            .hint("Check snowflake_id.layout. If you have changed it on purpose, remove the old partitions yourself."),
            Self::BadSpan => report(BAD_ARGUMENT, "cannot cover that span of time")
                .hint("Pass finite times, with \"since\" not after \"until\"."),
            Self::InfiniteTime => {
                report(BAD_ARGUMENT, "the time is infinite").hint("Pass a finite time.")
            }
            Self::BadPeriod => report(BAD_ARGUMENT, "\"every\" is not a calendar period").hint(
                "Pass whole years, months, weeks or days, or a number of hours that divides a day.",
            ),
            Self::TooManyPeriods(count) => {
                report(BAD_ARGUMENT, format!("about {count} periods are too many"))
                    .hint("Ask for 10,000 at most, with a longer period or a shorter span.")
            }
            Self::UnknownZone(zone) => {
                report(BAD_ARGUMENT, format!("\"{}\" is not the name of a time zone", start(zone)))
                    .detail(
                        "An abbreviation or an offset can mean several: to PostgreSQL, UTC+8 is \
                         west of Greenwich.",
                    )
                    .hint("Pass a name from pg_timezone_names, such as Asia/Shanghai.")
            }
        }
    }
}

/// One line for each finding.
pub fn listed(findings: &[Finding]) -> String {
    findings.iter().map(|found| format!("{}.", found.problem)).collect::<Vec<_>>().join("\n")
}

fn blocked(action: &str, findings: &[Finding]) -> Report {
    let first = findings.iter().min_by_key(|found| found.severity).expect("there is one");
    let code = match first.cause() {
        Some(Cause::Rights) => ERRCODE_INSUFFICIENT_PRIVILEGE,
        Some(Cause::NoKey) => BAD_ARGUMENT,
        Some(Cause::NotReady) => NOT_READY,
        Some(Cause::Unsupported) | None => ERRCODE_FEATURE_NOT_SUPPORTED,
    };
    let message = format!("cannot {action}: {}", first.problem);
    report(code, message).detail(listed(findings)).hint(&first.hint)
}
