//! `snowflake_convert` and `snowflake_convert_check`.

mod check;
mod data;
mod notes;
mod plan;

use self::check::Report;
use self::data::Extremes;
use self::plan::Plan;
use crate::pg::{Oid, catalog, invalidation, qualified_name as name, quote, spi, transaction};
use crate::schema::catalog::Column;
use crate::schema::check::obstacles;
use crate::schema::exec::{Locker, Session, locks};
use crate::schema::finding::{Cause, Finding, Severity};
use crate::schema::refusal::Refusal;
use crate::schema::{ddl, refusal};

const PRIMARY_KEY: &str = "SELECT conkey FROM pg_constraint WHERE conrelid = $1 AND contype = 'p'";

/// Case, outer spaces and quotes do not count.
const LOOSE_MATCHES: &str = "
    SELECT attnum FROM pg_attribute
    WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped
        AND lower(attname COLLATE \"default\") = lower(btrim($2, ' \"'))";

pub fn check(session: &Session, table: Oid, column: Option<&str>) -> Vec<Finding> {
    match key(table, column) {
        Some(key) => examine(session, key).1.findings,
        None => vec![no_key(table)],
    }
}

pub fn convert(session: &Session, table: Oid, column: Option<&str>, is_dry: bool) -> Vec<String> {
    let (action, mut locker) = (format!("convert {}", name(table)), Locker::insistent());
    loop {
        let key = key(table, column)
            .unwrap_or_else(|| Refusal::Blocked(&action, &[no_key(table)]).raise());
        // Look first without locks, so that a refusal or a second run blocks nobody.
        let (plan, report) = examine(session, key);
        if plan.is_done() {
            return Vec::new();
        }
        // A plan can be shown on a server that cannot run it yet.
        let counts = |found: &&Finding| !is_dry || found.cause() != Some(Cause::NotReady);
        refusal::if_blocked(&action, report.findings.iter().filter(counts));

        let needed = &report.needed_sequences;
        let changes = || [report.stale.statements(), plan.statements(session, needed)].concat();
        let statements = || ddl::terminated(changes());
        let outcome = if is_dry {
            Some((statements(), Vec::new()))
        } else {
            if !transaction::is_read_committed() {
                Refusal::Isolation.raise();
            }
            locks::require_room(plan.model.lock_count() + plan.keys.len());
            locker.hold(&plan.locks(needed), || {
                if Plan::read(session, key).0 != plan {
                    return None;
                }
                // Rows may have come meanwhile.
                refusal::if_blocked(&action, &obstacles::unfit_numbers(&plan.model));
                let extremes = Extremes::read(plan.key());
                refusal::if_blocked(&action, &extremes.findings(session, &plan));

                let (statements, notes) = (statements(), notes::last_values(&plan, needed));
                session.run(&statements);
                // Last, because no rollback undoes an advance.
                extremes.highest.inspect(|highest| data::advance_past(session, *highest));
                Some((statements, notes))
            })
        };
        if let Some((statements, notes)) = outcome {
            report.findings.iter().chain(&notes).for_each(Finding::announce);
            return statements;
        }
    }
}

fn examine(session: &Session, key: Column) -> (Plan, Report) {
    locks::look(|| {
        let changes = invalidation::count();
        let (plan, links) = Plan::read(session, key);
        if plan.model.holders.is_empty() {
            Refusal::NotATable(key.table).raise();
        }
        let report = Report::of(session, &plan, &links);
        // An object that has gone meanwhile may have looked like an obstacle.
        let is_current = invalidation::count() == changes || Plan::read(session, key).0 == plan;
        is_current.then_some((plan, report))
    })
}

/// `None` if no column is named, and the primary key does not have exactly one.
fn key(table: Oid, column: Option<&str>) -> Option<Column> {
    if !matches!(catalog::kind_of(table), Some('r' | 'p')) {
        Refusal::NotATable(table).raise();
    }
    let Some(name) = column else {
        let numbers: Vec<i16> = spi::one(PRIMARY_KEY, &[table.into()])?;
        return (numbers.len() == 1).then(|| Column { table, number: numbers[0] });
    };
    let exact = catalog::column_number(table, name).filter(|number| *number > 0);
    let loose = || spi::select(LOOSE_MATCHES, &[table.into(), name.into()]);
    match exact.map_or_else(loose, |number| vec![number])[..] {
        [number] => Some(Column { table, number }),
        [] => Refusal::NoSuchColumn(table, &quote(name)).raise(),
        _ => Refusal::AmbiguousColumn(table, &quote(name)).raise(),
    }
}

fn no_key(table: Oid) -> Finding {
    let hint = "Name the column in the second argument.";
    Severity::Blocks(Cause::NoKey).that(&name(table), "has no primary key of one column", hint)
}
