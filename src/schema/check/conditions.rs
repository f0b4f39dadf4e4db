//! What is evaluated for each new row of a table, as SQL under the present `search_path`.

use crate::pg::nodes::tree::Kind;
use crate::pg::{Oid, Tree, qualified_name as name, types};
use crate::schema::catalog::PartKind::{Check, Generated, Index, Statistics};
use crate::schema::catalog::{Column, Part, distinct};

/// It is false, or fails, for a row that an INSERT would refuse.
pub struct Condition {
    pub table: Oid,
    pub title: String,
    pub sql: String,
    /// The columns that it reads.
    pub columns: Vec<i16>,
    /// Whether it calls a user's function that may read tables.
    pub may_look_up: bool,
    /// Whether, once it is false with some columns NULL, no value of those can make it true.
    pub is_strict: bool,
}

impl Condition {
    pub fn is_in(part: &Part) -> bool {
        matches!(part.kind, Check | Index | Statistics | Generated) && !part.is_copy
    }

    pub fn of_part(part: &Part) -> Option<Self> {
        let trees = Self::is_in(part).then(|| part.trees()).filter(|trees| !trees.is_empty())?;
        let body = part.print_body().unwrap_or("0".into());

        let test = match part.kind {
            Check => body,
            Generated => {
                let stored = part.column(*part.columns.first()?).sql_type();
                let (cast, text) = (format!("({body})::{}", stored.sql()), "pg_catalog.text");
                // A cast cuts a string that an INSERT would refuse.
                let is_whole = format!("{cast}::{text} OPERATOR(pg_catalog.=) ({body})::{text}");
                if stored.is_string() { is_whole } else { evaluated(&cast) }
            }
            _ => evaluated(&body),
        };
        let filter = part.print_condition().unwrap_or("true".into());
        let any = |is_it: &dyn Fn(&Tree) -> bool| trees.iter().any(|tree| tree.any(is_it));
        let may_read = |function| !types::is_built_in(function) && !types::is_immutable(function);
        let sees_nulls =
            |it: &Tree| matches!(it.kind, Kind::SeesNulls | Kind::Case | Kind::Call(_));
        Some(Self {
            table: part.host,
            title: part.title(),
            sql: format!("CASE WHEN ({filter}) IS NOT FALSE THEN {test} END"),
            columns: distinct(trees.iter().flat_map(Tree::columns)),
            may_look_up: any(&|node| node.function().is_some_and(may_read)),
            is_strict: part.kind == Check && !any(&sees_nulls),
        })
    }

    /// Has it compute a generated column that it reads.
    pub fn computing(self, generated: &Part) -> Self {
        let column = generated.column(generated.columns[0]);
        let Some(body) = generated.print_body().filter(|_| self.columns.contains(&column.number))
        else {
            return self;
        };
        let value = format!("({body})::{} AS {}", column.sql_type().sql(), column.quoted());
        let others = self.columns.iter().copied().filter(|number| *number != column.number);
        Self {
            sql: format!("(SELECT {} FROM (SELECT {value}) generated)", self.sql),
            columns: distinct(others.chain(generated.trees().iter().flat_map(Tree::columns))),
            is_strict: false,
            ..self
        }
    }

    pub fn of_domain(column: Column) -> Option<Self> {
        let domain = Some(column.sql_type()).filter(|own| own.base().oid != own.oid)?;
        Some(Self {
            table: column.table,
            title: format!("domain {}", domain.qualified()),
            sql: evaluated(&format!("{}::{}", column.quoted(), domain.qualified())),
            columns: vec![column.number],
            may_look_up: false,
            is_strict: true,
        })
    }

    pub fn object(&self) -> String {
        format!("{} on {}", self.title, name(self.table))
    }
}

/// A condition that is true, unless evaluating the value fails.
fn evaluated(value: &str) -> String {
    format!("pg_catalog.num_nulls({value}) IS NOT NULL")
}
