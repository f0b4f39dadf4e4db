//! How far the widening of one table with rows has come.

use crate::pg::storage::copy::Condition;
use crate::pg::{Lock, Mode, Notes, Oid, TableCopy, Twin, hidden, record, spi, twins};
use crate::schema::catalog::relations;

/// In place of a range's number, once a pass has ended.
pub const ALL: u32 = u32::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Step {
    // These take a family's roots.
    Prepare,
    Fill,
    Index,
    Verify,
    Freeze,
    Swap,
    // These take the keys.
    Finish,
    Remove,
}

impl Step {
    pub fn named(name: &str) -> Option<Self> {
        use Step::*;
        let all = [Prepare, Fill, Index, Verify, Freeze, Swap, Finish, Remove];
        all.into_iter().find(|step| step.name() == name)
    }

    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

record! {
    /// A copy, or else notes. Notes without a copy say that their host is due to be analyzed or refreshed.
    pub struct Hidden {
        id: Oid,
        host: Oid,
        is_copy: bool,
        /// Whether its trigger's row is the one that was made with it, and so was never disabled.
        is_untouched: bool,
    }
}

const HOSTS: &str = "
    SELECT DISTINCT relrewrite FROM pg_depend JOIN pg_class c ON (classid, objid) = (c.tableoid, c.oid)
    WHERE (refclassid, refobjid) = ('pg_proc'::regclass, $1) AND relrewrite <> 0 ORDER BY 1";

const HIDDEN: &str = "
    SELECT c.oid AS id, host, t.oid IS NOT NULL AS is_copy, t.xmin = a.xmin AS is_untouched
    FROM unnest($1) host JOIN pg_depend own ON (own.refclassid, own.refobjid) = ('pg_class'::regclass, host)
    JOIN pg_class c ON (c.tableoid, c.oid, relrewrite, relkind) = (own.classid, own.objid, host, 'm')
    JOIN pg_attribute a ON (attrelid, attnum) = (c.oid, relnatts)
    LEFT JOIN pg_depend part ON (part.refclassid, part.refobjid, part.classid) = (c.tableoid, c.oid, 'pg_trigger'::regclass)
    LEFT JOIN pg_trigger t ON t.oid = part.objid";

impl Hidden {
    pub fn of(hosts: &[Oid]) -> Vec<Self> {
        spi::select(HIDDEN, &[hosts.into()])
    }

    /// Those of the whole database. It locks none of them.
    pub fn all() -> Vec<Self> {
        hidden::anchor()
            .map_or(Vec::new(), |anchor| Self::of(&spi::select(HOSTS, &[anchor.into()])))
    }

    /// What dropping them locks, besides their hosts.
    pub fn locks(all: &[Self]) -> Vec<Lock> {
        let ids: Vec<_> = all.iter().map(|it| it.id).collect();
        let storage = relations::storage_of(&ids);
        ids.into_iter().chain(storage).map(|id| (id, Mode::AccessExclusive)).collect()
    }
}

/// What a table's notes say.
#[derive(Clone, Copy)]
pub struct Progress {
    /// The first table of its family, by which a detached partition is found.
    pub root: Oid,
    /// The range to go on from.
    pub filled: u32,
    pub verified: u32,
    /// A snapshot that sees all transactions before this one sees the fill and every twin whole.
    pub built: u64,
}

impl Progress {
    pub fn read(notes: Notes) -> Option<Self> {
        let [root, filled, verified, built] = notes.read()?;
        let [root, filled, verified] = [root, filled, verified].map(|number| number as u32);
        Some(Self { root: root.into(), filled, verified, built: built as u64 })
    }

    pub fn write(self, notes: Notes) {
        let Self { root, filled, verified, built } = self;
        notes.write([root.to_u32().into(), filled.into(), verified.into(), built as i64]);
    }
}

/// A table whose copy has missed no write.
pub struct Leaf {
    pub copy: TableCopy,
    pub notes: Notes,
    pub progress: Progress,
    pub twins: Vec<Twin>,
    /// The indexes that have no valid twin.
    pub untwinned: Vec<Oid>,
    condition: Condition,
}

impl Leaf {
    pub fn read(table: Oid) -> Option<Self> {
        let copy = TableCopy::of(table)?;
        let hidden = Hidden::of(&[table]);
        hidden.iter().find(|it| it.id == copy.id && it.is_untouched)?;
        let notes = Notes(hidden.iter().find(|it| !it.is_copy)?.id);
        let (twins, mut untwinned) = (Twin::all(copy), twins::indexes_of(table));
        untwinned
            .retain(|index| !twins.iter().any(|it| it.is_valid && it.original == Some(*index)));
        let (progress, condition) = (Progress::read(notes)?, copy.condition()?);
        Some(Self { copy, notes, progress, twins, untwinned, condition })
    }

    /// `None` also if the copy widens other columns.
    pub fn widening((table, numbers): &(Oid, Vec<i16>)) -> Option<Self> {
        Self::read(*table).filter(|leaf| leaf.condition.widened == *numbers)
    }

    /// The steps that are left, in order. The last is the swap.
    pub fn steps(&self) -> Vec<Step> {
        let (is_filled, is_indexed) = (self.progress.filled == ALL, self.untwinned.is_empty());
        let is_frozen = self.condition.frozen_before >= self.progress.built;
        let steps = [
            (Step::Fill, is_filled),
            (Step::Index, is_indexed),
            (Step::Verify, self.progress.verified == ALL),
            (Step::Freeze, is_filled && is_indexed && is_frozen),
            (Step::Swap, false),
        ];
        steps.into_iter().filter(|(_, is_done)| !is_done).map(|(step, _)| step).collect()
    }
}
