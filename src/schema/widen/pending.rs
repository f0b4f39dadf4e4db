//! The slow work that a swap leaves: foreign keys to validate, and materialized views to refresh.
//!
//! A swap records each by a mark at the start of its comment. The mark commits with the swap, and
//! goes along when the object is made anew again.

use super::table::Constraint;
use crate::pg::Oid;
use crate::pg::catalog::{self, qualified_name as name};
use crate::pg::text::literal;
use crate::schema::ddl::views;
use crate::schema::model::graph::Graph;
use crate::schema::model::links::{Links, distinct};
use crate::schema::model::relations::Details;

const MARK: &str = "snowflake_widen_pending";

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

/// For each marked view over the tables, the statements that complete it.
pub fn refreshes(tables: &[Oid]) -> Vec<Vec<String>> {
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

/// Likewise for each marked foreign key from or to the tables.
pub fn validations(links: &Links, tables: &[Oid]) -> Vec<Vec<String>> {
    let keys =
        distinct(tables.iter().flat_map(|table| links.foreign_keys_of(*table)).map(|key| key.id));
    let job = |key: Constraint| {
        let done =
            unmark(&format!("CONSTRAINT {} ON {}", key.name, name(key.table)), &key.comment)?;
        Some(vec![
            format!("ALTER TABLE {} VALIDATE CONSTRAINT {}", name(key.table), key.name),
            done,
        ])
    };
    Constraint::read(&keys).into_iter().filter_map(job).collect()
}
