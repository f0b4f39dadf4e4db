//! The columns whose values are generated.

use super::links::{Column, Links, grouped};
use super::sequences::{Sequence, Source};
use crate::pg::{Oid, StoredTree, record, spi};

record! {
    pub struct Extension {
        /// Quoted.
        schema: String,
        /// `snowflake_nextval` and `snowflake_next_id`.
        generators: Vec<Oid>,
    }
}

const EXTENSION: &str = "
    SELECT extnamespace::regnamespace::text AS schema,
        ARRAY(SELECT oid FROM pg_proc
              WHERE proname IN ('snowflake_nextval', 'snowflake_next_id') AND pronargs = 0
                  AND pronamespace = extnamespace) AS generators
    FROM pg_extension WHERE extname = 'snowflake_id'";

impl Extension {
    pub fn read() -> Self {
        spi::one(EXTENSION, &[]).expect("the extension is installed")
    }

    /// Whether a default gives IDs as they are. One that only calls a generator may give any number.
    pub fn is_generator(&self, default: &StoredTree) -> bool {
        let function =
            default.read().pop().and_then(|tree| tree.without_implicit_casts().function());
        function.is_some_and(|function| self.generators.contains(&function))
    }
}

/// Of a user's tables, each column that has a default, is of a domain that has one, or owns a sequence.
const CANDIDATES: &str = "
    SELECT attrelid, attnum FROM pg_class c JOIN pg_attribute ON attrelid = c.oid AND attnum > 0
    WHERE c.oid >= 16384 AND relkind IN ('r', 'p') AND NOT attisdropped AND NOT pg_is_other_temp_schema(relnamespace)
        AND NOT EXISTS (SELECT FROM pg_depend WHERE (classid, objid, deptype) = (c.tableoid, c.oid, 'e'))
        AND (atthasdef
            OR atttypid >= 16384 AND EXISTS (SELECT FROM pg_type WHERE oid = atttypid AND typdefaultbin IS NOT NULL)
            OR EXISTS (
                SELECT FROM pg_depend JOIN pg_sequence ON seqrelid = objid
                WHERE (refclassid, refobjid, refobjsubid, classid) = (c.tableoid, c.oid, attnum, c.tableoid)))";

pub struct Key {
    pub column: Column,
    /// Empty if it defaults to a Snowflake ID.
    pub sequences: Vec<Sequence>,
}

impl Key {
    /// An inherited column counts only if it has a sequence that its parents' lack.
    pub fn all(extension: &Extension, links: &Links) -> Vec<Self> {
        let sources = Source::read(&spi::select(CANDIDATES, &[]));
        let sequences = grouped(Sequence::of(&sources).into_iter().map(|it| (it.column(), it)));
        let of = |column: Column| sequences.get(&column).into_iter().flatten();
        let key = |source: &Source| {
            let column = Column { table: source.table, number: source.number };
            let parents = links.parents(column.table).iter();
            let parents: Vec<_> = parents.filter_map(|&table| column.in_table(table)).collect();
            if source.default.as_ref().is_some_and(|default| extension.is_generator(default)) {
                return parents.is_empty().then_some(Self { column, sequences: Vec::new() });
            }
            let is_own =
                |own: &&Sequence| !parents.iter().flat_map(|it| of(*it)).any(|it| it.id == own.id);
            let sequences: Vec<_> = of(column).filter(is_own).cloned().collect();
            (!sequences.is_empty()).then_some(Self { column, sequences })
        };
        sources.iter().filter_map(key).collect()
    }
}
