//! The columns that a caller names.

use crate::pg::{Oid, catalog, literal, quote, spi, subtransaction, text};
use crate::schema::catalog::{Column, distinct};
use crate::schema::exec::Session;
use crate::schema::refusal::{Refusal, not_null};

/// Three names, each of them quoted and full of quotes.
const MAX_LENGTH: usize = 400;

pub fn parse(session: &Session, names: &[Option<String>]) -> Vec<Column> {
    distinct(names.iter().map(|name| one(session, not_null(name.as_deref()))))
}

/// As an argument that [`parse`] takes, under any search path.
pub fn argument(columns: &[Column]) -> String {
    let labels: Vec<_> = columns.iter().map(|column| literal(&column.label())).collect();
    format!("ARRAY[{}]", labels.join(", "))
}

fn one(session: &Session, name: &str) -> Column {
    let split = || spi::one::<Vec<String>>("SELECT parse_ident($1)", &[name.into()]);
    let parts = (name.chars().count() <= MAX_LENGTH).then(|| subtransaction::tried(split).ok()?);
    let parts = parts.flatten().filter(|parts| (2..=3).contains(&parts.len())).unwrap_or_default();
    let (column, path) = parts.split_last().unwrap_or_else(|| Refusal::BadColumnName(name).raise());
    let path = path.iter().map(|part| quote(part)).collect::<Vec<_>>().join(".");
    let query = "SELECT pg_catalog.to_regclass($1)::pg_catalog.oid";
    let table = session.path.during(|| spi::one::<Option<Oid>>(query, &[(&path).into()]));
    let table = table.flatten().unwrap_or_else(|| Refusal::NoSuchTable(&path).raise());
    if !matches!(catalog::kind_of(table), Some('r' | 'p')) {
        Refusal::NotATable(table).raise();
    }
    match catalog::column_number(table, &text::name_from(column, "")) {
        Some(number @ 1..) => Column { table, number },
        _ => Refusal::NoSuchColumn(table, &quote(column)).raise(),
    }
}
