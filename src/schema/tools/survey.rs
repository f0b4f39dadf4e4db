//! `snowflake_keys` and `snowflake_references`: how near each key, and each column that may refer to one, is to its end.

use std::collections::HashMap;

use crate::pg::catalog::types;
use crate::pg::{Oid, spi};
use crate::schema::catalog::keys::Key;
use crate::schema::catalog::links::{Column, Links, distinct};
use crate::schema::catalog::sequences::Sequence;
use crate::schema::check::hints::references::{Reference, References};
use crate::schema::exec::locks;
use crate::schema::exec::session::Session;

const SIZES: &str = "SELECT id, pg_total_relation_size(id) FROM unnest($1) id";

pub struct Surveyed {
    pub column: Column,
    pub generator: &'static str,
    pub used: Option<f64>,
    pub narrow_columns: Vec<String>,
    pub rewrite_bytes: i64,
}

pub fn keys(session: &Session) -> Vec<Surveyed> {
    let (keys, links) = locks::look(|| {
        spi::at_one_moment(|| {
            let links = Links::read();
            Some((Key::all(&session.extension, &links), links))
        })
    });
    let narrow = |key: &Key| {
        let holders = links.holders(&[key.column]).into_iter();
        holders
            .filter(|holder| holder.sql_type().base().oid != types::BIGINT.oid)
            .collect::<Vec<_>>()
    };
    let narrow: Vec<_> = keys.iter().map(narrow).collect();
    let tables = distinct(narrow.iter().flatten().map(|holder| holder.table));
    let sizes: HashMap<Oid, i64> =
        spi::select(SIZES, &[tables.as_slice().into()]).into_iter().collect();

    let row = |(key, narrow): (Key, Vec<Column>)| {
        let ceiling =
            narrow.iter().filter_map(|holder| holder.sql_type().base().max_integer()).min();
        let mut narrow_columns: Vec<_> = narrow.iter().map(|holder| holder.label()).collect();
        narrow_columns.sort();
        Surveyed {
            column: key.column,
            generator: match &key.sequences[..] {
                [] => "snowflake",
                all if all.iter().any(|sequence| sequence.is_identity) => "identity",
                _ => "sequence",
            },
            used: key
                .sequences
                .iter()
                .filter_map(|it| used(it, ceiling.unwrap_or(i64::MAX)))
                .reduce(f64::max),
            narrow_columns,
            rewrite_bytes: distinct(narrow.iter().map(|holder| holder.table))
                .iter()
                .map(|table| sizes[table])
                .sum(),
        }
    };
    let mut rows: Vec<_> = keys.into_iter().zip(narrow).map(row).collect();
    rows.sort_by_cached_key(|row| row.column.label());
    rows
}

pub fn references(session: &Session) -> Vec<Reference> {
    let read = || References::read(&session.extension, &Links::read(), &[]).all;
    let mut rows = locks::look(|| Some(spi::at_one_moment(read)));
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
