//! All that is left to do for some keys.

use std::cmp::Reverse;
use std::collections::HashSet;

use super::pending;
use super::table::Table;
use crate::pg::Oid;
use crate::pg::catalog::{qualified_name as name, types};
use crate::pg::xact::lock::{Lock, Mode};
use crate::schema::catalog::Model;
use crate::schema::catalog::links::{Column, ForeignKey, Links, depths, distinct};
use crate::schema::catalog::sequences::Sequence;
use crate::schema::check::blockers::{obstacles, rebuilds};
use crate::schema::exec::session::Session;
use crate::schema::finding::{Certainty, Finding, Severity};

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
        sequences.dedup_by_key(|sequence| sequence.id);
        Self {
            tables: distinct(holders.iter().map(|holder| holder.table)),
            links,
            holders,
            sequences,
        }
    }

    pub fn model(&self, session: &Session) -> Model {
        Model::read(&session.path, &self.links, &self.holders)
    }

    pub fn is_wide(&self) -> bool {
        !self.holders.iter().any(|holder| holder.is_narrow())
    }

    /// The holders of each table that has a narrow one, or something of ours. Referring tables come
    /// first, so that they can hold any key by the time that the key's own table can.
    pub fn by_table(&self) -> Vec<Vec<Column>> {
        let unfinished: HashSet<_> = Table::unfinished(&self.tables).into_iter().collect();
        let held: HashSet<_> = self.holders.iter().collect();
        let pairs = self
            .links
            .foreign_keys
            .iter()
            .flat_map(ForeignKey::pairs)
            .filter(|(_, target)| held.contains(target));
        let edges: Vec<_> =
            pairs.map(|(own, target)| (target.table, own.table)).filter(|(a, b)| a != b).collect();
        let depths = depths(&self.tables, &edges);

        let mut holders = self.holders.clone();
        holders.sort_by_cached_key(|it| {
            (Reverse(depths[&it.table].unwrap_or(usize::MAX)), name(it.table), it.number)
        });
        let groups = holders.chunk_by(|a, b| a.table == b.table);
        let is_open = |group: &&[Column]| {
            unfinished.contains(&group[0].table) || group.iter().any(|holder| holder.is_narrow())
        };
        groups.filter(is_open).map(<[_]>::to_vec).collect()
    }

    pub fn pending(&self) -> Vec<pending::Job> {
        let validations = pending::validations(&self.links, &self.tables);
        pending::on_tables(&self.tables).into_iter().chain(validations).collect()
    }

    pub fn sequence_statements(&self) -> Vec<String> {
        let statement = |sequence: &Sequence| {
            let (min, max) = limits(sequence);
            format!("ALTER SEQUENCE {} AS bigint MINVALUE {min} MAXVALUE {max}", name(sequence.id))
        };
        self.sequences.iter().filter(|sequence| sequence.is_callers).map(statement).collect()
    }

    pub fn sequence_locks(&self) -> Vec<Lock> {
        self.sequences
            .iter()
            .filter(|sequence| sequence.is_callers)
            .map(|it| (it.id, Mode::ShareRowExclusive))
            .collect()
    }

    pub fn sequence_findings(&self) -> Vec<Finding> {
        let finding = |sequence: &Sequence| {
            let (own, hint) =
                (name(sequence.id), "Have its owner run ALTER SEQUENCE ... AS bigint.");
            Severity::Breaks(Certainty::Shown).that(
                &format!("sequence {own}"),
                "belongs to another role, and stays narrow",
                hint,
            )
        };
        self.sequences.iter().filter(|sequence| !sequence.is_callers).map(finding).collect()
    }
}

/// What blocks a widening in any way, as far as the catalog alone shows it.
pub fn common_obstacles(model: &Model) -> Vec<Finding> {
    [obstacles::not_owned(model.tables()), obstacles::all(model), rebuilds::all(model)].concat()
}

/// A limit that is a narrow type's becomes `bigint`'s. Any other is the user's choice, and stays.
fn limits(sequence: &Sequence) -> (i64, i64) {
    let widened =
        |limit: i64, narrow: [i64; 2], wide| if narrow.contains(&limit) { wide } else { limit };
    (
        widened(sequence.min, [i16::MIN.into(), i32::MIN.into()], i64::MIN),
        widened(sequence.max, [i16::MAX.into(), i32::MAX.into()], i64::MAX),
    )
}
