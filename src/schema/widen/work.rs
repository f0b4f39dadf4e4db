//! All that is left to do for some keys.

use std::cmp::Reverse;
use std::collections::HashSet;

use super::family::Family;
use crate::pg::{Lock, Mode, Oid, qualified_name as name, types};
use crate::schema::catalog::{
    Column, ForeignKey, Links, Model, Sequence, closure, depths, distinct, grouped,
};
use crate::schema::check::{obstacles, rebuilds};
use crate::schema::exec::Session;
use crate::schema::finding::{BREAKS, Finding};

pub const ACTION: &str = "widen those columns";

pub struct Work {
    pub links: Links,
    pub holders: Vec<Column>,
    pub tables: Vec<Oid>,
    /// Those that feed a holder, and stop short of `bigint`'s limits.
    sequences: Vec<Sequence>,
}

impl Work {
    /// Call it within `at_one_moment`.
    pub fn read(keys: &[Column]) -> Self {
        let links = Links::read();
        let holders = links.holders(keys);
        let mut sequences = Sequence::read(&holders);
        sequences.retain(|it| it.sql_type != types::BIGINT.oid || limits(it) != (it.min, it.max));
        let tables = distinct(holders.iter().map(|holder| holder.table));
        Self { links, holders, tables, sequences }
    }

    pub fn model(&self, session: &Session) -> Model {
        Model::read(&session.path, &self.links, &self.holders)
    }

    /// Leaves out each sequence whose values some narrow column would have to hold.
    pub fn with_ready_sequences(mut self) -> Self {
        let is_early =
            |it: &&Sequence| self.links.holders(&[it.column()]).iter().any(|it| it.is_narrow());
        let early: HashSet<_> = self.sequences.iter().filter(is_early).map(|it| it.id).collect();
        self.sequences.retain(|sequence| !early.contains(&sequence.id));
        self
    }

    /// Those with a narrow holder. Referring tables come first, so that they can hold any key by the
    /// time that the key's own table can.
    pub fn families(&self) -> Vec<Family> {
        let narrow = self.holders.iter().filter(|holder| holder.is_narrow());
        let mut narrow = grouped(narrow.map(|holder| (holder.table, *holder)));
        let held: HashSet<_> = self.holders.iter().collect();
        let pairs = self.links.foreign_keys.iter().flat_map(ForeignKey::pairs);
        let pairs = pairs.filter(|(_, target)| held.contains(target));
        let edges: Vec<_> =
            pairs.map(|(own, target)| (target.table, own.table)).filter(|(a, b)| a != b).collect();
        let depths = depths(&self.tables, &edges);

        let mut tables = self.tables.clone();
        tables.sort_by_cached_key(|it| (Reverse(depths[it].unwrap_or(usize::MAX)), name(*it)));
        let family = |first: Oid| {
            let mut columns = Vec::new();
            closure([first], |table| {
                let own = narrow.remove(&table).unwrap_or_default();
                columns.extend(&own);
                own.iter().flat_map(|it| self.links.kin(*it)).map(|it| it.table).collect()
            });
            columns.sort_by_cached_key(|column: &Column| (name(column.table), column.number));
            (!columns.is_empty()).then(|| Family::of(&self.links, &columns))
        };
        tables.into_iter().filter_map(family).collect()
    }

    pub fn sequence_statements(&self) -> Vec<String> {
        let statement = |sequence: &Sequence| {
            let (min, max) = limits(sequence);
            format!("ALTER SEQUENCE {} AS bigint MINVALUE {min} MAXVALUE {max}", name(sequence.id))
        };
        let mut statements: Vec<_> =
            self.sequences.iter().filter(|it| it.is_callers).map(statement).collect();
        statements.dedup();
        statements
    }

    pub fn sequence_locks(&self) -> Vec<Lock> {
        let own = self.sequences.iter().filter(|sequence| sequence.is_callers);
        own.map(|it| (it.id, Mode::ShareRowExclusive)).collect()
    }

    pub fn sequence_findings(&self) -> Vec<Finding> {
        let others = self.sequences.iter().filter(|sequence| !sequence.is_callers);
        let problem = "belongs to another role, and stays narrow";
        let hint = "Have its owner run ALTER SEQUENCE ... AS bigint.";
        others.map(|it| BREAKS.that(&format!("sequence {}", name(it.id)), problem, hint)).collect()
    }
}

/// What blocks a widening in any way, as far as the catalog alone shows it.
pub fn common_obstacles(model: &Model) -> Vec<Finding> {
    [obstacles::not_owned(model.tables()), obstacles::all(model), rebuilds::all(model)].concat()
}

/// A limit that is a narrow type's becomes `bigint`'s. Any other is the user's choice, and stays.
fn limits(sequence: &Sequence) -> (i64, i64) {
    let is_narrow = |limit: i64| [15, 31].iter().any(|n| [-1 << n, (1 << n) - 1].contains(&limit));
    let min = if sequence.min < 0 && is_narrow(sequence.min) { i64::MIN } else { sequence.min };
    (min, if sequence.max > 0 && is_narrow(sequence.max) { i64::MAX } else { sequence.max })
}
