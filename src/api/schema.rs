//! The tools that read or change a user's schema. Those that are not STRICT refuse a NULL.

use pgrx::iter::{SetOfIterator, TableIterator};
use pgrx::{name, pg_extern};

use super::results::Stored;
use crate::pg::Oid;
use crate::pg::fmgr::arguments::{Bytes, Printed};
use crate::pg::fmgr::export;
use crate::pg::storage::mirror::{Fired, Trigger};
use crate::pg::sys::datetime::{Instant, Interval};
use crate::pg::sys::text::encode;
use crate::pg::xact::procedure::Call;
use crate::pg::xact::role;
use crate::schema::exec::session::Session;
use crate::schema::refusal::{Refusal, not_null};
use crate::schema::tools::partitions::{self, Fate};
use crate::schema::tools::{convert, survey};
use crate::schema::widen::steps::{self, Step};
use crate::schema::widen::{columns, job::Job, offline, progress, script};

export!(
    snowflake_convert,
    snowflake_convert_check,
    snowflake_keys,
    snowflake_references,
    snowflake_widen_script,
    snowflake_widen_abort_script,
    snowflake_widen,
    snowflake_widenings,
    snowflake_rewrite,
    snowflake_mirror,
    snowflake_create_partitions,
    snowflake_drop_partitions,
    snowflake_detach_partitions,
    snowflake_partitions,
);

const WIDEN: &str = "snowflake_widen_script(text[], boolean)";
const ABORT: &str = "snowflake_widen_abort_script(text[])";

fn statements(work: impl FnOnce(&Session) -> Vec<String>) -> SetOfIterator<'static, Stored> {
    SetOfIterator::new(Session::with(work).into_iter().map(Stored))
}

fn whole<T>(argument: Printed<T>) -> T {
    argument.0.unwrap_or_else(|| Refusal::TooLarge.raise())
}

/// A helper does nothing for a role that may execute none of the functions whose scripts name it.
fn require_any(session: &Session, functions: &[&str]) {
    if !functions.iter().any(|function| session.may_execute(role::current(), function)) {
        Refusal::Revoked(functions[0]).raise();
    }
}

#[pg_extern(sql = false)]
fn snowflake_convert(
    table: Option<Oid>,
    column: Option<Printed<String>>,
    is_dry_run: Option<bool>,
) -> SetOfIterator<'static, Stored> {
    let column = column.map(whole);
    statements(|session| {
        convert::convert(session, not_null(table), column.as_deref(), not_null(is_dry_run))
    })
}

#[pg_extern(sql = false)]
fn snowflake_convert_check(
    table: Option<Oid>,
    column: Option<Printed<String>>,
) -> TableIterator<
    'static,
    (
        name!(severity, &'static str),
        name!(object, Stored),
        name!(problem, Stored),
        name!(hint, Stored),
    ),
> {
    let column = column.map(whole);
    let findings =
        Session::with(|session| convert::check(session, not_null(table), column.as_deref()));
    TableIterator::new(
        findings
            .into_iter()
            .map(|it| (it.severity.name(), Stored(it.object), Stored(it.problem), Stored(it.hint))),
    )
}

#[pg_extern(sql = false)]
#[allow(clippy::type_complexity, reason = "pgrx reads the columns from it")]
fn snowflake_keys() -> TableIterator<
    'static,
    (
        name!(name, Stored),
        name!(tbl, Oid),
        name!(col, Stored),
        name!(generator, &'static str),
        name!(used, Option<f64>),
        name!(narrow_columns, Vec<Stored>),
        name!(rewrite_bytes, i64),
    ),
> {
    TableIterator::new(Session::with(survey::keys).into_iter().map(|key| {
        let narrow = key.narrow_columns.into_iter().map(Stored).collect();
        (
            Stored(key.column.label()),
            key.column.table,
            Stored(key.column.name()),
            key.generator,
            key.used,
            narrow,
            key.rewrite_bytes,
        )
    }))
}

#[pg_extern(sql = false)]
#[allow(clippy::type_complexity, reason = "pgrx reads the columns from it")]
fn snowflake_references() -> TableIterator<
    'static,
    (
        name!(name, Stored),
        name!(tbl, Oid),
        name!(col, Stored),
        name!(probable_key, Option<Stored>),
        name!(used, Option<f64>),
    ),
> {
    TableIterator::new(Session::with(survey::references).into_iter().map(|it| {
        let key = it.probable_key.map(|key| Stored(key.label()));
        (Stored(it.column.label()), it.column.table, Stored(it.column.name()), key, it.used)
    }))
}

#[pg_extern(sql = false)]
fn snowflake_widen_script(
    names: Option<Printed<Vec<Option<String>>>>,
    is_online: Option<bool>,
) -> SetOfIterator<'static, Stored> {
    statements(|session| {
        script::widen(
            session,
            &columns::parse(session, &whole(not_null(names))),
            not_null(is_online),
        )
    })
}

#[pg_extern(sql = false)]
fn snowflake_widen_abort_script(
    names: Option<Printed<Vec<Option<String>>>>,
) -> SetOfIterator<'static, Stored> {
    statements(|session| script::abort(&columns::parse(session, &whole(not_null(names)))))
}

#[pg_extern(sql = false)]
fn snowflake_widen(
    step: Option<Printed<String>>,
    names: Option<Printed<Vec<Option<String>>>>,
    call: Call<'_>,
) {
    let step = Step::named(&whole(not_null(step)))
        .unwrap_or_else(|| Refusal::OutOfStep("There is no such step.").raise());
    crate::error::require_writable("a step of a widening").unwrap_or_else(|error| error.raise());
    let mut job = Job(call.begin(c"a step of a widening"));
    let columns = job.transaction(|session| {
        require_any(session, if step >= Step::Finish { &[WIDEN, ABORT] } else { &[WIDEN] });
        columns::parse(session, &whole(not_null(names)))
    });
    steps::run(&mut job, step, &columns);
}

#[pg_extern(sql = false)]
fn snowflake_widenings()
-> TableIterator<'static, (name!(tbl, Oid), name!(step, &'static str), name!(done, Option<f64>))> {
    let rows = Session::with(|_| progress::all()).into_iter();
    TableIterator::new(rows.map(|(table, step, done)| (table, step.name(), done)))
}

#[pg_extern(sql = false)]
fn snowflake_rewrite(names: Printed<Vec<Option<String>>>, ddl: Bytes<'_>) {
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
    trigger
        .mirror()
        .unwrap_or_else(|| Refusal::OutOfStep("Only a widening can make this trigger.").raise())
}

#[pg_extern(sql = false)]
fn snowflake_create_partitions(
    table: Option<Oid>,
    every: Option<pgrx::datum::Interval>,
    until: Option<Instant>,
    since: Option<Instant>,
    zone: Option<Printed<String>>,
    is_dry_run: Option<bool>,
) -> SetOfIterator<'static, Stored> {
    let (every, span) = (not_null(every), [since, until].map(not_null));
    let every = Interval { months: every.months(), days: every.days(), micros: every.micros() };
    statements(|session| {
        partitions::create(
            session,
            not_null(table),
            every,
            span,
            &whole(not_null(zone)),
            not_null(is_dry_run),
        )
    })
}

#[pg_extern(sql = false)]
fn snowflake_drop_partitions(
    table: Option<Oid>,
    before: Option<Instant>,
    is_dry_run: Option<bool>,
) -> SetOfIterator<'static, Stored> {
    statements(|session| {
        partitions::retire(
            session,
            not_null(table),
            not_null(before),
            Fate::Drop,
            not_null(is_dry_run),
        )
    })
}

#[pg_extern(sql = false)]
fn snowflake_detach_partitions(
    table: Option<Oid>,
    before: Option<Instant>,
    is_dry_run: Option<bool>,
) -> SetOfIterator<'static, Stored> {
    statements(|session| {
        partitions::retire(
            session,
            not_null(table),
            not_null(before),
            Fate::Detach,
            not_null(is_dry_run),
        )
    })
}

#[pg_extern(sql = false)]
fn snowflake_partitions() -> TableIterator<
    'static,
    (
        name!(parent, Oid),
        name!(partition, Oid),
        name!(starts_at, Option<Instant>),
        name!(ends_at, Option<Instant>),
    ),
> {
    let rows = Session::with(partitions::list).into_iter();
    TableIterator::new(rows.map(|row| {
        (row.parent, row.partition, row.times.map(|it| it[0]), row.times.map(|it| it[1]))
    }))
}
