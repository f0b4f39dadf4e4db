//! Columns, and the foreign keys and inheritance that carry values from one to another.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;

use crate::pg::spi::Argument;
use crate::pg::{Oid, Type, catalog, record, spi, text, types, wait};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Column {
    pub table: Oid,
    pub number: i16,
}

impl spi::Record for Column {
    fn read(next: &mut impl FnMut() -> spi::Field) -> Self {
        Self { table: spi::Value::read(next()), number: spi::Value::read(next()) }
    }
}

impl Column {
    pub fn name(self) -> String {
        catalog::column_name(self.table, self.number)
    }

    /// The column of the same name in another table.
    pub fn in_table(self, table: Oid) -> Option<Self> {
        Some(Self { table, number: catalog::column_number(table, &self.name())? })
    }

    pub fn quoted(self) -> String {
        text::quote(&self.name())
    }

    /// `schema.table.column`, quoted where needed.
    pub fn label(self) -> String {
        format!("{}.{}", catalog::qualified_name(self.table), self.quoted())
    }

    pub fn sql_type(self) -> Type {
        catalog::column_type(self.table, self.number).unwrap_or(Type::of(Oid::INVALID))
    }

    pub fn is_small_integer(self) -> bool {
        types::is_small_integer(self.sql_type().oid)
    }

    /// Whether it holds whole numbers, and must become `bigint` to hold an ID.
    pub fn is_narrow(self) -> bool {
        let sql_type = self.sql_type();
        let is_whole = sql_type.digits().is_none_or(|(_, scale)| scale == 0);
        types::is_small_integer(sql_type.oid) || sql_type.oid == types::NUMERIC && is_whole
    }

    /// Two arrays, for `unnest($1, $2)`.
    pub fn arguments(columns: &[Self]) -> [Argument; 2] {
        let (tables, numbers): (Vec<_>, Vec<_>) =
            columns.iter().map(|it| (it.table, it.number)).unzip();
        [(&tables).into(), (&numbers).into()]
    }
}

record! {
    pub struct ForeignKey {
        id: Oid,
        table: Oid,
        columns: Vec<i16>,
        target: Oid,
        target_columns: Vec<i16>,
        /// The unique index of the target.
        index: Oid,
        /// The foreign key of a partitioned table that this one is a copy of, or invalid.
        parent: Oid,
    }
}

const FOREIGN_KEYS: &str = "
    SELECT oid AS id, conrelid AS table, conkey AS columns, confrelid AS target,
        confkey AS target_columns, conindid AS index, conparentid AS parent
    FROM pg_constraint WHERE contype = 'f' ORDER BY oid";

impl ForeignKey {
    pub fn quoted(&self) -> String {
        text::quote(&catalog::constraint_name(self.id))
    }

    /// Its name in a report.
    pub fn object(&self) -> String {
        format!("foreign key {} on {}", self.quoted(), catalog::qualified_name(self.table))
    }

    /// Each referring column, with the one that it refers to.
    pub fn pairs(&self) -> impl Iterator<Item = (Column, Column)> {
        let own = self.columns.iter().map(|&number| Column { table: self.table, number });
        own.zip(self.target_columns.iter().map(|&number| Column { table: self.target, number }))
    }
}

/// Those of the whole database.
pub struct Links {
    pub foreign_keys: Vec<ForeignKey>,
    /// Places in `foreign_keys`, by the table at either end.
    by_table: HashMap<Oid, Vec<usize>>,
    children: HashMap<Oid, Vec<Oid>>,
    parents: HashMap<Oid, Vec<Oid>>,
}

impl Links {
    pub fn read() -> Self {
        let foreign_keys: Vec<ForeignKey> = spi::select(FOREIGN_KEYS, &[]);
        let ends = |(place, key): (usize, &ForeignKey)| {
            distinct([key.table, key.target]).into_iter().map(move |table| (table, place))
        };
        let by_table = grouped(foreign_keys.iter().enumerate().flat_map(ends));
        let query = "SELECT inhparent, inhrelid FROM pg_inherits ORDER BY inhrelid, inhseqno";
        let pairs = spi::select::<(Oid, Oid)>(query, &[]);
        let parents = grouped(pairs.iter().map(|&(parent, child)| (child, parent)));
        Self { foreign_keys, by_table, children: grouped(pairs), parents }
    }

    /// Those from and to a table.
    pub fn foreign_keys_of(&self, table: Oid) -> impl Iterator<Item = &ForeignKey> {
        self.by_table.get(&table).into_iter().flatten().map(|&place| &self.foreign_keys[place])
    }

    pub fn children(&self, table: Oid) -> &[Oid] {
        self.children.get(&table).map_or(&[], Vec::as_slice)
    }

    pub fn parents(&self, table: Oid) -> &[Oid] {
        self.parents.get(&table).map_or(&[], Vec::as_slice)
    }

    /// The tables, and all their partitions at any depth.
    pub fn with_partitions(&self, tables: impl IntoIterator<Item = Oid>) -> Vec<Oid> {
        closure(tables, |table| match catalog::kind_of(table) {
            Some('p') => self.children(table).to_vec(),
            _ => Vec::new(),
        })
    }

    /// The *holders* of some keys: every column that holds their values, the keys first.
    ///
    /// A column and its inherited copies can only change type together. So the walk goes both ways
    /// along inheritance, and one way along foreign keys.
    pub fn holders(&self, keys: &[Column]) -> Vec<Column> {
        closure(keys.iter().copied(), |held| {
            let pairs = self.foreign_keys_of(held.table).flat_map(ForeignKey::pairs);
            let referring = pairs.filter(|(_, target)| *target == held).map(|(own, _)| own);
            referring.chain(self.kin(held)).collect()
        })
    }

    /// The same column of its table's parents and children.
    pub fn kin(&self, column: Column) -> impl Iterator<Item = Column> {
        let tables = self.parents(column.table).iter().chain(self.children(column.table));
        tables.filter_map(move |&table| column.in_table(table))
    }
}

/// `start`, and all that `next` leads to from there. Each comes once, the nearest first.
pub fn closure<T: Copy + Eq + Hash>(
    start: impl IntoIterator<Item = T>,
    mut next: impl FnMut(T) -> Vec<T>,
) -> Vec<T> {
    let mut seen = HashSet::new();
    let mut found: Vec<T> = start.into_iter().filter(|item| seen.insert(*item)).collect();
    let mut done = 0;
    while let Some(&item) = found.get(done) {
        wait::check_for_interrupts();
        found.extend(next(item).into_iter().filter(|item| seen.insert(*item)));
        done += 1;
    }
    found
}

/// The values of each key, in their order.
pub fn grouped<K: Eq + Hash, V>(pairs: impl IntoIterator<Item = (K, V)>) -> HashMap<K, Vec<V>> {
    let mut groups = HashMap::<_, Vec<_>>::new();
    pairs.into_iter().for_each(|(key, value)| groups.entry(key).or_default().push(value));
    groups
}

/// Each once, in their order.
pub fn distinct<T: Copy + Eq + Hash>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    closure(items, |_| Vec::new())
}

/// For each item, the length of the longest chain of edges that ends in it. `None` for an item on
/// or behind a cycle. Each edge joins two items.
pub fn depths(items: &[Oid], edges: &[(Oid, Oid)]) -> HashMap<Oid, Option<usize>> {
    let next = grouped(edges.iter().copied());
    let mut waiting = grouped(edges.iter().map(|&(_, to)| (to, ())));
    let mut found: HashMap<_, _> = items.iter().map(|&item| (item, None)).collect();
    let mut level: Vec<_> =
        items.iter().copied().filter(|item| !waiting.contains_key(item)).collect();
    let mut depth = 0;
    while !level.is_empty() {
        found.extend(level.iter().map(|&item| (item, Some(depth))));
        let reached = level.iter().filter_map(|item| next.get(item)).flatten().copied();
        let is_free =
            |it: &Oid| waiting.get_mut(it).is_some_and(|n| n.pop().is_some() && n.is_empty());
        (level, depth) = (reached.filter(is_free).collect(), depth + 1);
    }
    found
}
