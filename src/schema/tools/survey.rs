//! `snowflake_keys`: the keys of a database, and how near each is to its end.

use std::collections::HashMap;

use crate::pg::Oid;
use crate::pg::catalog::{self, types};
use crate::pg::spi::{self, StoredTree, record};
use crate::pg::xact::subtransaction;
use crate::schema::catalog::holders::Sequence;
use crate::schema::catalog::links::{Column, Links, distinct};
use crate::schema::exec::session::Session;

record! {
    pub struct Generated {
        table: Oid,
        number: i16,
        /// `identity` or `sequence`, and otherwise it calls a generator of ours.
        generator: Option<String>,
        /// Only in that last case.
        default: Option<StoredTree>,
    }
}

const KEYS: &str = "
    SELECT attrelid AS table, attnum AS number, generator, tree AS default
    FROM pg_attribute JOIN pg_class c ON c.oid = attrelid, LATERAL (
        SELECT 'identity', NULL WHERE attidentity <> ''
        UNION ALL
        SELECT CASE refclassid WHEN c.tableoid THEN 'sequence' END, CASE WHEN refclassid <> c.tableoid THEN adbin END
        FROM pg_attrdef d JOIN pg_depend ON (classid, objid) = (d.tableoid, d.oid)
        WHERE (adrelid, adnum) = (attrelid, attnum) AND (
            refclassid = 'pg_proc'::regclass AND refobjid = ANY ($1)
            OR refclassid = c.tableoid AND EXISTS (SELECT FROM pg_sequence WHERE seqrelid = refobjid))
        ORDER BY 1 LIMIT 1
    ) found (generator, tree)
    WHERE attrelid >= 16384 AND relkind IN ('r', 'p') AND (atthasdef OR attidentity <> '')
        AND attinhcount = 0 AND NOT attisdropped AND NOT pg_is_other_temp_schema(relnamespace)
        AND NOT EXISTS (SELECT FROM pg_depend WHERE (classid, objid, deptype) = (c.tableoid, c.oid, 'e'))";

/// No row without a right on it, and NULL if it is unused.
const LAST_VALUE: &str = "
    SELECT pg_sequence_last_value(oid) FROM pg_class
    WHERE oid = $1 AND has_sequence_privilege($1, 'SELECT, USAGE')
        AND (relpersistence = 'p' OR NOT pg_is_in_recovery())";

const SIZES: &str = "SELECT id, pg_total_relation_size(id) FROM unnest($1) id";

pub struct Key {
    pub name: String,
    pub table: Oid,
    pub column: String,
    pub generator: String,
    pub used: Option<f64>,
    pub narrow_columns: Vec<String>,
    pub rewrite_bytes: i64,
}

impl Generated {
    /// Each column that draws from a sequence, is an identity, or has our default.
    pub fn read(session: &Session) -> Vec<Self> {
        let mut all: Vec<Self> =
            spi::select(KEYS, &[session.extension.generators.as_slice().into()]);
        all.retain(|key| key.default.as_ref().is_none_or(|it| session.extension.is_generator(it)));
        all
    }

    pub fn column(&self) -> Column {
        Column { table: self.table, number: self.number }
    }

    pub fn is_ours(&self) -> bool {
        self.generator.is_none()
    }
}

pub fn all(session: &Session) -> Vec<Key> {
    let (keys, links) = spi::at_one_moment(|| (Generated::read(session), Links::read()));
    let mut sequences = HashMap::<_, Vec<_>>::new();
    for sequence in Sequence::read(&keys.iter().map(Generated::column).collect::<Vec<_>>()) {
        sequences.entry(sequence.column()).or_default().push(sequence);
    }
    let narrow = |key: &Generated| {
        let holders = links.holders(&[key.column()]).into_iter();
        holders
            .filter(|holder| holder.sql_type().base().oid != types::BIGINT.oid)
            .collect::<Vec<_>>()
    };
    let narrow: Vec<_> = keys.iter().map(narrow).collect();
    let tables = distinct(narrow.iter().flatten().map(|holder| holder.table));
    let sizes: HashMap<Oid, i64> =
        spi::select(SIZES, &[tables.as_slice().into()]).into_iter().collect();

    let row = |(key, narrow): (Generated, Vec<Column>)| {
        let ceiling = narrow
            .iter()
            .filter_map(|holder| holder.sql_type().base().max_integer())
            .min()
            .unwrap_or(i64::MAX);
        let own = sequences.get(&key.column()).filter(|_| !key.is_ours()).into_iter().flatten();
        let mut narrow_columns: Vec<_> = narrow.iter().map(|holder| holder.label()).collect();
        narrow_columns.sort();
        Key {
            name: key.column().label(),
            table: key.table,
            column: key.column().name(),
            used: own.filter_map(|sequence| used(sequence, ceiling)).reduce(f64::max),
            generator: key.generator.unwrap_or("snowflake".into()),
            narrow_columns,
            rewrite_bytes: distinct(narrow.iter().map(|holder| holder.table))
                .iter()
                .map(|table| sizes[table])
                .sum(),
        }
    };
    let mut rows: Vec<_> = keys.into_iter().zip(narrow).map(row).collect();
    rows.sort_by(|a, b| a.name.cmp(&b.name));
    rows
}

/// `ceiling` is the highest value that all holders take.
fn used(sequence: &Sequence, ceiling: i64) -> Option<f64> {
    // Reading a sequence locks it, and thousands of locks would fill the lock table.
    let last: Option<i64> =
        subtransaction::undone(|| spi::select(LAST_VALUE, &[sequence.id.into()]).pop())?;
    let Some(last) = last.or_else(|| restarted_at(sequence)) else { return Some(0.0) };
    let (min, max) = (sequence.min.max(-ceiling - 1), sequence.max.min(ceiling));
    let (origin, limit) =
        if sequence.increment > 0 { (min.min(0), max) } else { (max.max(0), min) };
    let distance = |value: i64| (i128::from(value) - i128::from(origin)) as f64;
    Some(distance(last) / distance(limit))
}

/// After RESTART or `setval(..., false)`, only a sequence's own row has its position.
fn restarted_at(sequence: &Sequence) -> Option<i64> {
    let query = format!("SELECT last_value FROM {}", catalog::qualified_name(sequence.id));
    let next: i64 = subtransaction::tried(|| spi::select_freely(&query).pop()).ok()??;
    (next != sequence.start).then(|| next.saturating_sub(sequence.increment))
}
