//! The columns that cannot hold an ID, and that no foreign key or sequence accounts for.

use std::collections::{HashMap, HashSet};

use super::keys::Key;
use super::links::{Column, ForeignKey, Links};
use crate::pg::{Oid, record, spi};

record! {
    struct Candidate {
        table: Oid,
        number: i16,
        is_inherited: bool,
        highest: Option<f64>,
    }
}

/// pg_stats has only what the caller may read. The types above 16384 may be domains.
const CANDIDATES: &str = "
    WITH narrow (type) AS (
        SELECT unnest('{int2, int4, float4, float8, int2[], int4[], float4[], float8[]}'::regtype[])::oid
        UNION SELECT oid FROM pg_type WHERE oid >= 16384 AND typbasetype = ANY ('{int2, int4, float4, float8}'::regtype[])
    )
    SELECT attrelid AS table, attnum AS number, attinhcount > 0 AS is_inherited, (
            SELECT max(value) FROM pg_stats s, unnest(CASE WHEN atttypid IN (1005, 1007, 1021, 1022) THEN most_common_elems::text::float8[]
                ELSE histogram_bounds::text::float8[] || most_common_vals::text::float8[] END) value
            WHERE (schemaname, tablename, s.attname) = (nspname, relname, a.attname) AND reltuples <> 0 AND value < 'infinity'
        ) AS highest
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace JOIN pg_attribute a ON attrelid = c.oid AND attnum > 0
    WHERE c.oid >= 16384 AND relkind IN ('r', 'p', 'f') AND relpersistence <> 't' AND atttypid IN (TABLE narrow)
        AND NOT EXISTS (SELECT FROM pg_depend WHERE (classid, objid, deptype) = (c.tableoid, c.oid, 'e'))";

pub struct Narrow {
    pub column: Column,
    /// Its highest value in the statistics, or in those of its inherited copies, over its type's limit.
    pub used: Option<f64>,
}

impl Narrow {
    pub fn all(keys: &[Key], links: &Links) -> Vec<Self> {
        let referring = links.foreign_keys.iter().flat_map(ForeignKey::pairs).map(|(own, _)| own);
        let known: HashSet<_> = referring.chain(keys.iter().map(|key| key.column)).collect();
        let candidates: Vec<Candidate> = spi::select(CANDIDATES, &[]);
        let column = |it: &Candidate| Column { table: it.table, number: it.number };
        let highest: HashMap<_, _> =
            candidates.iter().filter_map(|it| Some((column(it), it.highest?))).collect();
        let narrow = |column: Column| {
            let copies =
                links.holders(&[column]).into_iter().filter_map(|copy| highest.get(&copy).copied());
            let used = copies.reduce(f64::max).zip(column.sql_type().scalar().exact_limit());
            Self { column, used: used.map(|(highest, limit)| highest / limit) }
        };
        let own = candidates.iter().filter(|it| !it.is_inherited).map(column);
        own.filter(|column| !known.contains(column)).map(narrow).collect()
    }
}
