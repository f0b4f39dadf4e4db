//! The statements that bring a table to where it can be swapped, or back to where it was.

use super::table::Table;
use crate::pg::catalog::qualified_name as name;
use crate::pg::shadow::{PREFIX, PROOF};
use crate::pg::sys::text::quote;
use crate::schema::catalog::parts::{Part, PartKind};
use crate::schema::catalog::relations::Attribute;
use crate::schema::refusal::Refusal;

/// Adds the shadows, the trigger and the checks that are missing, and drops those that are no longer
/// wanted. It scans nothing.
pub fn prepare(table: &Table) -> Vec<String> {
    let is_wanted = |check: &&Part| {
        table.checks.iter().any(|(twin, _)| twin.name == check.name)
            || table.columns.iter().any(|it| it.proof.as_ref() == Some(*check))
    };
    // A shadow without its proof could hold anything.
    let orphans = || {
        table.shadows().filter(|shadow| {
            !table.columns.iter().any(|it| it.proof.is_some() && it.shadow == shadow.name)
        })
    };
    let begins_again = orphans().next().is_some();
    let stale = table.ours(PartKind::Check).filter(|check| !is_wanted(check));
    let mut statements: Vec<_> = stale.map(|check| drop_constraint(table, check)).collect();
    statements.extend(drop_shadows(table, orphans));

    for column in table.columns.iter().filter(|column| column.proof.is_none()) {
        let (shadow, proof) = (&column.shadow, column.shadow.replacen(PREFIX, PROOF, 1));
        let test = format!("{shadow} IS NOT DISTINCT FROM {}", column.attribute.name);
        statements.push(table.alter(format!(
            "ADD COLUMN {shadow} bigint, ADD CONSTRAINT {proof} CHECK ({test}) NOT VALID"
        )));
    }
    for (twin, _) in table
        .checks
        .iter()
        .filter(|(twin, _)| begins_again || table.existing(PartKind::Check, twin).is_none())
    {
        statements.extend(
            begins_again.then(|| table.alter(format!("DROP CONSTRAINT IF EXISTS {}", twin.name))),
        );
        statements.push(
            table.alter(format!("ADD CONSTRAINT {} {} NOT VALID", twin.name, twin.definition)),
        );
    }

    let wanted = table.trigger_name().unwrap_or_default();
    if !table.ours(PartKind::Trigger).any(|trigger| trigger.name == wanted && trigger.state == 'A')
    {
        let (trigger, function) = (quote(&wanted), "snowflake_internal.fill_shadows()");
        statements.extend(drop_triggers(table));
        statements.push(format!("CREATE TRIGGER {trigger} BEFORE INSERT OR UPDATE ON {} FOR EACH ROW EXECUTE FUNCTION {function}", table.name()));
        statements.push(table.alter(format!("ENABLE ALWAYS TRIGGER {trigger}")));
    }
    statements
}

/// Validates the proofs and the twins in one scan. That shows that no value is lost, whatever other
/// triggers or a VACUUM FULL did during the fill.
pub fn validate(table: &Table) -> Vec<String> {
    let proofs =
        table.columns.iter().filter(|column| !column.proof.as_ref().is_some_and(Part::is_enabled));
    let proofs = proofs.map(|column| {
        column.proof.as_ref().map_or(column.shadow.replacen(PREFIX, PROOF, 1), Part::quoted)
    });
    let twins = table.checks.iter().map(|(twin, _)| twin);
    let twins = twins.filter(|twin| {
        twin.must_be_valid && !table.existing(PartKind::Check, twin).is_some_and(Part::is_enabled)
    });
    let actions: Vec<_> = proofs
        .chain(twins.map(|twin| twin.name.clone()))
        .map(|it| format!("VALIDATE CONSTRAINT {it}"))
        .collect();
    if actions.is_empty() {
        return Vec::new();
    }
    // The planner needs the shadows' statistics from the moment of the swap.
    let shadows: Vec<_> = table.columns.iter().map(|column| column.shadow.as_str()).collect();
    vec![
        table.alter(actions.join(", ")),
        format!("ANALYZE {} ({})", table.name(), shadows.join(", ")),
    ]
}

/// The twins that are invalid or no longer wanted. Before a fill that is all of them: one that is
/// unique would make the fill wait for rows.
pub fn drop_indexes(table: &Table) -> Vec<String> {
    let stale = table.ours(PartKind::Index).filter(|index| !is_kept(table, index));
    stale.map(|index| format!("DROP INDEX CONCURRENTLY IF EXISTS {}", name(index.id))).collect()
}

pub fn build_indexes(table: &Table) -> Vec<String> {
    let twins = table.indexes.iter().map(|(twin, _)| twin);
    let missing = twins.filter(|twin| {
        !table.existing(PartKind::Index, twin).is_some_and(|index| is_kept(table, index))
    });
    missing.map(|twin| twin.definition.clone()).collect()
}

fn is_kept(table: &Table, index: &Part) -> bool {
    table.is_filled()
        && index.is_enabled()
        && table.indexes.iter().any(|(twin, _)| twin.name == index.name)
}

/// Removes all that a widening has added. The checks and indexes go with the shadows.
pub fn remove(table: &Table) -> Vec<String> {
    drop_triggers(table).chain(drop_shadows(table, || table.shadows())).collect()
}

pub fn drop_triggers(table: &Table) -> impl Iterator<Item = String> {
    table
        .ours(PartKind::Trigger)
        .map(|trigger| format!("DROP TRIGGER {} ON {}", trigger.quoted(), table.name()))
}

pub fn drop_constraint(table: &Table, check: &Part) -> String {
    table.alter(format!("DROP CONSTRAINT {}", check.quoted()))
}

fn drop_shadows<'a, I: Iterator<Item = &'a Attribute>>(
    table: &Table,
    shadows: impl Fn() -> I,
) -> Vec<String> {
    refuse_users(table, shadows());
    shadows().map(|shadow| table.alter(format!("DROP COLUMN {}", shadow.name))).collect()
}

pub fn refuse_users<'a>(table: &Table, shadows: impl Iterator<Item = &'a Attribute>) {
    let users = table.users_of(shadows);
    if !users.is_empty() {
        Refusal::ShadowInUse(table.id, &users.join(", ")).raise();
    }
}
