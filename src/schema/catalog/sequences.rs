//! The sequences that feed a column, and what else uses them.

use super::lexer;
use super::links::Column;
use crate::pg::nodes::tree::Kind;
use crate::pg::{Oid, StoredTree, Tree, catalog, record, sequence, spi, types};

record! {
    /// Where a column's values come from.
    pub struct Source {
        table: Oid,
        number: i16,
        /// Its own, or else its domain's.
        default: Option<StoredTree>,
        owned: Vec<Oid>,
    }

    pub struct Sequence {
        id: Oid,
        table: Oid,
        number: i16,
        /// Whether it goes when the column does.
        is_owned: bool,
        is_identity: bool,
        is_callers: bool,
        may_read: bool,
        sql_type: Oid,
        start: i64,
        increment: i64,
        min: i64,
        max: i64,
        cache: i64,
        cycles: bool,
    }

    /// An object that depends on a sequence, or that the sequence belongs to.
    pub struct User {
        sequence: Oid,
        object: String,
        /// For a column, or a column's default.
        table: Option<Oid>,
        number: i16,
        is_owner: bool,
    }

    /// A stored expression that calls `currval` or `lastval`, or names a relation as text.
    pub struct Caller {
        catalog: Oid,
        id: Oid,
        /// Of a default or a rule.
        table: Option<Oid>,
        number: i16,
        is_default: bool,
        tree: Option<StoredTree>,
    }
}

const SOURCES: &str = "
    SELECT attrelid AS table, attnum AS number, coalesce(adbin, typdefaultbin) AS default, ARRAY(
            SELECT objid FROM pg_depend JOIN pg_sequence ON seqrelid = objid
            WHERE (refclassid, refobjid, refobjsubid, classid) = ('pg_class'::regclass, attrelid, attnum, refclassid)
        ) AS owned
    FROM unnest($1, $2) wanted (relation, number) JOIN pg_attribute ON (attrelid, attnum) = (relation, number)
    JOIN pg_type t ON t.oid = atttypid LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)";

const SEQUENCES: &str = "
    SELECT seqrelid AS id, relation AS table, number, deptype IS NOT NULL AS is_owned, deptype = 'i' AS is_identity,
        pg_has_role(relowner, 'USAGE') AS is_callers, has_sequence_privilege(c.oid, 'SELECT, USAGE') AS may_read,
        seqtypid AS sql_type, seqstart AS start, seqincrement AS increment, seqmin AS min, seqmax AS max,
        seqcache AS cache, seqcycle AS cycles
    FROM (SELECT DISTINCT * FROM unnest($1, $2, $3)) wanted (relation, number, id)
    JOIN pg_sequence ON seqrelid = id JOIN pg_class c ON c.oid = seqrelid
    LEFT JOIN pg_depend ON (classid, objid, refclassid, refobjid, refobjsubid) = (c.tableoid, id, c.tableoid, relation, number)
    ORDER BY seqrelid, relation, number";

const USERS: &str = "
    SELECT id AS sequence, pg_describe_object(classid, objid, objsubid) AS object, adrelid AS table,
        adnum::int AS number, false AS is_owner
    FROM unnest($1) id JOIN pg_depend ON (refclassid, refobjid, deptype) = ('pg_class'::regclass, id, 'n')
    LEFT JOIN pg_attrdef d ON ('pg_attrdef'::regclass, d.oid) = (classid, objid)
    UNION ALL
    SELECT id, pg_describe_object(refclassid, refobjid, refobjsubid), CASE WHEN refobjsubid > 0 THEN refobjid END, refobjsubid, true
    FROM unnest($1) id JOIN pg_depend ON (classid, objid) = ('pg_class'::regclass, id) AND deptype <> 'n'
    ORDER BY 1, 2";

/// The numbers are those of `regclass(text)`, `currval` and `lastval`.
const CALLERS: &str = "
    SELECT * FROM (
        SELECT tableoid AS catalog, oid AS id, adrelid AS table, adnum AS number, true AS is_default, adbin AS tree
        FROM pg_attrdef
        UNION ALL SELECT tableoid, oid, NULL, NULL, true, typdefaultbin FROM pg_type WHERE oid >= 16384
        UNION ALL SELECT tableoid, oid, ev_class, NULL, false, ev_action FROM pg_rewrite WHERE oid >= 16384
        UNION ALL SELECT tableoid, oid, NULL, NULL, false, prosqlbody FROM pg_proc WHERE oid >= 16384
    ) stored WHERE tree::text ~ ':funcid (1079|1575|2559) '";

/// Without a schema, the nearest is the best guess at what the writers' `search_path` finds.
const RELATION_NAMED: &str = "
    SELECT c.oid FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE relname = $1::name AND $2 IN ('', nspname) ORDER BY n.oid <> $3, nspname <> 'public', c.oid LIMIT 1";

impl Source {
    pub fn read(columns: &[Column]) -> Vec<Self> {
        spi::select(SOURCES, &Column::arguments(columns))
    }
}

impl Sequence {
    /// Those that the columns own or draw from.
    pub fn read(columns: &[Column]) -> Vec<Self> {
        Self::of(&Source::read(columns))
    }

    pub fn of(sources: &[Source]) -> Vec<Self> {
        let (mut columns, mut ids) = (Vec::new(), Vec::new());
        for Source { table, number, default, owned } in sources {
            let trees = default.iter().flat_map(StoredTree::read);
            let drawn = trees.flat_map(|tree| arguments_of("nextval", &tree, Some(*table)));
            ids.extend(drawn.chain(owned.iter().copied()));
            columns.resize(ids.len(), Column { table: *table, number: *number });
        }
        let [tables, numbers] = Column::arguments(&columns);
        spi::select(SEQUENCES, &[tables, numbers, ids.as_slice().into()])
    }

    pub fn column(&self) -> Column {
        Column { table: self.table, number: self.number }
    }

    /// The value before the next one. `None` if the caller may not know.
    pub fn last_value(&self) -> Option<i64> {
        let (value, is_called) = sequence::position(self.id).filter(|_| self.may_read)?;
        Some(if is_called { value } else { value.saturating_sub(self.increment) })
    }

    /// Whether it has been set back to before its start, and so will come to the values that it gave first.
    pub fn is_before_start(&self, last: i64) -> bool {
        let next = i128::from(last) + i128::from(self.increment);
        (i128::from(self.start) - next) * i128::from(self.increment.signum()) > 0
    }
}

impl User {
    pub fn of(sequences: &[Sequence]) -> Vec<Self> {
        let ids = super::links::distinct(sequences.iter().map(|sequence| sequence.id));
        spi::select_for(USERS, &ids)
    }
}

impl Caller {
    pub fn all() -> Vec<Self> {
        spi::select(CALLERS, &[])
    }
}

pub fn is_call_of(name: &str, node: &Tree) -> bool {
    let built_in = node.function().filter(|it| types::is_built_in(*it));
    built_in.is_some_and(|function| catalog::function_name(function) == name)
}

/// The relations that a tree's calls of a sequence function name. `table` is the one that the tree belongs to.
pub fn arguments_of(function: &str, tree: &Tree, table: Option<Oid>) -> Vec<Oid> {
    let named = |call: &Tree| {
        let constant = std::iter::successors(Some(call), |node| node.parts.first()).last()?;
        let Kind::Constant(Some(text)) = &constant.kind else { return None };
        if constant.sql_type.oid == types::REGCLASS {
            return text.parse::<u32>().ok().map(Oid::from);
        }
        let mut names: Vec<_> =
            lexer::tokens(text).take(5).filter_map(|it| Some(it.name()?.to_owned())).collect();
        let (name, schema) = (names.pop()?, names.pop().unwrap_or_default());
        let nearest = table.map(catalog::schema_of).unwrap_or_default();
        spi::one(RELATION_NAMED, &[(&name).into(), (&schema).into(), nearest.into()])
    };
    let mut found = Vec::new();
    tree.walk(&mut |node| found.extend(is_call_of(function, node).then(|| named(node)).flatten()));
    found
}
