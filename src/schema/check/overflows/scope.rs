//! What the names and expressions in a function's text stand for.

use std::collections::HashMap;

use super::flow::Flow;
use crate::pg::catalog::types::Type;
use crate::pg::sys::wait;
use crate::pg::{Oid, catalog, spi};
use crate::schema::catalog::links::Column;
use crate::schema::catalog::routines::Routine;
use crate::schema::check::statements::{
    Tokens, after, bracketed, find, path, select_list, split, tables_named,
};
use crate::schema::lexer::{Class, Token};

pub const COMPARISONS: [&str; 8] = ["=", "<", ">", "<=", ">=", "<>", "!=", "in"];
/// After these, a value is no longer a key.
pub const REDUCERS: [&str; 7] = ["%", "/", "&", ">>", "is", "and", "or"];
/// These give one of their arguments, or something as big.
#[rustfmt::skip]
pub const PASSERS: [&str; 12] = [
    "max", "min", "sum", "abs", "coalesce", "nullif", "greatest", "least", "array", "array_agg", "unnest", "concat",
];

const TYPE_NAMED: &str =
    "SELECT oid FROM pg_type WHERE typname = $1::name AND typtype IN ('b', 'd')";

/// What a name in the text stands for.
#[derive(Clone, Default)]
pub enum Meaning {
    /// It holds the values of that holder.
    Key(Column),
    /// What it is called in the report.
    Narrow(String),
    /// A row, a cursor or a query, with the names of its columns.
    Row(Vec<(String, Meaning)>),
    #[default]
    Other,
}

impl Meaning {
    pub fn holder(&self) -> Option<Column> {
        if let Self::Key(holder) = self { Some(*holder) } else { None }
    }

    /// Its columns, or itself if it is no row.
    pub fn spread(self) -> Vec<Self> {
        if let Self::Row(columns) = self {
            columns.into_iter().map(|(_, it)| it).collect()
        } else {
            vec![self]
        }
    }

    /// Of several columns of that name, one with the key counts.
    pub fn column(&self, name: &str) -> Option<Self> {
        let Self::Row(columns) = self else { return None };
        let named = columns.iter().rev().filter(|(own, _)| own == name);
        named
            .max_by_key(|(_, meaning)| meaning.holder().is_some())
            .map(|(_, meaning)| meaning.clone())
    }
}

pub struct Scope<'a, 'b> {
    pub flow: &'a mut Flow<'b>,
    pub routine: &'a Routine,
    pub variables: HashMap<String, Meaning>,
    /// The tables and WITH queries of the present statement, by their names and aliases.
    pub sources: Vec<(String, Meaning)>,
}

impl Scope<'_, '_> {
    /// The row that a query or a cursor gives.
    pub fn query(&mut self, tokens: Tokens) -> Meaning {
        let items = select_list(tokens);
        if items.is_empty() {
            let mut named = tokens.iter().filter_map(|token| self.variables.get(token.name()?));
            return named.rfind(|it| matches!(it, Meaning::Row(_))).cloned().unwrap_or_default();
        }
        let source = after(tokens, &["from"]).or_else(|| after(tokens, &["update", "into"]));
        let source = source.and_then(|rest| path(rest).0.pop());
        Meaning::Row(items.into_iter().flat_map(|item| self.item(item, source)).collect())
    }

    /// One item of a list, which a star makes several. `source` is what a lone star stands for.
    pub fn item(&mut self, tokens: Tokens, source: Option<&str>) -> Vec<(String, Meaning)> {
        let row = match tokens {
            [star] if star.is("*") => source,
            [row @ .., dot, star] if dot.is(".") && star.is("*") => {
                row.iter().rev().find_map(Token::name)
            }
            _ => {
                let name = tokens.last().map(|token| token.text.clone()).unwrap_or_default();
                return vec![(name, self.value(split(tokens, &["as"])[0]))];
            }
        };
        if let Some(Meaning::Row(columns)) = row.map(|name| self.row(name)) {
            columns
        } else {
            Vec::new()
        }
    }

    pub fn value(&mut self, tokens: Tokens) -> Meaning {
        match path(tokens) {
            (names, []) => self.meaning(&names),
            _ => self.key(tokens).map_or(Meaning::Other, Meaning::Key),
        }
    }

    /// The holder whose values an expression gives, or values as big.
    pub fn key(&mut self, tokens: Tokens) -> Option<Column> {
        wait::check_depth();
        match tokens {
            [] => return None,
            [first, ..] if first.is("select") => {
                return self.query(tokens).spread().first()?.holder();
            }
            [first, arms @ ..] if first.is("case") => {
                let mut results = split(arms, &["then", "else"]).into_iter().skip(1);
                return results.find_map(|arm| self.key(split(arm, &["when", "end"])[0]));
            }
            // A member of the JSON that a row is turned into.
            [_, _, row, _, dash, _, member] if dash.is("-") && member.class == Class::String => {
                return self.row(&row.text).column(&member.text)?.holder();
            }
            _ if find(tokens, &REDUCERS).or(find(tokens, &COMPARISONS)).is_some() => return None,
            _ => {}
        }
        if let Some(place) = find(tokens, &["||", "+", "-", "*"]).or(find(tokens, &["::"])) {
            let (left, right) = (self.key(&tokens[..place]), &tokens[place + 1..]);
            return match tokens[place].text.as_str() {
                "::" => left,
                "-" => left.filter(|_| self.key(right).is_none()),
                _ => left.or_else(|| self.key(right)),
            };
        }
        match path(tokens) {
            (names, []) => self.meaning(&names).holder(),
            (names, rest) if names.last().is_none_or(|name| PASSERS.contains(name)) => {
                let inside = bracketed(rest)?.0;
                let is_query = inside.first()?.is("select");
                if is_query {
                    self.key(inside)
                } else {
                    split(inside, &[","]).into_iter().find_map(|it| self.key(it))
                }
            }
            _ => None,
        }
    }

    pub fn meaning(&self, names: &[&str]) -> Meaning {
        match names {
            [name] => {
                let columns = self.sources.iter().rev().filter_map(|(_, row)| row.column(name));
                let column = columns.max_by_key(|meaning| meaning.holder().is_some());
                let variable = self.variables.get(*name).cloned();
                // In SQL a column hides an argument.
                if self.routine.language == "sql" {
                    column.or(variable)
                } else {
                    variable.or(column)
                }
                .unwrap_or_default()
            }
            [owner, name] if *owner == self.routine.name => {
                self.variables.get(*name).cloned().unwrap_or_default()
            }
            [.., row, name] => self.row(row).column(name).unwrap_or_default(),
            [] => Meaning::Other,
        }
    }

    fn row(&self, name: &str) -> Meaning {
        let source = self.sources.iter().find(|(alias, _)| alias == name).map(|(_, row)| row);
        source.or(self.variables.get(name)).cloned().unwrap_or_default()
    }

    /// A row that may be of any of these tables. The columns are in the order of the first.
    pub fn row_of(&mut self, tables: &[Oid]) -> Meaning {
        let of_table = |&table| {
            (1..).map(move |number| Column { table, number }).take_while(|it| !it.name().is_empty())
        };
        let columns =
            tables.iter().flat_map(of_table).filter(|column| column.sql_type().oid != Oid::INVALID);
        let meaning = |column: Column| match self.flow.origin(column) {
            Some(holder) => Meaning::Key(holder),
            None => self.of_scalar(column.sql_type(), || format!("the column {}", column.label())),
        };
        Meaning::Row(columns.clone().map(Column::name).zip(columns.map(meaning)).collect())
    }

    /// `what` is the variable or result that has this type.
    pub fn of_type(&mut self, sql_type: Type, what: &str) -> Meaning {
        match sql_type.relation() {
            Some(table) => self.row_of(&[table]),
            None => self.of_scalar(sql_type, || what.into()),
        }
    }

    /// As [`Self::of_type`], for the type that `tokens` begin with.
    pub fn of_type_name(&mut self, tokens: Tokens, what: &str) -> Meaning {
        let (names, rest) = path(tokens);
        let Some((name, table)) = names.split_last() else { return Meaning::Other };
        let own = match (*name, rest) {
            (_, [percent, kind, ..]) if percent.is("%") && kind.is("type") => {
                let column = tables_named(table).first().and_then(|&table| {
                    Some(Column { table, number: catalog::column_number(table, name)? })
                });
                column.filter(|column| self.flow.origin(*column).is_none()).map(Column::sql_type)
            }
            ("integer" | "int", _) => type_named("int4"),
            ("smallint", _) => type_named("int2"),
            ("varchar" | "numeric", [_, size, ..])
                if size.text.parse().is_ok_and(|size: usize| size < self.flow.digits()) =>
            {
                return Meaning::Narrow(format!("{what}, which is {name}({})", size.text));
            }
            _ => type_named(name),
        };
        match own {
            Some(sql_type) => self.of_type(sql_type, what),
            None => Some(tables_named(&names))
                .filter(|it| !it.is_empty())
                .map_or(Meaning::Other, |it| self.row_of(&it)),
        }
    }

    fn of_scalar(&self, sql_type: Type, what: impl FnOnce() -> String) -> Meaning {
        let scalar = sql_type.scalar();
        let is_narrow = scalar.max_integer().is_some_and(|most| most < self.flow.sample())
            || scalar.max_length().is_some_and(|most| most < self.flow.digits());
        if is_narrow {
            Meaning::Narrow(format!("{}, which is {}", what(), sql_type.sql()))
        } else {
            Meaning::Other
        }
    }

    pub fn is_variable(&self, meaning: &Meaning) -> bool {
        let Meaning::Narrow(name) = meaning else { return false };
        self.variables.values().any(|known| matches!(known, Meaning::Narrow(own) if own == name))
    }
}

fn type_named(name: &str) -> Option<Type> {
    spi::select(TYPE_NAMED, &[name.into()]).pop().map(Type::of)
}
