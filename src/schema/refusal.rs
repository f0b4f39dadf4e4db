//! The errors of the schema tools, each with its SQLSTATE, message, detail and hint.

use pgrx::PgSqlErrorCode::*;

use super::finding::{self, Cause, Finding};
use crate::pg::fmgr::arguments::{MAX_PRINTED_BYTES, MAX_PRINTED_ITEMS};
use crate::pg::{Oid, Report, bad_argument, errors, not_ready, qualified_name as name, report};

errors! { pub enum Refusal<'a> {
    NullArgument => bad_argument("an argument is null")
        .hint("Pass a value, or leave the argument out for its default.");
    NotATable(table: Oid) => wrong_object(format!("{} is not a table", name(table)))
        .hint("Pass an ordinary or a partitioned table.");
    NoSuchTable(table: &'a str) =>
        report(ERRCODE_UNDEFINED_TABLE, format!("table {table} does not exist"))
        .hint("Add its schema, or check search_path. A name with capitals needs quotes.");
    NoSuchColumn(table: Oid, column: &'a str) =>
        report(ERRCODE_UNDEFINED_COLUMN, format!("{} has no column {column}", name(table)))
        .hint("Name one of its columns.");
    AmbiguousColumn(table: Oid, column: &'a str) =>
        report(ERRCODE_AMBIGUOUS_COLUMN, format!("{column} matches several columns of {}", name(table)))
        .hint("Give the name in its exact case.");
    BadColumnName(text: &'a str) => bad_argument(format!("\"{text:.200}\" is not the name of a column"))
        .hint("Write table.column or schema.table.column, as snowflake_keys does.");
    TooLarge => bad_argument("an argument is too large")
        .hint(format!("Name {MAX_PRINTED_ITEMS} columns at most, in {} MB of text.", MAX_PRINTED_BYTES >> 20));
    TooManyLocks(count: usize, setting: usize) =>
        report(ERRCODE_OUT_OF_MEMORY, format!("this change needs about {count} locks, which the server has no room for"))
        .hint(format!("Change less in one call, or set max_locks_per_transaction to {setting} and restart the server."));
    TooComplex => report(ERRCODE_STATEMENT_TOO_COMPLEX, "it has too many expressions")
        .hint("Split it into simpler ones.");
    NotOwner(table: Oid) =>
        report(ERRCODE_INSUFFICIENT_PRIVILEGE, format!("must be owner of {}", name(table)))
        .hint("Call it as the owner.");
    Revoked(function: &'a str) =>
        report(ERRCODE_INSUFFICIENT_PRIVILEGE, format!("permission denied for function {function}"))
        .hint("Have EXECUTE on it granted.");
    Isolation => not_ready("snowflake_convert needs READ COMMITTED isolation")
        .detail("An older snapshot could miss rows and foreign keys.")
        .hint("Call it after BEGIN ISOLATION LEVEL READ COMMITTED.");
    LockTimeout(relation: Oid) =>
        report(ERRCODE_LOCK_NOT_AVAILABLE, format!("could not lock {} within lock_timeout", name(relation)))
        .hint("Try again, or look for a long transaction that uses it.");
    /// What cannot be done, and the findings that block it. The first is the gravest.
    Blocked(action: &'a str, findings: &'a [Finding]) => blocked(action, findings);
    OutOfStep(reason: &'a str) => not_ready("this step of the widening cannot run").detail(reason)
        .hint("Nothing is lost. Get a new script, and run that.");
    NotPartitioned(table: Oid) =>
        wrong_object(format!("{} is not partitioned by range on one bigint column", name(table)))
        .hint("Pass a table that was made with PARTITION BY RANGE (id).");
    BoundsAreNoIds(table: Oid) =>
        wrong_object(format!("nothing shows that {} is partitioned by IDs", name(table)))
        .detail("Bounds of another kind, such as Unix times, would read as very old IDs.")
        .hint("If they are IDs, give the column the default snowflake_nextval(), or make a \
               partition with snowflake_create_partitions.");
    Misdated(partition: Oid) =>
        wrong_object(format!("the bounds of {} are earlier than the date in its name", name(partition)))
        .detail("They were probably made with another layout, so its rows would be removed too soon.")
        .hint("Check snowflake_id.layout. If you have changed it on purpose, remove the old \
               partitions yourself.");
    BadSpan => bad_argument("cannot cover that span of time")
        .hint("Pass finite times, with \"since\" not after \"until\".");
    InfiniteTime => bad_argument("the time is infinite").hint("Pass a finite time.");
    BadPeriod => bad_argument("\"every\" is not a calendar period")
        .hint("Pass whole years, months, weeks or days, or a number of hours that divides a day.");
    TooManyPeriods(count: usize) => bad_argument(format!("about {count} periods are too many"))
        .hint("Ask for 10,000 at most, with a longer period or a shorter span.");
    UnknownZone(zone: &'a str) => bad_argument(format!("\"{zone:.200}\" is not the name of a time zone"))
        .detail("An abbreviation or an offset is ambiguous. To PostgreSQL, UTC+8 is west of Greenwich.")
        .hint("Pass a name from pg_timezone_names, such as Asia/Shanghai.");
}}

/// Refuses `action` if any finding blocks it.
pub fn if_blocked<'a>(action: &str, findings: impl IntoIterator<Item = &'a Finding>) {
    let blocking = findings.into_iter().filter(|found| found.cause().is_some());
    let blocking = finding::in_order(blocking.cloned().collect());
    if !blocking.is_empty() {
        Refusal::Blocked(action, &blocking).raise();
    }
}

pub fn not_null<T>(argument: Option<T>) -> T {
    argument.unwrap_or_else(|| Refusal::NullArgument.raise())
}

fn wrong_object(message: String) -> Report {
    report(ERRCODE_WRONG_OBJECT_TYPE, message)
}

fn blocked(action: &str, findings: &[Finding]) -> Report {
    let message = format!("cannot {action}: {}", findings[0].problem);
    let report = match findings[0].cause() {
        Some(Cause::Rights) => report(ERRCODE_INSUFFICIENT_PRIVILEGE, message),
        Some(Cause::NoKey) => bad_argument(message),
        Some(Cause::NotReady) => not_ready(message),
        Some(Cause::Unsupported) | None => report(ERRCODE_FEATURE_NOT_SUPPORTED, message),
    };
    let lines: Vec<_> = findings.iter().map(|found| format!("{}.", found.problem)).collect();
    report.detail(lines.join("\n")).hint(&findings[0].hint)
}
