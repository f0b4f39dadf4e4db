//! `snowflake_keys` and `snowflake_references`: how near each key, and each column that may refer to one, is to its end.

use std::collections::HashMap;

use crate::pg::{Oid, spi, types};
use crate::schema::catalog::keys::Key;
use crate::schema::catalog::{Column, Links, Sequence, distinct};
use crate::schema::check::{Reference, References};
use crate::schema::exec::{Session, locks};

pub struct Surveyed {
    pub column: Column,
    pub generator: &'static str,
    pub used: Option<f64>,
    pub narrow: Vec<Column>,
    pub rewrite_bytes: i64,
}

pub fn keys(session: &Session) -> Vec<Surveyed> {
    let (mut keys, links) = locks::read(|| {
        let links = Links::read();
        (Key::all(&session.extension, &links), links)
    });
    keys.sort_by_cached_key(|key| key.column.label());
    let mut sizes = HashMap::new();
    let mut size_of = |table: Oid| {
        let read = || spi::one("SELECT pg_total_relation_size($1)", &[table.into()]);
        sizes.entry(table).or_insert_with(read).unwrap_or(0)
    };
    let row = |Key { column, sequences }| {
        let mut narrow = links.holders(&[column]);
        narrow.retain(|holder| holder.sql_type().base().oid != types::BIGINT.oid);
        narrow.sort_by_cached_key(|holder| holder.label());
        let limits = narrow.iter().filter_map(|holder| holder.sql_type().base().max_integer());
        let ceiling = limits.min().unwrap_or(i64::MAX);
        let generator = match &sequences[..] {
            [] => "snowflake",
            all if all.iter().any(|sequence| sequence.is_identity) => "identity",
            _ => "sequence",
        };
        let used = sequences.iter().filter_map(|it| used(it, ceiling)).reduce(f64::max);
        let tables = distinct(narrow.iter().map(|holder| holder.table)).into_iter();
        Surveyed { column, generator, used, narrow, rewrite_bytes: tables.map(&mut size_of).sum() }
    };
    keys.into_iter().map(row).collect()
}

pub fn references(session: &Session) -> Vec<Reference> {
    let read = || References::read(&session.extension, &Links::read(), &[]).all;
    let mut rows = locks::read(read);
    rows.sort_by_cached_key(|row| row.column.label());
    rows
}

/// `ceiling` is the highest value that all holders take.
fn used(sequence: &Sequence, ceiling: i64) -> Option<f64> {
    let last = sequence.last_value()?;
    if last == sequence.start.saturating_sub(sequence.increment) && last.unsigned_abs() <= 1 {
        return Some(0.0);
    }
    let (min, max) = (sequence.min.max(-ceiling - 1), sequence.max.min(ceiling));
    let (origin, end) = if sequence.increment > 0 { (min.min(0), max) } else { (max.max(0), min) };
    let limit = if sequence.is_before_start(last) { sequence.start } else { end };
    let distance = |value: i64| (i128::from(value) - i128::from(origin)) as f64;
    Some((distance(last) / distance(limit)).max(0.0))
}
