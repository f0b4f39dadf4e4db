//! `snowflake_convert` and `snowflake_convert_check`.

mod check;
mod data;
mod notes;
mod plan;

use self::check::Report;
use self::data::Extremes;
use self::plan::Plan;
use crate::pg::catalog::{self, qualified_name as name};
use crate::pg::sys::text::quote;
use crate::pg::xact::{subtransaction, transaction};
use crate::pg::{Oid, spi};
use crate::schema::catalog::links::Column;
use crate::schema::check::blockers::obstacles;
use crate::schema::ddl;
use crate::schema::exec::locks::Locker;
use crate::schema::exec::session::Session;
use crate::schema::finding::{Cause, Finding, Severity};
use crate::schema::refusal::{self, Refusal};

const PRIMARY_KEY: &str = "SELECT conkey FROM pg_constraint WHERE conrelid = $1 AND contype = 'p'";

/// Case, outer spaces and quotes do not count.
const LOOSE_MATCHES: &str = "
    SELECT attnum FROM pg_attribute
    WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped
        AND lower(attname COLLATE \"default\") = lower(btrim($2, ' \"'))";

pub fn check(session: &Session, table: Oid, column: Option<&str>) -> Vec<Finding> {
    match key(table, column) {
        Some(key) => examine(session, key).map(|(_, report)| report.findings).unwrap_or_default(),
        None => vec![no_key(table)],
    }
}

pub fn convert(
    session: &Session,
    table: Oid,
    column: Option<&str>,
    is_dry_run: bool,
) -> Vec<String> {
    let (action, mut locker) = (format!("convert {}", name(table)), Locker::insistent());
    let (statements, report) = loop {
        let key = key(table, column)
            .unwrap_or_else(|| Refusal::Blocked(&action, &[no_key(table)]).raise());
        // Look first without locks, so that a refusal or a second run blocks nobody.
        let Some((plan, mut report)) = examine(session, key) else { return Vec::new() };
        // A plan can be shown on a server that cannot run it yet.
        let counts = |found: &&Finding| !is_dry_run || found.cause() != Some(Cause::NotReady);
        refusal::if_blocked(&action, report.findings.iter().filter(counts));
        if is_dry_run {
            break (plan.statements(session), report);
        }
        if !transaction::is_read_committed() {
            Refusal::Isolation.raise();
        }

        let is_unchanged = || {
            report.stale_plans.lock();
            (Plan::read(session, key).0 == plan).then_some(())
        };
        if locker.hold(&plan.locks(), is_unchanged).is_some() {
            // Rows may have come meanwhile.
            refusal::if_blocked(&action, &obstacles::unfit_numbers(&plan.model));
            if Extremes::are_indexed(&plan) {
                report.extremes = Extremes::read(plan.key());
                refusal::if_blocked(&action, &report.extremes.findings(session, &plan));
            }
            break (plan.statements(session), report);
        }
    };

    report.findings.iter().for_each(Finding::announce);
    let statements = ddl::terminated([statements, report.stale_plans.statements()].concat());
    if !is_dry_run {
        session.run(&statements);
        // Last, because no rollback undoes an advance.
        report.extremes.highest.inspect(|highest| data::advance_past(session, *highest));
    }
    statements
}

/// `None` if the key is converted. It ends by rolling itself back, which undoes whatever an owner's
/// code did and releases every lock that it took.
fn examine(session: &Session, key: Column) -> Option<(Plan, Report)> {
    subtransaction::undone(|| {
        let (plan, links) = Plan::read(session, key);
        if plan.model.holders.is_empty() {
            Refusal::NotATable(key.table).raise();
        }
        let report = (!plan.is_done()).then(|| Report::of(session, &plan, &links))?;
        Some((plan, report))
    })
}

/// `None` if no column is named, and the primary key does not have exactly one.
fn key(table: Oid, column: Option<&str>) -> Option<Column> {
    if !matches!(catalog::kind_of(table), Some('r' | 'p')) {
        Refusal::NotATable(table).raise();
    }
    let Some(name) = column else {
        let numbers: Vec<i16> = spi::select(PRIMARY_KEY, &[table.into()]).pop()?;
        return (numbers.len() == 1).then(|| Column { table, number: numbers[0] });
    };
    let exact = catalog::column_number(table, name).filter(|number| *number > 0);
    match exact.map_or_else(
        || spi::select(LOOSE_MATCHES, &[table.into(), name.into()]),
        |number| vec![number],
    )[..]
    {
        [number] => Some(Column { table, number }),
        [] => Refusal::NoSuchColumn(table, &quote(name)).raise(),
        _ => Refusal::AmbiguousColumn(table, &quote(name)).raise(),
    }
}

fn no_key(table: Oid) -> Finding {
    let hint = "Name the column in the second argument.";
    Severity::Blocks(Cause::NoKey).that(&name(table), "has no primary key of one column", hint)
}
