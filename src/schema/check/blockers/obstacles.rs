//! What keeps a column from becoming `bigint`.

use std::collections::{HashMap, HashSet};

use crate::pg::Oid;
use crate::pg::catalog::{self, qualified_name as name, types};
use crate::pg::spi::{self, record};
use crate::pg::sys::text::quote;
use crate::pg::xact::role;
use crate::schema::catalog::Model;
use crate::schema::catalog::holders::Holder;
use crate::schema::catalog::links::Column;
use crate::schema::catalog::sequences::Sequence;
use crate::schema::exec::owner;
use crate::schema::finding::{Cause, Finding, OBSTACLE, Severity};

record! {
    struct StoredRow {
        table: Oid,
        number: i16,
        /// The table whose row type it holds.
        stored: Oid,
    }
}

/// Follows a row type into arrays, domains, ranges and other row types, as ALTER TABLE does.
const STORED_ROWS: &str = "
    WITH RECURSIVE container (type, stored) AS (
        SELECT reltype, oid FROM pg_class WHERE oid = ANY ($1)
        UNION
        SELECT coalesce(reltype, objid), stored
        FROM container JOIN pg_depend ON (refclassid, refobjid) = ('pg_type'::regclass, type)
        LEFT JOIN pg_class c ON (classid, objid) = (c.tableoid, c.oid) AND objsubid > 0
        WHERE classid = 'pg_type'::regclass OR relkind IN ('c', 'v', 'f')
    )
    SELECT objid AS table, objsubid AS number, stored
    FROM container JOIN pg_depend ON (refclassid, refobjid) = ('pg_type'::regclass, type)
    JOIN pg_class c ON (classid, objid) = (c.tableoid, c.oid) AND objsubid > 0
    WHERE relkind IN ('r', 'p', 'm', 'i', 'I')";

const NARROW_CLASSES: &str = "
    SELECT indexrelid, opcname
    FROM unnest($1, $2) narrow (relation, number)
    JOIN pg_attribute ON (attrelid, attnum) = (relation, number)
    JOIN pg_index ON indrelid = relation, unnest(indkey::int2[], indclass::oid[]) part (attnum, class)
    JOIN pg_opclass o ON o.oid = class
    WHERE part.attnum = number AND opcintype = atttypid AND NOT (opcdefault AND EXISTS (
        SELECT FROM pg_opclass wide
        WHERE (wide.opcmethod, wide.opcintype, wide.opcdefault) = (o.opcmethod, 'bigint'::regtype, true)))";

const INVALID_UNIQUE: &str = "
    SELECT indexrelid FROM pg_index JOIN pg_class ON oid = indexrelid
    WHERE indrelid = ANY ($1) AND relkind = 'i' AND indisunique AND NOT indisvalid";

pub const DROP_AND_REMAKE: &str = "Drop it, change the table, and then make it again.";

/// Those of the tables that the caller does not own.
pub fn not_owned(tables: impl IntoIterator<Item = Oid>) -> Vec<Finding> {
    let finding = |table| {
        let hint = "Call it as a role that owns every table that has to change.";
        Severity::Blocks(Cause::Rights).of(
            &name(table),
            format!("must be owner of {}", name(table)),
            hint,
        )
    };
    tables.into_iter().filter(|table| owner::of(*table).is_none()).map(finding).collect()
}

pub fn all(model: &Model) -> Vec<Finding> {
    let mut found: Vec<_> = model.holders.iter().filter_map(of_type).collect();
    if !model.narrow.is_empty() {
        let columns: Vec<_> = model.narrow.iter().map(Holder::column).collect();
        found.extend(model.narrow.iter().flat_map(of_column));
        found.extend(
            [
                of_foreign_keys(model),
                of_indexes(model, &columns),
                stored_rows(model),
                of_constraints(model),
            ]
            .concat(),
        );
        found.extend(distributed(&columns, |_| true));
    }
    found
}

fn of_type(holder: &Holder) -> Option<Finding> {
    let (column, sql_type) = (holder.column(), holder.column().sql_type());
    let is_fit = column.is_narrow() || sql_type.base().oid == types::BIGINT.oid;
    let problem = || format!("is of type {}", sql_type.sql());
    let hint = "Change it to bigint first. If its domain has a default, give that to the column.";
    (!is_fit).then(|| OBSTACLE.that(&column.label(), &problem(), hint))
}

pub fn generated(holder: &Holder) -> Option<Finding> {
    let label = || holder.column().label();
    holder
        .is_generated
        .then(|| OBSTACLE.that(&label(), "is a generated column", "Drop its expression first."))
}

fn of_column(holder: &Holder) -> Vec<Finding> {
    let table = || name(holder.table);
    let found = [
        generated(holder),
        holder.is_in_partition_key.then(|| {
            let hint = "Move the rows to a new table in which it is a bigint.";
            OBSTACLE.that(&holder.column().label(), "is in the partition key", hint)
        }),
        holder.table_type.as_ref().map(|of| {
            OBSTACLE.that(
                &table(),
                &format!("is a table of type {of}"),
                "Use ALTER TABLE ... NOT OF.",
            )
        }),
        (holder.table_kind == 'f').then(|| {
            let hint = "Detach it, change the table, widen it at both ends, and attach it again.";
            OBSTACLE.that(
                &table(),
                "is a foreign table, whose remote column would stay narrow",
                hint,
            )
        }),
    ];
    found.into_iter().flatten().collect()
}

fn of_foreign_keys(model: &Model) -> Vec<Finding> {
    // ALTER TABLE drops the parent's index before it sees what needs the partition's.
    let parts = model.indexes.iter().filter(|index| index.root.is_some());
    let parts: HashSet<_> = parts.map(|index| index.id).collect();
    let keys = model
        .foreign_keys
        .iter()
        .filter(|key| key.parent == Oid::INVALID && parts.contains(&key.index));
    let to_partitions = keys.map(|key| {
        let (own, table) = (quote(&catalog::constraint_name(key.id)), name(key.table));
        let problem =
            format!("foreign key {own} of {table} refers to the partition {}", name(key.target));
        OBSTACLE.of(&format!("foreign key {own} on {table}"), problem, DROP_AND_REMAKE)
    });
    // It recreates an index, but not a foreign key that only rests on the index.
    let narrow: HashSet<_> = model.narrow.iter().map(Holder::column).collect();
    let indexes: HashSet<_> = model.indexes.iter().map(|index| index.id).collect();
    let resting = model.foreign_keys.iter().filter(|key| {
        key.parent == Oid::INVALID
            && indexes.contains(&key.index)
            && !key.pairs().any(|(_, target)| narrow.contains(&target))
    });
    let resting = resting.map(|key| {
        let object = format!(
            "foreign key {} on {}",
            quote(&catalog::constraint_name(key.id)),
            name(key.table)
        );
        let problem = format!("rests on the index {}, which includes the key", name(key.index));
        OBSTACLE.that(&object, &problem, DROP_AND_REMAKE)
    });
    let in_cycles =
        model.numeric_distances().into_iter().filter(|(_, distance)| distance.is_none());
    let in_cycles = in_cycles.map(|(table, _)| {
        let hint = "Drop one of them, change the table, and add it again.";
        OBSTACLE.that(
            &name(table),
            "depends on a cycle of foreign keys between numeric columns",
            hint,
        )
    });
    to_partitions.chain(resting).chain(in_cycles).collect()
}

fn of_constraints(model: &Model) -> Vec<Finding> {
    // ALTER TABLE fails on these in PostgreSQL 18.
    let renamed = model
        .inherited
        .iter()
        .filter(|it| it.kind == 'n' && it.is_local && it.name != it.root_name);
    let renamed = renamed.map(|constraint| {
        let problem = format!(
            "has a NOT NULL constraint {} of its own on the inherited key",
            constraint.name
        );
        let hint =
            "Use ALTER TABLE ... NO INHERIT, change both tables, and then use INHERIT again.";
        OBSTACLE.that(&name(constraint.table), &problem, hint)
    });
    let quiet = model.quiet_triggers.iter().filter(|_| !role::is_superuser()).map(|trigger| {
        let problem =
            format!("has a disabled trigger of the foreign key {}", quote(&trigger.constraint));
        Severity::Blocks(Cause::Rights).that(
            &name(trigger.table),
            &problem,
            "Only a superuser can disable it again, so call this as one.",
        )
    });
    renamed.chain(quiet).collect()
}

fn of_indexes(model: &Model, columns: &[Column]) -> Vec<Finding> {
    let object = |index| format!("index {}", name(index));
    let classes = spi::select::<(Oid, String)>(NARROW_CLASSES, &Column::arguments(columns));
    let classes = classes.into_iter().map(|(index, class)| {
        let problem = format!(
            "has the operator class {}, and none for bigint would take its place",
            quote(&class)
        );
        OBSTACLE.that(&object(index), &problem, DROP_AND_REMAKE)
    });
    let invalid = spi::select(INVALID_UNIQUE, &[model.tables().as_slice().into()]).into_iter();
    let invalid = invalid.map(|index| {
        let problem = "is unique but not valid, and the rewrite would build it";
        OBSTACLE.that(&object(index), problem, "Drop it.")
    });
    classes.chain(invalid).collect()
}

fn stored_rows(model: &Model) -> Vec<Finding> {
    let remade: HashSet<_> = model.details.keys().collect();
    let rows = spi::select::<StoredRow>(STORED_ROWS, &[model.tables().as_slice().into()]);
    let finding = |row: StoredRow| {
        let label = Column { table: row.table, number: row.number }.label();
        let problem = format!("the row type of {} is used by {label}", name(row.stored));
        OBSTACLE.of(&label, problem, "Give that column a type of its own.")
    };
    rows.into_iter().filter(|row| !remade.contains(&row.table)).map(finding).collect()
}

/// Citus changes no distribution column, which it keeps as the text of a node. Nor does it change the
/// type of a column that has a sequence, or drop an identity. `changes` tells which sequences matter.
pub fn distributed(columns: &[Column], changes: fn(&Sequence) -> bool) -> Vec<Finding> {
    if catalog::relation_named(c"pg_catalog", c"pg_dist_partition").is_none() {
        return Vec::new();
    }
    let query = "SELECT logicalrelid::oid, partkey FROM pg_dist_partition";
    let keys: HashMap<Oid, String> = spi::select(query, &[]).into_iter().collect();
    let counted: HashSet<_> =
        Sequence::read(columns).into_iter().filter(changes).map(|it| it.column()).collect();
    let finding = |column: &Column| {
        let problem = match keys.get(&column.table)? {
            key if key.contains(&format!(":varattno {} ", column.number)) => {
                "is a Citus distribution column"
            }
            _ if counted.contains(column) => "is a serial or identity column of a Citus table",
            _ => return None,
        };
        Some(OBSTACLE.that(
            &column.label(),
            problem,
            "Undistribute the table, change it, and distribute it again.",
        ))
    };
    columns.iter().filter_map(finding).collect()
}

/// Scans each `numeric` holder for values that `bigint` cannot hold.
pub fn unfit_numbers(model: &Model) -> Vec<Finding> {
    let holds_one = |holder: &&Holder| {
        let (table, column) = (name(holder.table), quote(&holder.name));
        let query = format!(
            "SELECT true FROM {table} WHERE {column} <> trunc({column}) OR {column} NOT BETWEEN {} AND {} LIMIT 1",
            i64::MIN,
            i64::MAX
        );
        holder.is_numeric()
            && !holder.is_inherited
            && !owner::read::<bool>(holder.table, &query).is_empty()
    };
    let finding = |holder: &Holder| {
        let problem = "holds values that are not whole or do not fit bigint";
        OBSTACLE.that(&holder.column().label(), problem, "Give those rows other keys.")
    };
    model.narrow.iter().filter(holds_one).map(finding).collect()
}
