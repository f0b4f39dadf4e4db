//! The columns that hold a key.

use super::links::Column;
use crate::pg::{Oid, record, spi, types};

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
