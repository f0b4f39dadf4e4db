//! One table of an online widening: what it needs, and what it has so far.

use std::collections::HashMap;

use super::twins::{Shadows, Twin};
use crate::pg::Oid;
use crate::pg::catalog::qualified_name as name;
use crate::pg::shadow::{PREFIX, PROOF, Pair, is_proof_or_twin, is_shadow};
use crate::pg::spi::{self, record};
use crate::pg::sys::text;
use crate::pg::xact::lock::{Lock, Mode};
use crate::schema::catalog::Model;
use crate::schema::catalog::graph::Dependency;
use crate::schema::catalog::indexes::Index;
use crate::schema::catalog::links::{Column, Links, distinct};
use crate::schema::catalog::parts::{Part, PartKind, Parts};
use crate::schema::catalog::relations::{Attribute, Details};
use crate::schema::catalog::sequences::Sequence;
use crate::schema::exec::session::Session;

/// The end of our trigger's name.
pub const TRIGGER: &str = "snowflake_widen_copy";

record! {
    pub struct Constraint {
        id: Oid,
        table: Oid,
        /// Quoted.
        name: String,
        is_valid: bool,
        comment: Option<String>,
    }
}

const CONSTRAINTS: &str = "
    SELECT oid AS id, conrelid AS table, quote_ident(conname) AS name, convalidated AS is_valid,
        description AS comment
    FROM unnest($1) wanted JOIN pg_constraint c ON oid = wanted
    LEFT JOIN pg_description ON (objoid, classoid) = (oid, c.tableoid) ORDER BY oid";

/// From PostgreSQL 18 on.
const NOT_NULL: &str =
    "SELECT oid FROM pg_constraint WHERE conrelid = $1 AND contype = 'n' AND conkey = $2";

const WITH_OUR_OBJECTS: &str = "
    SELECT id FROM unnest($1) id
    WHERE EXISTS (SELECT FROM pg_attribute WHERE attrelid = id AND attislocal AND attname ~ ('^' || $2 || '[0-9]+$'))
        OR EXISTS (SELECT FROM pg_trigger WHERE tgrelid = id AND tgname ~ ($3 || '$'))";

impl Constraint {
    pub fn read(ids: &[Oid]) -> Vec<Self> {
        spi::select(CONSTRAINTS, &[ids.into()])
    }
}

/// A column that is being widened.
pub struct Widened {
    pub column: Column,
    pub attribute: Attribute,
    pub shadow: String,
    /// The check that the two are equal. It is there if the shadow is.
    pub proof: Option<Part>,
    pub not_null: Option<Constraint>,
}

pub struct Table {
    pub id: Oid,
    pub model: Model,
    pub parts: Vec<Part>,
    /// Of the table, its identities' sequences, and the twins of its indexes.
    pub details: HashMap<Oid, Details>,
    pub columns: Vec<Widened>,
    pub sequences: Vec<Sequence>,
    /// Each with its original. That of a NOT NULL has none.
    pub checks: Vec<(Twin, Option<Part>)>,
    /// The unique ones last, since those can fail an upsert while they exist.
    pub indexes: Vec<(Twin, Index)>,
    /// Checks and indexes that can have no twin.
    pub untwinned: Vec<Part>,
}

impl Table {
    /// `named` are columns of one table. Its shadows are swapped together, so a column that has one
    /// already counts as named.
    pub fn read(session: &Session, links: &Links, named: &[Column]) -> Self {
        let id = named[0].table;
        let parts = Parts::read(&[id]).of(id).to_vec();
        let proofs = parts
            .iter()
            .filter(|part| part.kind == PartKind::Check && part.name.starts_with(PROOF));
        let pairs: Vec<_> =
            proofs.filter_map(|part| Some((Pair::of(id, part.body.as_ref()?)?, part))).collect();
        let shadowed = pairs.iter().map(|(pair, _)| Column { table: id, number: pair.original() });
        let mut narrow =
            distinct(named.iter().copied().chain(shadowed).filter(|column| column.is_narrow()));
        narrow.sort_by_key(|column| column.number);

        let model = Model::read(&session.path, links, &narrow);
        let sequences = Sequence::read(&narrow);
        let twins = parts
            .iter()
            .filter(|part| is_ours(part) && part.kind == PartKind::Index)
            .map(|part| part.id);
        let identities =
            sequences.iter().filter(|sequence| sequence.is_identity).map(|sequence| sequence.id);
        let details = Details::read(&twins.chain(identities).chain([id]).collect::<Vec<_>>());

        let widened = |&column: &Column| {
            let attribute =
                details.get(&id)?.attributes.iter().find(|it| it.number == column.number)?.clone();
            let pair = pairs.iter().find(|(pair, _)| pair.original() == column.number);
            let shadow = pair.map(|(pair, _)| Column { number: pair.shadow(), ..column }.quoted());
            let not_null = spi::select(NOT_NULL, &[id.into(), [column.number].as_slice().into()]);
            Some(Widened {
                column,
                attribute,
                shadow: shadow.unwrap_or(format!("{PREFIX}{}", column.number)),
                proof: pair.map(|(_, proof)| (*proof).clone()),
                not_null: Constraint::read(&not_null).pop(),
            })
        };
        let columns = narrow.iter().filter_map(widened).collect();
        let mut table = Self {
            id,
            model,
            parts,
            details,
            columns,
            sequences,
            checks: Vec::new(),
            indexes: Vec::new(),
            untwinned: Vec::new(),
        };
        table.find_twins(session);
        table
    }

    /// Those of the tables that an unfinished widening has added something to.
    pub fn unfinished(tables: &[Oid]) -> Vec<Oid> {
        spi::select(WITH_OUR_OBJECTS, &[tables.into(), PREFIX.into(), TRIGGER.into()])
    }

    fn find_twins(&mut self, session: &Session) {
        let shadows: Shadows =
            self.columns.iter().map(|it| (it.column.number, it.shadow.clone())).collect();
        for column in self.columns.iter().filter(|column| column.attribute.is_not_null) {
            let is_valid = column.not_null.as_ref().is_none_or(|constraint| constraint.is_valid);
            self.checks.push((Twin::of_not_null(&column.shadow, is_valid), None));
        }
        let is_twinned =
            |part: &&Part| matches!(part.kind, PartKind::Check | PartKind::Index) && !is_ours(part);
        for part in self.parts.iter().filter(is_twinned) {
            let index = self
                .model
                .indexes
                .iter()
                .find(|index| part.kind == PartKind::Index && index.id == part.id);
            let index =
                index.and_then(|index| Some((index, &self.model.details.get(&index.id)?.relation)));
            let added = match (part.uses(), index) {
                // The whole row changes with each step.
                (uses, _) if uses.contains(&0) => None,
                (uses, _) if !uses.iter().any(|number| shadows.contains_key(number)) => continue,
                (_, Some((index, relation))) => {
                    Twin::of_index(session, part, index, relation, &shadows)
                        .map(|twin| self.indexes.push((twin, index.clone())))
                }
                (_, None) => Twin::of_check(session, part, &shadows)
                    .map(|twin| self.checks.push((twin, Some(part.clone())))),
            };
            self.untwinned.extend(added.is_none().then(|| part.clone()));
        }
        self.indexes.sort_by_key(|(_, index)| index.is_unique);
    }

    pub fn name(&self) -> String {
        name(self.id)
    }

    pub fn alter(&self, action: impl AsRef<str>) -> String {
        format!("ALTER TABLE {} {}", self.name(), action.as_ref())
    }

    /// What it has of ours.
    pub fn ours(&self, kind: PartKind) -> impl Iterator<Item = &Part> {
        self.parts.iter().filter(move |part| part.kind == kind && is_ours(part))
    }

    pub fn existing(&self, kind: PartKind, twin: &Twin) -> Option<&Part> {
        self.ours(kind).find(|part| part.name == twin.name)
    }

    /// All its columns that are named like a shadow, wanted or not.
    pub fn shadows(&self) -> impl Iterator<Item = &Attribute> {
        let attributes =
            self.details.get(&self.id).into_iter().flat_map(|details| &details.attributes);
        attributes.filter(|column| is_shadow(&column.name))
    }

    /// What a user has made that depends on one of these shadows, and would go with it.
    pub fn users_of<'a>(&self, shadows: impl Iterator<Item = &'a Attribute>) -> Vec<String> {
        let numbers: Vec<_> = shadows.map(|shadow| shadow.number).collect();
        let is_own = |it: &Dependency| {
            self.parts
                .iter()
                .any(|part| (part.catalog, part.id) == (it.catalog, it.id) && is_ours(part))
        };
        let all = if numbers.is_empty() { Vec::new() } else { Dependency::on(&[self.id]) };
        all.iter()
            .filter(|it| numbers.contains(&it.used_column) && !is_own(it))
            .map(Dependency::object)
            .collect()
    }

    pub fn proofs(&self) -> Vec<Oid> {
        self.columns.iter().filter_map(|column| Some(column.proof.as_ref()?.id)).collect()
    }

    pub fn is_filled(&self) -> bool {
        self.columns.iter().all(|column| column.proof.as_ref().is_some_and(Part::is_enabled))
    }

    /// A name for our trigger that sorts after the others', so that it sees what they have set.
    pub fn trigger_name(&self) -> Option<String> {
        let others =
            self.parts.iter().filter(|part| part.kind == PartKind::Trigger && !is_ours(part));
        let last = others.map(|part| part.name.as_str()).max().unwrap_or_default();
        let starts = last.char_indices().map(|(place, _)| &last[..place]).chain([last]);
        starts
            .map(|start| format!("{start}~{TRIGGER}"))
            .find(|name| **name > *last && text::name_from(name, "") == *name)
    }

    /// For a step that changes only this table. Reading the model locks the others.
    pub fn own_locks(&self) -> Vec<Lock> {
        let read = self.model.locks.iter().map(|(relation, _)| (*relation, Mode::AccessShare));
        [(self.id, Mode::AccessExclusive)].into_iter().chain(read).collect()
    }

    pub fn swap_locks(&self) -> Vec<Lock> {
        let owned = self.sequences.iter().filter(|sequence| sequence.is_owned);
        self.model
            .locks
            .iter()
            .copied()
            .chain(owned.map(|sequence| (sequence.id, Mode::AccessExclusive)))
            .collect()
    }
}

pub fn is_ours(part: &Part) -> bool {
    match part.kind {
        PartKind::Trigger => part.name.ends_with(TRIGGER),
        PartKind::Check | PartKind::Index => is_proof_or_twin(&part.name),
        _ => false,
    }
}
