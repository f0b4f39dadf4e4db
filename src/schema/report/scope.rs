//! What the names and expressions in a function's text stand for.

use std::collections::HashMap;

use super::flow::Flow;
use super::statements::{Tokens, bracketed, find, path, select_list, split};
use crate::pg::tree::Type;
use crate::pg::{Oid, catalog, types, wait};
use crate::schema::model::links::Column;
use crate::schema::model::routines::Routine;

pub const COMPARISONS: [&str; 8] = ["=", "<", ">", "<=", ">=", "<>", "!=", "in"];
/// After these, a value is no longer a key.
pub const REDUCERS: [&str; 8] = ["%", "/", "&", ">>", "||", "is", "and", "or"];
/// These give one of their arguments, or something as big.
pub const PASSERS: [&str; 11] = [
    "max",
    "min",
    "sum",
    "abs",
    "coalesce",
    "nullif",
    "greatest",
    "least",
    "array",
    "array_agg",
    "unnest",
];

/// What a name in the text stands for.
#[derive(Clone)]
pub enum Meaning {
    /// It holds the values of that holder.
    Key(Column),
    /// What it is called in the report.
    Narrow(String),
    /// A row of one of these tables.
    Row(Vec<Oid>),
    /// The holder of each of its columns.
    Cursor(Vec<Option<Column>>),
    Other,
}

pub struct Scope<'a, 'b> {
    pub flow: &'a mut Flow<'b>,
    pub routine: &'a Routine,
    pub variables: HashMap<String, Meaning>,
    /// Those of the present statement.
    pub tables: Vec<(String, Oid)>,
}

impl Scope<'_, '_> {
    /// The holder of each column that a query or a cursor gives.
    pub fn outputs(&mut self, tokens: Tokens) -> Vec<Option<Column>> {
        let items = select_list(tokens);
        let cursor = tokens.iter().filter_map(|token| self.variables.get(token.name()?)).find_map(
            |meaning| {
                if let Meaning::Cursor(outputs) = meaning { Some(outputs.clone()) } else { None }
            },
        );
        if let Some(outputs) = cursor.filter(|_| items.is_empty()) {
            return outputs;
        }
        let meanings = items.into_iter().flat_map(|item| self.item(item));
        meanings
            .map(|meaning| if let Meaning::Key(holder) = meaning { Some(holder) } else { None })
            .collect()
    }

    /// One item of a list, which a star makes several.
    pub fn item(&mut self, tokens: Tokens) -> Vec<Meaning> {
        let table = match tokens {
            [star] if star.is("*") => self.tables.last().map(|(_, table)| *table),
            [row, _, star] if star.is("*") => self.rows(&row.text).first().copied(),
            _ if path(tokens).1.is_empty() => return vec![self.meaning(&path(tokens).0)],
            _ => return vec![self.key(tokens).map_or(Meaning::Other, Meaning::Key)],
        };
        table.into_iter().flat_map(columns).map(|column| self.column(column)).collect()
    }

    /// The holder whose values an expression gives, or values as big.
    pub fn key(&mut self, tokens: Tokens) -> Option<Column> {
        wait::check_depth();
        if tokens.first()?.is("select") {
            return *self.outputs(tokens).first()?;
        }
        if tokens[0].is("case") {
            return split(&tokens[1..], &["then", "else"])
                .into_iter()
                .skip(1)
                .find_map(|arm| self.key(split(arm, &["when", "end"])[0]));
        }
        if find(tokens, &REDUCERS).or(find(tokens, &COMPARISONS)).is_some() {
            return None;
        }
        if let Some(place) = find(tokens, &["+", "-", "*", "::"]) {
            let (left, right) = (self.key(&tokens[..place]), &tokens[place + 1..]);
            return match tokens[place].text.as_str() {
                "::" => left,
                "-" => left.filter(|_| self.key(right).is_none()),
                _ => left.or_else(|| self.key(right)),
            };
        }
        match path(tokens) {
            (names, []) => {
                if let Meaning::Key(holder) = self.meaning(&names) {
                    Some(holder)
                } else {
                    None
                }
            }
            (names, rest) if names.last().is_none_or(|name| PASSERS.contains(name)) => {
                let inside = bracketed(rest)?.0;
                self.key(inside).or_else(|| {
                    split(inside, &[","]).into_iter().find_map(|argument| self.key(argument))
                })
            }
            _ => None,
        }
    }

    pub fn meaning(&mut self, names: &[&str]) -> Meaning {
        match names {
            [name] => {
                let tables: Vec<_> = self.tables.iter().map(|(_, table)| *table).collect();
                match (self.variables.get(*name).cloned(), self.column_of(&tables, name)) {
                    // In SQL a column hides an argument.
                    (Some(_), Meaning::Key(holder)) if self.routine.language == "sql" => {
                        Meaning::Key(holder)
                    }
                    (variable, column) => variable.unwrap_or(column),
                }
            }
            [owner, name] if *owner == self.routine.name => {
                self.variables.get(*name).cloned().unwrap_or(Meaning::Other)
            }
            [.., row, name] => self.column_of(&self.rows(row), name),
            [] => Meaning::Other,
        }
    }

    fn rows(&self, name: &str) -> Vec<Oid> {
        let named = self.tables.iter().filter(|(alias, _)| alias == name).map(|(_, table)| *table);
        let variables = [name, &format!("{name}.*")].map(|name| self.variables.get(name));
        let held = variables.into_iter().flat_map(|meaning| {
            if let Some(Meaning::Row(tables)) = meaning { &tables[..] } else { &[] }
        });
        named.chain(held.copied()).collect()
    }

    /// Of several tables that have such a column, one with the key counts.
    pub fn column_of(&mut self, tables: &[Oid], name: &str) -> Meaning {
        let columns = tables.iter().filter_map(|&table| {
            Some(Column { table, number: catalog::column_number(table, name)? })
        });
        let meanings: Vec<_> = columns.map(|column| self.column(column)).collect();
        meanings
            .iter()
            .find(|it| matches!(it, Meaning::Key(_)))
            .or(meanings.first())
            .cloned()
            .unwrap_or(Meaning::Other)
    }

    pub fn column(&mut self, column: Column) -> Meaning {
        let narrow =
            || of_type(column.sql_type(), format!("the integer column {}", column.label()));
        self.flow.origin(column).map_or_else(narrow, Meaning::Key)
    }

    pub fn is_variable(&self, meaning: &Meaning) -> bool {
        let is_it = |known: &Meaning| matches!((known, meaning), (Meaning::Narrow(a), Meaning::Narrow(b)) if a == b);
        self.variables.values().any(is_it)
    }
}

pub fn of_type(sql_type: Type, name: String) -> Meaning {
    match sql_type.relation() {
        Some(table) => Meaning::Row(vec![table]),
        None if types::is_small_integer(sql_type.scalar().oid) => Meaning::Narrow(name),
        None => Meaning::Other,
    }
}

pub fn columns(table: Oid) -> impl Iterator<Item = Column> {
    let all = (1..)
        .map(move |number| Column { table, number })
        .take_while(|column| !column.name().is_empty());
    all.filter(|column| column.sql_type().oid != Oid::INVALID)
}
