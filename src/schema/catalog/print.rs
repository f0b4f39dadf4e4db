//! Definitions as PostgreSQL prints them, under the present `search_path`.
//!
//! That path may be the caller's, so these queries have no name that it could take over.

use crate::pg::{Oid, StoredTree, guc, spi};

/// The `search_path` that a tool was called under.
pub struct CallersPath(pub String);

impl CallersPath {
    /// Text that is to be parsed under the caller's path must be printed under it too. Otherwise a
    /// function in that path could stand in for a built-in one.
    pub fn during<T>(&self, work: impl FnOnce() -> T) -> T {
        guc::with(&[(c"search_path", &self.0)], work)
    }

    /// The same for another connection, whose temporary objects must come last.
    pub fn for_others(&self) -> String {
        format!("{}, pg_temp", if self.0.trim().is_empty() { "pg_catalog" } else { &self.0 })
    }
}

fn print(query: &'static str, object: Oid) -> String {
    let text: String = spi::one(query, &[object.into()]).unwrap_or_default();
    text.strip_suffix(';').unwrap_or(&text).into()
}

pub fn view(view: Oid) -> String {
    print("SELECT pg_catalog.pg_get_viewdef($1)", view)
}

pub fn rule(rule: Oid) -> String {
    print("SELECT pg_catalog.pg_get_ruledef($1)", rule)
}

pub fn trigger(trigger: Oid) -> String {
    print("SELECT pg_catalog.pg_get_triggerdef($1)", trigger)
}

pub fn index(index: Oid) -> String {
    print("SELECT pg_catalog.pg_get_indexdef($1)", index)
}

pub fn constraint(constraint: Oid) -> String {
    print("SELECT pg_catalog.pg_get_constraintdef($1)", constraint)
}

/// A list of expressions gets commas.
pub fn expression(tree: &StoredTree, table: Oid) -> String {
    let query = "SELECT pg_catalog.pg_get_expr($1, $2)";
    spi::one(query, &[tree.into(), table.into()]).unwrap_or_default()
}
