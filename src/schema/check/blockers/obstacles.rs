//! What keeps a column from becoming `bigint`.

use std::collections::{HashMap, HashSet};

use crate::pg::{Oid, catalog, qualified_name as name, quote, record, role, spi, types};
use crate::schema::catalog::{Column, Holder, Model, Sequence};
use crate::schema::exec::owner;
use crate::schema::finding::{Finding, NO_RIGHT, OBSTACLE};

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

pub const RECREATE: &str = "Drop it, change the table, and then create it again.";

/// Those of the tables that the caller does not own.
pub fn not_owned(tables: impl IntoIterator<Item = Oid>) -> Vec<Finding> {
    let hint = "Call it as a role that owns every table that has to change.";
    let others = tables.into_iter().filter(|table| owner::of(*table).is_none()).map(name);
    others.map(|table| NO_RIGHT.of(&table, format!("must be owner of {table}"), hint)).collect()
}

pub fn all(model: &Model) -> Vec<Finding> {
    let mut found: Vec<_> = model.holders.iter().filter_map(of_type).collect();
    if !model.narrow.is_empty() {
        let columns: Vec<_> = model.narrow.iter().map(Holder::column).collect();
        model.narrow.iter().for_each(|holder| of_column(holder, &mut found));
        of_foreign_keys(model, &mut found);
        of_indexes(model, &columns, &mut found);
        stored_rows(model, &mut found);
        of_constraints(model, &mut found);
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
    let (problem, hint) = ("is a generated column", "Drop its expression first.");
    holder.is_generated.then(|| OBSTACLE.that(&holder.column().label(), problem, hint))
}

fn of_column(holder: &Holder, found: &mut Vec<Finding>) {
    found.extend(generated(holder));
    if holder.is_in_partition_key {
        let hint = "Move the rows to a new table in which it is a bigint.";
        found.push(OBSTACLE.that(&holder.column().label(), "is in the partition key", hint));
    }
    if let Some(of) = &holder.table_type {
        let problem = format!("is a table of type {of}");
        found.push(OBSTACLE.that(&name(holder.table), &problem, "Use ALTER TABLE ... NOT OF."));
    }
    if holder.table_kind == 'f' {
        let problem = "is a foreign table, whose remote column would stay narrow";
        let hint = "Detach it, change the table, widen it at both ends, and attach it again.";
        found.push(OBSTACLE.that(&name(holder.table), problem, hint));
    }
}

fn of_foreign_keys(model: &Model, found: &mut Vec<Finding>) {
    let narrow: HashSet<_> = model.narrow.iter().map(Holder::column).collect();
    let indexes: HashMap<_, _> = model.indexes.iter().map(|index| (index.id, index)).collect();
    for key in model.foreign_keys.iter().filter(|key| key.parent == Oid::INVALID) {
        let Some(index) = indexes.get(&key.index) else { continue };
        // ALTER TABLE drops the parent's index before it sees what needs the partition's.
        if index.root.is_some() {
            let problem = format!("refers to the partition {}", name(key.target));
            found.push(OBSTACLE.that(&key.object(), &problem, RECREATE));
        }
        // It recreates an index, but not a foreign key that only rests on the index.
        if !key.pairs().any(|(_, target)| narrow.contains(&target)) {
            let problem = format!("rests on the index {}, which includes the key", name(index.id));
            found.push(OBSTACLE.that(&key.object(), &problem, RECREATE));
        }
    }
    for (table, _) in model.numeric_distances().into_iter().filter(|it| it.1.is_none()) {
        let problem = "depends on a cycle of foreign keys between numeric columns";
        let hint = "Drop one of them, change the table, and add it again.";
        found.push(OBSTACLE.that(&name(table), problem, hint));
    }
}

fn of_constraints(model: &Model, found: &mut Vec<Finding>) {
    // ALTER TABLE fails on these in PostgreSQL 18.
    let own = model.inherited.iter().filter(|it| it.kind == 'n' && it.is_local);
    for it in own.filter(|it| it.name != it.root_name) {
        let problem =
            format!("has a NOT NULL constraint {} of its own on the inherited key", it.name);
        let hint = "Use ALTER TABLE ... NO INHERIT, change both tables, and then INHERIT again.";
        found.push(OBSTACLE.that(&name(it.table), &problem, hint));
    }
    for it in model.quiet_triggers.iter().filter(|_| !role::is_superuser()) {
        let problem =
            format!("has a disabled trigger of the foreign key {}", quote(&it.constraint));
        let hint = "Only a superuser can disable it again, so call this as one.";
        found.push(NO_RIGHT.that(&name(it.table), &problem, hint));
    }
}

fn of_indexes(model: &Model, columns: &[Column], found: &mut Vec<Finding>) {
    let object = |index| format!("index {}", name(index));
    for (index, class) in spi::select::<(_, String)>(NARROW_CLASSES, &Column::arguments(columns)) {
        let problem =
            format!("has the operator class {}, which has no match for bigint", quote(&class));
        found.push(OBSTACLE.that(&object(index), &problem, RECREATE));
    }
    for index in spi::select_for(INVALID_UNIQUE, &model.tables()) {
        let problem = "is unique but not valid, and the rewrite would build it";
        found.push(OBSTACLE.that(&object(index), problem, "Drop it."));
    }
}

fn stored_rows(model: &Model, found: &mut Vec<Finding>) {
    let rows = spi::select_for::<StoredRow>(STORED_ROWS, &model.tables());
    for row in rows.iter().filter(|row| !model.details.contains_key(&row.table)) {
        let label = Column { table: row.table, number: row.number }.label();
        let problem = format!("the row type of {} is used by {label}", name(row.stored));
        found.push(OBSTACLE.of(&label, problem, "Give that column a type of its own."));
    }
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
        let is_key = keys.get(&column.table)?.contains(&format!(":varattno {} ", column.number));
        let problem = match is_key {
            true => "is a Citus distribution column",
            false if counted.contains(column) => "is a serial or identity column of a Citus table",
            false => return None,
        };
        let hint = "Undistribute the table, change it, and distribute it again.";
        Some(OBSTACLE.that(&column.label(), problem, hint))
    };
    columns.iter().filter_map(finding).collect()
}

/// Scans each `numeric` holder for values that `bigint` cannot hold.
pub fn unfit_numbers(model: &Model) -> Vec<Finding> {
    let finding = |holder: &Holder| {
        let (table, key, range) = (name(holder.table), quote(&holder.name), [i64::MIN, i64::MAX]);
        let fits = format!("{key} = trunc({key}) AND {key} BETWEEN {} AND {}", range[0], range[1]);
        let query = format!("SELECT true FROM {table} WHERE NOT ({fits}) LIMIT 1");
        owner::read::<bool>(holder.table, &query).pop()?;
        let problem = "holds values that are not whole or do not fit bigint";
        Some(OBSTACLE.that(&holder.column().label(), problem, "Give those rows other keys."))
    };
    let numeric = model.narrow.iter().filter(|it| it.is_numeric() && !it.is_inherited);
    numeric.filter_map(finding).collect()
}
