//! A function's text as statements, and the clauses that the heuristics look for in one.
//!
//! PostgreSQL does not track what such a body uses, and it need not even parse. So this goes by
//! keywords and brackets, and misreads what is unusual.

use crate::pg::sys::wait;
use crate::pg::{Oid, spi};
use crate::schema::catalog::routines::Routine;
use crate::schema::lexer::{self, Class, Token, outermost};

pub type Tokens<'a> = &'a [Token];

pub struct Statement {
    pub tokens: Vec<Token>,
    /// Whether it stands between DECLARE and BEGIN.
    pub is_declaration: bool,
    pub is_last: bool,
    /// The tables and views that it names, each under its name and under its alias.
    pub tables: Vec<(String, Oid)>,
}

const TABLES: &str = "
    SELECT c.oid FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE relname = $1::name AND $2 IN ('', nspname) AND relkind IN ('r', 'p', 'v', 'm', 'f')";

const CLAUSES: [&str; 12] = [
    "from",
    "into",
    "where",
    "group",
    "order",
    "limit",
    "union",
    "except",
    "intersect",
    "for",
    "using",
    "returning",
];

pub fn of(routine: &Routine) -> Vec<Statement> {
    let (mut statements, mut current) = (Vec::new(), Vec::<Token>::new());
    let (mut is_declaration, mut open_cases) = (false, 0);
    let is_sql = ["sql", "plpgsql"].contains(&routine.language.as_str());
    for token in lexer::tokens(&routine.source).into_iter().chain(lexer::tokens(";")) {
        wait::check_for_interrupts();
        // The THEN of a CASE expression or a MERGE ends no statement.
        open_cases += i32::from(token.is("case") && !current.is_empty())
            - i32::from(token.is("end") && open_cases > 0);
        let is_open = open_cases > 0 || current.first().is_some_and(|first| first.is("merge"));
        if token.is(";") || !is_open && token.is_any(&["declare", "begin", "then", "else", "loop"])
        {
            let tokens = std::mem::take(&mut current);
            statements.extend((!tokens.is_empty()).then(|| Statement {
                tables: tables(routine, &tokens),
                tokens,
                is_declaration,
                is_last: false,
            }));
            is_declaration = token.is("declare") || is_declaration && !token.is("begin");
            open_cases = 0;
        } else if token.class == Class::String
            && (!is_sql || current.iter().take(4).any(|it| it.is("execute")))
        {
            current.extend(lexer::tokens(&token.text));
        } else {
            current.push(token);
        }
    }
    statements.last_mut().into_iter().for_each(|last| last.is_last = true);
    statements
}

fn tables(routine: &Routine, tokens: Tokens) -> Vec<(String, Oid)> {
    let (mut found, mut is_in_from) = (Vec::new(), false);
    for (place, token) in tokens.iter().enumerate() {
        is_in_from =
            token.is("from") || is_in_from && !token.is_any(&CLAUSES) && !token.is("select");
        if token.is_any(&["from", "join", "update", "into", "only", "table", "using", "copy"])
            || is_in_from && token.is(",")
        {
            let (path, rest) = path(&tokens[place + 1..]);
            let alias = rest.iter().find(|token| !token.is("as")).and_then(Token::name);
            let is_transition = routine.transition_tables.iter().any(|name| path == [name]);
            for table in
                if is_transition { routine.triggered_by.clone() } else { tables_named(&path) }
            {
                found.extend(
                    path.last().copied().into_iter().chain(alias).map(|name| (name.into(), table)),
                );
            }
        }
    }
    found
}

/// In any schema, unless the path names one.
pub fn tables_named(path: &[&str]) -> Vec<Oid> {
    match path {
        [] => Vec::new(),
        [name] => spi::select(TABLES, &[(*name).into(), "".into()]),
        [.., schema, name] => spi::select(TABLES, &[(*name).into(), (*schema).into()]),
    }
}

/// The dotted names that `tokens` begin with, and what follows them.
pub fn path(tokens: Tokens<'_>) -> (Vec<&str>, Tokens<'_>) {
    let (mut names, mut end) = (Vec::new(), 0);
    while let Some(name) = tokens.get(2 * names.len()).and_then(Token::name) {
        names.push(name);
        end = 2 * names.len() - 1;
        if !tokens.get(end).is_some_and(|token| token.is(".")) {
            break;
        }
    }
    (names, &tokens[end..])
}

/// The first of `words` outside brackets.
pub fn find(tokens: Tokens, words: &[&str]) -> Option<usize> {
    outermost(tokens).find(|&place| tokens[place].is_any(words))
}

pub fn after<'a>(tokens: Tokens<'a>, words: &[&str]) -> Option<Tokens<'a>> {
    Some(&tokens[find(tokens, words)? + 1..])
}

/// Up to the next clause.
pub fn clause(tokens: Tokens<'_>) -> Tokens<'_> {
    &tokens[..find(tokens, &CLAUSES).unwrap_or(tokens.len())]
}

pub fn split<'a>(tokens: Tokens<'a>, separators: &[&str]) -> Vec<Tokens<'a>> {
    let ends =
        outermost(tokens).filter(|&place| tokens[place].is_any(separators)).chain([tokens.len()]);
    let mut start = 0;
    ends.map(|end| &tokens[std::mem::replace(&mut start, end + 1)..end]).collect()
}

/// What is inside the bracket that `tokens` begin with, and what follows it.
pub fn bracketed(tokens: Tokens<'_>) -> Option<(Tokens<'_>, Tokens<'_>)> {
    tokens.first().filter(|token| token.is_any(&["(", "["]))?;
    let end = outermost(tokens).nth(1)?;
    Some((&tokens[1..end], &tokens[end + 1..]))
}

/// Each call at any depth: the function's name, and its arguments.
pub fn calls(tokens: Tokens<'_>) -> impl Iterator<Item = (&str, Vec<Tokens<'_>>)> {
    let call = |(place, token): (usize, _)| {
        wait::check_for_interrupts();
        Some((Token::name(token)?, split(bracketed(&tokens[place + 1..])?.0, &[","])))
    };
    tokens.iter().enumerate().filter_map(call)
}

/// The variables after INTO, and what follows them.
pub fn targets(tokens: Tokens<'_>) -> (Vec<Vec<&str>>, Tokens<'_>) {
    let mut rest = &tokens[usize::from(tokens.first().is_some_and(|token| token.is("strict")))..];
    let mut found = Vec::new();
    loop {
        let (names, next) = path(rest);
        found.push(names);
        match next.split_first() {
            Some((comma, more)) if comma.is(",") => rest = more,
            _ => return (found, next),
        }
    }
}

/// An INSERT's table, its list of columns, and the rest.
pub struct Insert<'a> {
    pub tables: Vec<Oid>,
    pub columns: Option<Vec<&'a str>>,
    pub rest: Tokens<'a>,
}

impl Statement {
    pub fn insert(&self) -> Option<Insert<'_>> {
        let place = self.tokens.iter().position(|token| token.is("insert"))?;
        // In a MERGE, the table comes first and the rest later.
        let (names, rest) = path(after(
            &self.tokens[if self.tokens[0].is("merge") { 0 } else { place }..],
            &["into"],
        )?);
        let rest = if self.tokens[0].is("merge") { &self.tokens[place + 1..] } else { rest };
        let rest = rest.get(2..).filter(|_| rest[0].is("as")).unwrap_or(rest);
        let list = bracketed(rest)
            .filter(|(inside, _)| !inside.first().is_some_and(|token| token.is("select")));
        let columns = list.map(|(inside, _)| inside.iter().filter_map(Token::name).collect());
        Some(Insert {
            tables: tables_named(&names),
            columns,
            rest: list.map_or(rest, |(_, rest)| rest),
        })
    }

    /// The variables that it stores a query's columns in.
    pub fn into(&self) -> Vec<Vec<&str>> {
        let is_it = |&place: &usize| {
            self.tokens[place].is("into")
                && place > 0
                && !self.tokens[place - 1].is_any(&["insert", "merge"])
        };
        outermost(&self.tokens)
            .find(is_it)
            .map(|place| targets(&self.tokens[place + 1..]).0)
            .unwrap_or_default()
    }

    /// For `name := value`.
    pub fn assignment(&self) -> Option<(Vec<&str>, Tokens<'_>)> {
        let (names, rest) = path(&self.tokens);
        let (sign, value) = rest.split_first()?;
        sign.is_any(&[":=", "="]).then_some((names, value))
    }
}

/// The items of a select list, or of RETURNING.
pub fn select_list(tokens: Tokens<'_>) -> Vec<Tokens<'_>> {
    let Some(mut rest) = after(tokens, &["returning"]).or_else(|| after(tokens, &["select"]))
    else {
        return Vec::new();
    };
    match rest.split_first() {
        Some((first, more)) if first.is("into") => rest = targets(more).1,
        Some((first, more)) if first.is("distinct") => rest = more,
        _ => {}
    }
    split(clause(rest), &[","])
}
