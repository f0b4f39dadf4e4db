//! The tools that read or change a user's schema. Those that are not STRICT refuse a NULL.

use pgrx::iter::SetOfIterator;
use pgrx::pg_extern;

use super::results::{Rows, Stored};
use crate::pg::fmgr::arguments::Printed;
use crate::pg::storage::mirror::{Fired, Trigger};
use crate::pg::xact::procedure::Call;
use crate::pg::{Bytes, Instant, Oid, encode, role};
use crate::schema::exec::Session;
use crate::schema::finding::Finding;
use crate::schema::refusal::{Refusal, not_null};
use crate::schema::tools::partitions::{Fate, Upkeep};
use crate::schema::tools::{convert, partitions, survey};
use crate::schema::widen::job::Job;
use crate::schema::widen::leaf::Step;
use crate::schema::widen::{columns, offline, progress, script, steps};

const WIDEN: &str = "snowflake_widen_script(text[], boolean)";
const ABORT: &str = "snowflake_widen_abort_script(text[])";

type Statements = SetOfIterator<'static, Stored>;
type Names = Option<Printed<Vec<Option<String>>>>;
type Flag = Option<bool>;
type Time = Option<Instant>;
type Text = Option<Printed<String>>;

fn statements(work: impl FnOnce(&Session) -> Vec<String>) -> Statements {
    SetOfIterator::new(Session::with(work).into_iter().map(Stored))
}

fn whole<T>(argument: Option<Printed<T>>) -> T {
    not_null(argument).0.unwrap_or_else(|| Refusal::TooLarge.raise())
}

/// A helper does nothing for a role that may execute none of the functions whose scripts name it.
fn require_any(session: &Session, functions: &[&str]) {
    if !functions.iter().any(|function| session.may_execute(role::current(), function)) {
        Refusal::Revoked(functions[0]).raise();
    }
}

#[pg_extern(sql = false)]
fn snowflake_convert(table: Option<Oid>, column: Text, is_dry_run: Flag) -> Statements {
    let column = column.is_some().then(|| whole(column));
    statements(|it| convert::convert(it, not_null(table), column.as_deref(), not_null(is_dry_run)))
}

#[pg_extern(sql = false)]
fn snowflake_convert_check(table: Option<Oid>, column: Text) -> Rows<FindingRow> {
    let column = column.is_some().then(|| whole(column));
    let findings = Session::with(|it| convert::check(it, not_null(table), column.as_deref()));
    let texts = |it: Finding| [it.severity.name().into(), it.object, it.problem, it.hint];
    Rows::new(findings.into_iter().map(move |it| texts(it).map(Stored).into()))
}

type FindingRow = (Stored, Stored, Stored, Stored);
type KeyRow = (Stored, Oid, Stored, &'static str, Option<f64>, Vec<Stored>, i64);
type ReferenceRow = (Stored, Oid, Stored, Option<Stored>, Option<f64>);

#[pg_extern(sql = false)]
fn snowflake_keys() -> Rows<KeyRow> {
    Rows::new(Session::with(survey::keys).into_iter().map(|key| {
        let (label, name) = (Stored(key.column.label()), Stored(key.column.name()));
        let narrow = key.narrow.iter().map(|it| Stored(it.label())).collect();
        (label, key.column.table, name, key.generator, key.used, narrow, key.rewrite_bytes)
    }))
}

#[pg_extern(sql = false)]
fn snowflake_references() -> Rows<ReferenceRow> {
    Rows::new(Session::with(survey::references).into_iter().map(|it| {
        let key = it.probable_key.map(|key| Stored(key.label()));
        (Stored(it.column.label()), it.column.table, Stored(it.column.name()), key, it.used)
    }))
}

#[pg_extern(sql = false)]
fn snowflake_widen_script(names: Names, is_online: Flag) -> Statements {
    statements(|it| script::widen(it, &columns::parse(it, &whole(names)), not_null(is_online)))
}

#[pg_extern(sql = false)]
fn snowflake_widen_abort_script(names: Names) -> Statements {
    statements(|session| script::abort(&columns::parse(session, &whole(names))))
}

#[pg_extern(sql = false)]
fn snowflake_widen(step: Text, names: Names, call: Call<'_>) {
    let step = Step::named(&whole(step));
    let step = step.unwrap_or_else(|| Refusal::OutOfStep("There is no such step.").raise());
    crate::error::require_writable("a step of a widening").unwrap_or_else(|error| error.raise());
    let mut job = Job(call.begin(c"a step of a widening"));
    let columns = job.transaction(|session| {
        require_any(session, if step >= Step::Finish { &[WIDEN, ABORT] } else { &[WIDEN] });
        columns::parse(session, &whole(names))
    });
    steps::run(&mut job, step, &columns);
}

#[pg_extern(sql = false)]
fn snowflake_widenings() -> Rows<(Oid, String, Option<f64>)> {
    let rows = Session::with(|_| progress::all()).into_iter();
    Rows::new(rows.map(|(table, step, done)| (table, step.name(), done)))
}

#[pg_extern(sql = false)]
fn snowflake_rewrite(names: Names, ddl: Bytes<'_>) {
    Session::with(|session| {
        require_any(session, &[WIDEN]);
        let is_shown = |text: &str| {
            let text = encode(text);
            ddl.at_most(text.count_bytes()) == Some(text.as_bytes())
        };
        offline::run(session, &columns::parse(session, &whole(names)), is_shown);
    });
}

#[pg_extern(sql = false)]
fn snowflake_mirror(trigger: Trigger<'_>) -> Fired {
    let refusal = Refusal::OutOfStep("Only a widening can make this trigger.");
    trigger.mirror().unwrap_or_else(|| refusal.raise())
}

fn upkeep(table: Option<Oid>, is_dry_run: Flag) -> Upkeep {
    Upkeep { table: not_null(table), is_dry_run: not_null(is_dry_run) }
}

#[pg_extern(sql = false)]
fn snowflake_create_partitions(
    table: Option<Oid>,
    every: Option<pgrx::datum::Interval>,
    until: Time,
    since: Time,
    zone: Text,
    is_dry_run: Flag,
) -> Statements {
    let (every, span) = (not_null(every), [since, until].map(not_null));
    statements(|session| upkeep(table, is_dry_run).create(session, every, span, &whole(zone)))
}

#[pg_extern(sql = false)]
fn snowflake_drop_partitions(table: Option<Oid>, before: Time, is_dry_run: Flag) -> Statements {
    statements(|session| upkeep(table, is_dry_run).retire(session, not_null(before), Fate::Drop))
}

#[pg_extern(sql = false)]
fn snowflake_detach_partitions(table: Option<Oid>, before: Time, is_dry_run: Flag) -> Statements {
    statements(|session| upkeep(table, is_dry_run).retire(session, not_null(before), Fate::Detach))
}

#[pg_extern(sql = false)]
fn snowflake_partitions() -> Rows<partitions::Listed> {
    Rows::new(Session::with(partitions::list))
}
