//! The columns that hold a key, and the sequences that feed them.

use super::links::Column;
use crate::pg::Oid;
use crate::pg::catalog::types;
use crate::pg::spi::{self, record};

record! {
    pub struct Holder {
        table: Oid,
        number: i16,
        name: String,
        sql_type: Oid,
        is_inherited: bool,
        is_generated: bool,
        /// `a` for ALWAYS, and `d` for BY DEFAULT.
        identity: Option<char>,
        is_in_partition_key: bool,
        table_kind: char,
        is_in_partition: bool,
        /// The type of a typed table.
        table_type: Option<String>,
    }

    pub struct Sequence {
        id: Oid,
        table: Oid,
        number: i16,
        /// Whether it goes when the column does.
        is_owned: bool,
        is_identity: bool,
        is_callers: bool,
        sql_type: Oid,
        start: i64,
        increment: i64,
        min: i64,
        max: i64,
        cache: i64,
        cycles: bool,
    }
}

/// A partition key's columns depend on their own table.
const HOLDERS: &str = "
    SELECT attrelid AS table, attnum AS number, attname AS name, atttypid AS sql_type,
        attinhcount > 0 AS is_inherited, attgenerated <> '' AS is_generated,
        nullif(attidentity, '') AS identity,
        relkind = 'p' AND EXISTS (
            SELECT FROM pg_depend
            WHERE (classid, objid, objsubid, refobjid, deptype) = (c.tableoid, c.oid, attnum, c.oid, 'i')
        ) AS is_in_partition_key,
        relkind AS table_kind, relispartition AS is_in_partition,
        nullif(reloftype, 0)::regtype::text AS table_type
    FROM unnest($1, $2) WITH ORDINALITY wanted (relation, number, place)
    JOIN pg_attribute ON (attrelid, attnum) = (relation, number) JOIN pg_class c ON c.oid = relation
    ORDER BY place";

const SEQUENCES: &str = "
    SELECT seqrelid AS id, relation AS table, number, is_owned, is_identity,
        pg_has_role(relowner, 'USAGE') AS is_callers, seqtypid AS sql_type, seqstart AS start,
        seqincrement AS increment, seqmin AS min, seqmax AS max, seqcache AS cache, seqcycle AS cycles
    FROM unnest($1, $2) wanted (relation, number), LATERAL (
        SELECT id, bool_or(deptype <> 'n') AS is_owned, bool_or(deptype = 'i') AS is_identity FROM (
            SELECT objid, deptype FROM pg_depend
            WHERE (refclassid, refobjid, refobjsubid, classid) = ('pg_class'::regclass, relation, number, refclassid)
            UNION ALL
            SELECT refobjid, 'n' FROM pg_attrdef d
            JOIN pg_depend ON (classid, objid, refclassid) = (d.tableoid, d.oid, 'pg_class'::regclass)
            WHERE (adrelid, adnum) = (relation, number)
        ) linked (id, deptype) GROUP BY id
    ) linked JOIN pg_sequence ON seqrelid = id JOIN pg_class c ON c.oid = id
    ORDER BY seqrelid, relation, number";

impl Holder {
    pub fn read(columns: &[Column]) -> Vec<Self> {
        spi::select(HOLDERS, &Column::arguments(columns))
    }

    pub fn column(&self) -> Column {
        Column { table: self.table, number: self.number }
    }

    pub fn is_numeric(&self) -> bool {
        self.sql_type == types::NUMERIC
    }
}

impl Sequence {
    /// Those that the columns own or draw from.
    pub fn read(columns: &[Column]) -> Vec<Self> {
        spi::select(SEQUENCES, &Column::arguments(columns))
    }

    pub fn column(&self) -> Column {
        Column { table: self.table, number: self.number }
    }
}
