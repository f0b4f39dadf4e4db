//! The partitions of a table.

use crate::pg::nodes::tree::Bound;
use crate::pg::{Oid, StoredTree, record, spi};

record! {
    pub struct Partition {
        id: Oid,
        kind: char,
        /// Whether a DETACH CONCURRENTLY has begun and not ended.
        is_leaving: bool,
        stored_bound: Option<StoredTree>,
    }
}

const PARTITIONS: &str = "
    SELECT oid AS id, relkind AS kind, inhdetachpending AS is_leaving, relpartbound AS stored_bound
    FROM pg_inherits JOIN pg_class ON oid = inhrelid AND relispartition WHERE inhparent = $1 ORDER BY oid";

impl Partition {
    pub fn of(table: Oid) -> Vec<Self> {
        spi::select(PARTITIONS, &[table.into()])
    }

    pub fn bound(&self) -> Bound {
        self.stored_bound.as_ref().and_then(StoredTree::bound).expect("a partition has a bound")
    }
}
