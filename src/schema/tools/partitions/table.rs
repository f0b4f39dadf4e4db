//! A table that is partitioned by range on one `bigint` column, and a plan to change its partitions.

use std::ops::Range;

use crate::pg::nodes::tree::Bound;
use crate::pg::{Lock, Mode, Oid, Report, Tree, qualified_name as name, spi};
use crate::schema::catalog::{Column, Links, Partition};
use crate::schema::exec::owner;
use crate::schema::refusal::Refusal;

/// The ends of a range that is open.
const OPEN: Range<i128> = i128::MIN..i128::MAX;

const KEYS: &str = "
    SELECT attrelid, attnum FROM pg_partitioned_table
    JOIN pg_attribute ON (attrelid, attnum, atttypid) = (partrelid, partattrs[0], 'bigint'::regtype)
    WHERE partstrat = 'r' AND partnatts = 1 AND $1 IN (0, partrelid) ORDER BY partrelid";

/// What a call would do.
#[derive(Default)]
pub struct Plan {
    pub steps: Vec<Step>,
    pub warnings: Vec<Report>,
    pub locks: Vec<Lock>,
    /// With the locks on what it creates and drops.
    pub lock_count: usize,
}

/// A statement, and whom it runs as.
pub enum Step {
    AsCaller(String),
    /// ATTACH and DETACH evaluate the expressions of the locked tables.
    AsOwner(String),
}

pub struct Table {
    pub key: Column,
    /// In the order of their IDs.
    pub ranges: Vec<(Partition, Range<i128>)>,
    pub default: Option<Oid>,
}

impl Table {
    /// The keys of all such tables.
    pub fn keys() -> Vec<Column> {
        spi::select(KEYS, &[Oid::INVALID.into()])
    }

    /// Refuses any other table, and one that the caller does not own.
    pub fn owned(table: Oid) -> Self {
        let key = spi::one::<Column>(KEYS, &[table.into()]).filter(|key| key.table == table);
        let key = key.unwrap_or_else(|| Refusal::NotPartitioned(table).raise());
        owner::require(table);
        Self::read(key)
    }

    pub fn read(key: Column) -> Self {
        let mut table = Self { key, ranges: Vec::new(), default: None };
        for partition in Partition::of(key.table) {
            let end =
                |tree: Option<Tree>, open| tree.as_ref().and_then(Tree::integer).unwrap_or(open);
            match partition.bound() {
                Bound::Range(lower, upper) => {
                    table.ranges.push((partition, end(lower, OPEN.start)..end(upper, OPEN.end)))
                }
                _ => table.default = Some(partition.id),
            }
        }
        table.ranges.sort_by_key(|(_, ids)| ids.start);
        table
    }

    /// Selects from one partition. `key` stands for the partition key.
    pub fn scan<T: spi::Record>(&self, partition: Oid, values: &str, condition: &str) -> Vec<T> {
        owner::require(partition);
        let rows = format!("(SELECT {} AS key FROM {}) rows", self.key.quoted(), name(partition));
        owner::read(partition, &format!("SELECT {values} FROM {rows} WHERE {condition}"))
    }

    pub fn has_row(&self, partition: Oid, condition: &str) -> bool {
        !self.scan::<bool>(partition, "true", &format!("{condition} LIMIT 1")).is_empty()
    }

    pub fn name(&self) -> String {
        name(self.key.table)
    }
}

/// On the tables and all their partitions.
pub fn locks(links: &Links, tables: impl IntoIterator<Item = Oid>, mode: Mode) -> Vec<Lock> {
    links.with_partitions(tables).into_iter().map(|table| (table, mode)).collect()
}

/// The other ends of the foreign keys from and to a table. That is the table itself if it refers to itself.
pub fn linked(links: &Links, table: Oid) -> impl Iterator<Item = Oid> {
    let keys = links.foreign_keys_of(table);
    keys.map(move |key| if key.table == table { key.target } else { key.table })
}
