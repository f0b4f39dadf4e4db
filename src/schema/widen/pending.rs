//! The slow work that a swap leaves: materialized views to refresh, tables to analyze, and foreign
//! keys to validate.
//!
//! A swap records each by a mark at the start of its comment. The mark commits with the swap, and
//! goes along when the object is made anew again.

use super::table::Constraint;
use crate::pg::Oid;
use crate::pg::catalog::{self, qualified_name as name};
use crate::pg::sys::text::literal;
use crate::pg::xact::role;
use crate::schema::catalog::graph::Graph;
use crate::schema::catalog::links::{Links, distinct};
use crate::schema::catalog::relations::{Attribute, Details};
use crate::schema::ddl::views;
use crate::schema::exec::owner;

const MARK: &str = "snowflake_widen_pending";

/// It is for a transaction of its own.
pub struct Job {
    /// Whom it runs as.
    pub role: Oid,
    pub statements: Vec<String>,
}

/// `target` is as COMMENT ON takes it.
pub fn mark(target: &str, comment: &Option<String>) -> String {
    let own = unmarked(comment).unwrap_or(comment.as_deref());
    let marked = own.map_or(MARK.into(), |own| format!("{MARK} {own}"));
    format!("COMMENT ON {target} IS {}", literal(&marked))
}

/// `None` if it has no mark, and otherwise the user's own comment.
fn unmarked(comment: &Option<String>) -> Option<Option<&str>> {
    Some(comment.as_ref()?.strip_prefix(MARK)?.strip_prefix(' '))
}

fn unmark(target: &str, comment: &Option<String>) -> Option<String> {
    Some(format!("COMMENT ON {target} IS {}", unmarked(comment)?.map_or("NULL".into(), literal)))
}

/// Readers of the materialized views wait for these jobs, so the views go first.
pub fn on_tables(tables: &[Oid]) -> Vec<Job> {
    let all = [refreshes(tables), analyses(tables)].concat();
    all.into_iter().map(|statements| Job { role: role::current(), statements }).collect()
}

/// For each marked view over the tables, the statements that complete it.
fn refreshes(tables: &[Oid]) -> Vec<Vec<String>> {
    let all = Graph::read(tables, |_| true).views.into_iter().map(|(view, _)| view);
    let materialized: Vec<_> = all.filter(|view| catalog::kind_of(*view) == Some('m')).collect();
    let details = Details::read(&materialized);
    let job = |view: &Oid| {
        let done = unmark(
            &format!("MATERIALIZED VIEW {}", name(*view)),
            &details.get(view)?.relation.comment,
        )?;
        Some(views::refresh(*view).into_iter().chain([done]).collect())
    };
    materialized.iter().filter_map(job).collect()
}

/// Likewise for each of the tables that has a marked column.
fn analyses(tables: &[Oid]) -> Vec<Vec<String>> {
    let details = Details::read(tables);
    let job = |table: &Oid| {
        let done =
            |it: &Attribute| unmark(&format!("COLUMN {}.{}", name(*table), it.name), &it.comment);
        let done: Vec<_> = details.get(table)?.attributes.iter().filter_map(done).collect();
        (!done.is_empty()).then(|| [vec![format!("ANALYZE {}", name(*table))], done].concat())
    };
    tables.iter().filter_map(job).collect()
}

/// One for each marked foreign key from or to the tables.
pub fn validations(links: &Links, tables: &[Oid]) -> Vec<Job> {
    let keys =
        distinct(tables.iter().flat_map(|table| links.foreign_keys_of(*table)).map(|key| key.id));
    let job = |key: Constraint| {
        let done =
            unmark(&format!("CONSTRAINT {} ON {}", key.name, name(key.table)), &key.comment)?;
        let validate = format!("ALTER TABLE {} VALIDATE CONSTRAINT {}", name(key.table), key.name);
        // It plans a query, which evaluates the table's index expressions.
        let role = owner::of(key.table).unwrap_or_else(role::current);
        Some(Job { role, statements: vec![validate, done] })
    };
    Constraint::read(&keys).into_iter().filter_map(job).collect()
}
