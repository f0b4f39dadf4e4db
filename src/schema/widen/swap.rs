//! Puts a table's shadows and twins in place of the originals. It scans nothing.
//!
//! Each dependent is dropped by name and made anew. Nothing is dropped by CASCADE, nor with its
//! column: whatever we have not understood is still there then, and stops the swap.

use super::table::{Constraint, Table, Widened};
use super::{pending, shadows};
use crate::pg::catalog::{self, qualified_name as name, sequence};
use crate::pg::shadow::is_shadow;
use crate::pg::sys::text::{literal, quote};
use crate::pg::{Oid, spi};
use crate::schema::catalog::graph::Dependency;
use crate::schema::catalog::parts::PartKind;
use crate::schema::catalog::relations::Details;
use crate::schema::catalog::sequences::Sequence;
use crate::schema::catalog::{lexer, print};
use crate::schema::ddl::restore::{self, comment};
use crate::schema::ddl::{self, indexes};
use crate::schema::exec::session::Session;
use crate::schema::refusal::Refusal;

/// Call it under the table's swap locks.
pub fn run(session: &Session, table: &Table, owner: Oid) {
    let originals = table.model.foreign_keys.iter().filter(|key| key.parent == Oid::INVALID);
    let foreign_keys = Constraint::read(&originals.map(|key| key.id).collect::<Vec<_>>());
    let clearing = clear(table, &foreign_keys);
    let replacing: Vec<_> =
        table.columns.iter().flat_map(|column| replace(session, table, column)).collect();
    let remaking = [
        table.columns.iter().flat_map(|column| restore_column(table, column)).collect(),
        checks(table),
        twin_indexes(table),
        statistics(session, table),
        foreign_keys.iter().flat_map(foreign_key).collect(),
        views(table),
    ];
    // If an alias list has escaped the search for obstacles, it now has the shadows in it.
    let mut printed = table
        .model
        .views
        .iter()
        .map(|view| &view.query)
        .chain(table.model.attachments.iter().flat_map(|it| it.printed.iter().flatten()));
    if printed.any(|text| lexer::tokens(text).any(|it| it.name().is_some_and(is_shadow))) {
        Refusal::OutOfStep("A view, rule or policy takes the table's columns by position.").raise();
    }

    session.run(&clearing);
    let is_on_original =
        |it: &Dependency| table.columns.iter().any(|column| column.column == it.column());
    if let Some(left) = Dependency::on(&[table.id]).into_iter().find(is_on_original) {
        Refusal::OutOfStep(&format!(
            "{} still depends on {}.",
            left.object(),
            left.column().label()
        ))
        .raise();
    }
    // SET NOT NULL evaluates constants in the table's checks, which are the owner's code.
    session.run_as(owner, &replacing);
    session.run(&remaking.concat());
}

fn clear(table: &Table, foreign_keys: &[Constraint]) -> Vec<String> {
    let mut statements = ddl::clear(&table.model);
    statements.extend(
        foreign_keys
            .iter()
            .map(|key| format!("ALTER TABLE {} DROP CONSTRAINT {}", name(key.table), key.name)),
    );
    statements.extend(
        table.model.statistics.iter().map(|object| format!("DROP STATISTICS {}", object.name)),
    );
    statements.extend(shadows::drop_triggers(table));
    let checks = table.checks.iter().filter_map(|(_, original)| original.as_ref());
    let proofs = table.columns.iter().filter_map(|column| column.proof.as_ref());
    statements.extend(checks.chain(proofs).map(|check| shadows::drop_constraint(table, check)));
    statements.extend(table.indexes.iter().map(|(_, index)| match index.constraint_kind {
        Some(_) => table.alter(format!("DROP CONSTRAINT {}", quote(&index.name))),
        None => format!("DROP INDEX {}", name(index.id)),
    }));
    for column in &table.columns {
        let alter =
            |action| table.alter(format!("ALTER COLUMN {} {action}", column.attribute.name));
        let owned =
            sequences(table, column).filter(|sequence| sequence.is_owned && !sequence.is_identity);
        statements.extend(owned.map(|it| {
            format!("ALTER SEQUENCE {} OWNED BY {}.{}", name(it.id), table.name(), column.shadow)
        }));
        statements.push(alter(if sequences(table, column).any(|it| it.is_identity) {
            "DROP IDENTITY"
        } else {
            "DROP DEFAULT"
        }));
        statements.push(alter("DROP NOT NULL"));
    }
    statements
}

fn sequences<'a>(table: &'a Table, column: &Widened) -> impl Iterator<Item = &'a Sequence> {
    table.sequences.iter().filter(|sequence| sequence.column() == column.column)
}

fn replace(session: &Session, table: &Table, widened: &Widened) -> Vec<String> {
    let Widened { attribute, shadow, column, .. } = widened;
    let (own, alter) = (&attribute.name, |action: String| {
        table.alter(format!("ALTER COLUMN {} {action}", attribute.name))
    });
    let mut statements = vec![
        table.alter(format!("DROP COLUMN {own}")),
        table.alter(format!("RENAME COLUMN {shadow} TO {own}")),
    ];
    if let Some(constraint) = &widened.not_null {
        statements.push(table.alter(format!(
            "ADD CONSTRAINT {} {}",
            constraint.name,
            print::constraint(constraint.id)
        )));
        statements.extend(comment(
            &format!("CONSTRAINT {} ON {}", constraint.name, table.name()),
            &constraint.comment,
        ));
    } else if attribute.is_not_null {
        statements.push(alter("SET NOT NULL".into()));
    }

    let default = table.model.parts.of_column(table.id, column.number, PartKind::Default);
    let default = default.and_then(|part| session.path.during(|| part.print_body()));
    statements.extend(default.map(|default| alter(format!("SET DEFAULT {default}"))));
    statements
}

fn restore_column(table: &Table, widened: &Widened) -> Vec<String> {
    let Widened { attribute, column, .. } = widened;
    let alter = |action: String| table.alter(format!("ALTER COLUMN {} {action}", attribute.name));
    let mut statements = Vec::new();
    for sequence in sequences(table, widened).filter(|sequence| sequence.is_identity) {
        let is_always =
            table.model.narrow.iter().any(|it| it.column() == *column && it.identity == Some('a'));
        statements.push(alter(identity(sequence, is_always)));
        statements.extend(restore_sequence(table, sequence));
    }
    statements.extend(restore::column_settings(attribute).map(alter));
    statements.push(pending::mark(&format!("COLUMN {}", column.label()), &attribute.comment));
    statements
        .extend(restore::grants(&table.details[&table.id], |grant| grant.column == column.number));
    statements
}

/// An identity's sequence cannot move to another column. Its limits stay until all tables are wide.
fn identity(sequence: &Sequence, is_always: bool) -> String {
    let Sequence { start, increment, min, max, cache, .. } = sequence;
    format!(
        "ADD GENERATED {} AS IDENTITY (SEQUENCE NAME {} START {start} INCREMENT {increment} MINVALUE {min} MAXVALUE {max} CACHE {cache}{})",
        if is_always { "ALWAYS" } else { "BY DEFAULT" },
        name(sequence.id),
        if sequence.cycles { " CYCLE" } else { "" },
    )
}

/// The old sequence is locked, so its position is final.
fn restore_sequence(table: &Table, sequence: &Sequence) -> Vec<String> {
    let (own, details) = (name(sequence.id), &table.details[&sequence.id]);
    let (last, is_called) =
        spi::select_freely::<(i64, bool)>(&format!("SELECT last_value, is_called FROM {own}"))[0];
    let position = format!("SELECT pg_catalog.setval({}, {last}, {is_called})", literal(&own));
    let persistence =
        |details: &Details| if details.relation.is_unlogged { "UNLOGGED" } else { "LOGGED" };
    let differs =
        persistence(details) != persistence(&table.details[&table.id]) && sequence::CAN_BE_UNLOGGED;
    [position]
        .into_iter()
        .chain(differs.then(|| format!("ALTER SEQUENCE {own} SET {}", persistence(details))))
        .chain(comment(&format!("SEQUENCE {own}"), &details.relation.comment))
        .chain(restore::privileges(details))
        .collect()
}

fn checks(table: &Table) -> Vec<String> {
    let mut statements = Vec::new();
    for (twin, original) in &table.checks {
        let Some(original) = original else {
            statements.push(table.alter(format!("DROP CONSTRAINT {}", twin.name)));
            continue;
        };
        statements.push(table.alter(format!(
            "RENAME CONSTRAINT {} TO {}",
            twin.name,
            original.quoted()
        )));
        statements.extend(comment(
            &format!("CONSTRAINT {} ON {}", original.quoted(), table.name()),
            &original.comment,
        ));
    }
    statements
}

fn twin_indexes(table: &Table) -> Vec<String> {
    let mut statements = Vec::new();
    for (twin, index) in &table.indexes {
        let (old, quoted) = (&table.model.details[&index.id], quote(&index.name));
        let twin_name = catalog::name_beside(table.id, &twin.name);
        // An index's own columns keep the names that they were made with.
        let columns = table
            .existing(PartKind::Index, twin)
            .map_or(&[][..], |part| &table.details[&part.id].attributes);
        for (new, old) in columns.iter().zip(&old.attributes) {
            if is_shadow(&new.name) && columns.iter().all(|other| other.name != old.name) {
                statements.push(format!(
                    "ALTER TABLE {twin_name} RENAME COLUMN {} TO {}",
                    new.name, old.name
                ));
            }
        }
        statements.push(format!("ALTER INDEX {twin_name} RENAME TO {quoted}"));
        let kind =
            index.constraint_kind.map(|kind| if kind == 'p' { "PRIMARY KEY" } else { "UNIQUE" });
        statements.extend(kind.map(|kind| {
            table.alter(format!("ADD CONSTRAINT {quoted} {kind} USING INDEX {quoted}"))
        }));
        statements
            .extend(indexes::roles_and_comments(index, old).chain(restore::index_targets(old)));
    }
    statements
}

fn statistics(session: &Session, table: &Table) -> Vec<String> {
    let mut statements = Vec::new();
    for object in &table.model.statistics {
        let part = table
            .parts
            .iter()
            .find(|part| part.kind == PartKind::Statistics && part.id == object.id);
        statements.push(session.path.during(|| print::statistics(object.id)));
        statements.extend(
            part.and_then(|part| comment(&format!("STATISTICS {}", object.name), &part.comment)),
        );
        statements.extend(indexes::owner_and_target(object));
    }
    statements
}

fn foreign_key(key: &Constraint) -> Vec<String> {
    let (table, definition) = (name(key.table), print::constraint(key.id));
    let target = format!("CONSTRAINT {} ON {table}", key.name);
    let add = format!("ALTER TABLE {table} ADD CONSTRAINT {} {definition}", key.name);
    match key.is_valid {
        true => vec![add + " NOT VALID", pending::mark(&target, &key.comment)],
        false => [add].into_iter().chain(comment(&target, &key.comment)).collect(),
    }
}

fn views(table: &Table) -> Vec<String> {
    let mark = |view| {
        pending::mark(
            &format!("MATERIALIZED VIEW {}", name(view)),
            &table.model.details[&view].relation.comment,
        )
    };
    ddl::remake(&table.model).into_iter().chain(ddl::populated(&table.model).map(mark)).collect()
}
