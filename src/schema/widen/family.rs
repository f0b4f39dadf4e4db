//! A *family* is a table with its partitions or children. Their columns can only change type together.

use crate::pg::{Oid, catalog};
use crate::schema::catalog::{Column, Links, closure, distinct, grouped};

pub struct Family {
    /// Those that are narrow.
    pub columns: Vec<Column>,
    /// Those of them that are not inherited. A step is told these, and finds the others.
    pub roots: Vec<Column>,
    pub tables: Vec<Oid>,
    /// The tables that have rows of their own, with the numbers of their narrow columns in order.
    pub leaves: Vec<(Oid, Vec<i16>)>,
}

impl Family {
    pub fn of(links: &Links, columns: &[Column]) -> Self {
        let mut columns = closure(columns.iter().copied(), |column| links.kin(column).collect());
        columns.retain(|column| column.is_narrow());
        let is_root =
            |it: &Column| links.parents(it.table).iter().all(|p| it.in_table(*p).is_none());
        let tables = distinct(columns.iter().map(|column| column.table));
        let mut numbers = grouped(columns.iter().map(|column| (column.table, column.number)));
        numbers.values_mut().for_each(|own| own.sort());
        let leaves = tables.iter().filter(|table| catalog::kind_of(**table) == Some('r'));
        let leaves = leaves.filter_map(|table| numbers.remove_entry(table)).collect();
        Self { roots: columns.iter().copied().filter(is_root).collect(), leaves, tables, columns }
    }
}
