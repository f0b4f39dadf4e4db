//! Guesses whether a function's text hands a key to something that is too narrow for it.

use std::collections::HashMap;

use super::flow::Flow;
use super::scope::{COMPARISONS, Meaning, PASSERS, REDUCERS, Scope};
use crate::pg::Oid;
use crate::pg::catalog::types::{self, Type};
use crate::pg::spi::{self, record};
use crate::schema::catalog::links::Column;
use crate::schema::catalog::routines::Routine;
use crate::schema::check::statements::{
    self, Statement, Tokens, after, bracketed, calls, clause, find, path, split,
};
use crate::schema::finding::{Certainty, Finding, Severity};
use crate::schema::lexer::Token;

/// How deep calls are followed.
const MAX_CALLS: usize = 2;

record! {
    struct Overload {
        id: Oid,
        /// Of the argument in question, from 0.
        place: u32,
        is_narrow: bool,
        takes_bigint: bool,
    }
}

/// An argument is given by its place or by its name.
const OVERLOADS: &str = "
    SELECT p.oid AS id, place, t.oid = ANY ('{int2, int4, int2[], int4[]}'::regtype[]) AS is_narrow,
        t.oid = ANY ('{int8, int8[], numeric, float8}'::regtype[]) OR typtype IN ('p', 'c') AS takes_bigint
    FROM pg_proc p, coalesce(array_position(proargnames, nullif($4, '')) - 1, $3::int) place, pg_type t
    WHERE proname = $1::name AND $2 BETWEEN pronargs - pronargdefaults AND pronargs AND t.oid = proargtypes[place]";

/// A holder, and the narrow thing that it meets.
type Clash = (Column, String);

struct Body<'a, 'b> {
    scope: Scope<'a, 'b>,
    /// The variables that take any row.
    records: Vec<String>,
    depth: usize,
    first: Option<Clash>,
}

pub fn narrowing(flow: &mut Flow, routine: &Routine, statements: &[Statement]) -> Option<Finding> {
    let (holder, narrow) = read(flow, routine, statements, None, 0)?;
    let (problem, hint) = (
        format!("mixes {} with {narrow}", holder.label()),
        "Make each that can hold the key a bigint.",
    );
    Some(Severity::Breaks(Certainty::Likely).that(&routine.object(), &problem, hint))
}

/// The narrow thing that a holder's value meets, if a stored expression passes it as an argument.
pub fn given(flow: &mut Flow, routine: &Routine, place: usize, holder: Column) -> Option<String> {
    let text = statements::of(routine);
    let clash = read(flow, routine, &text, Some((place, Meaning::Key(holder))), 1);
    // One that it has with any argument is its own finding, and not its caller's.
    let (_, narrow) =
        clash.filter(|it| read(flow, routine, &text, None, 1).as_ref() != Some(it))?;
    Some(format!("{narrow}, in {}", routine.signature))
}

/// `given` is what a caller passes as one of the arguments.
fn read(
    flow: &mut Flow,
    routine: &Routine,
    statements: &[Statement],
    given: Option<(usize, Meaning)>,
    depth: usize,
) -> Option<Clash> {
    let mut scope = Scope { flow, routine, variables: HashMap::new(), sources: Vec::new() };
    for (place, sql_type) in routine.types.iter().enumerate() {
        let number = format!("${}", place + 1);
        let name =
            routine.names.get(place).filter(|name| !name.is_empty()).unwrap_or(&number).clone();
        let meaning = match &given {
            Some((own, meaning)) if *own == place => meaning.clone(),
            _ => scope.of_type(Type::of(*sql_type), &format!("its argument {name}")),
        };
        scope.variables.extend([(number, meaning.clone()), (name, meaning)]);
    }
    let row = scope.row_of(&routine.triggered_by);
    scope.variables.extend(["new", "old"].map(|name| (name.into(), row.clone())));

    let mut body = Body { scope, records: Vec::new(), depth, first: None };
    statements.iter().for_each(|statement| body.statement(statement));
    if let Some(last) = statements.last().filter(|_| routine.language == "sql") {
        let row = body.scope.query(&last.tokens);
        body.returned(row);
    }
    body.first
}

impl Body<'_, '_> {
    fn statement(&mut self, statement: &Statement) {
        let tokens = &statement.tokens[..];
        self.find_sources(statement);
        // What EXECUTE ... USING passes hides the function's own arguments.
        let passed = after(tokens, &["execute"]).and_then(|rest| after(rest, &["using"]));
        let passed = passed.map(|rest| split(clause(rest), &[","])).unwrap_or_default();
        let passed: Vec<_> = (1..)
            .zip(passed)
            .map(|(number, value)| (format!("${number}"), self.scope.value(value)))
            .collect();
        self.scope.variables.extend(passed);

        match tokens {
            _ if statement.is_declaration => self.declare(tokens),
            [first, rest @ ..] if first.is("return") => {
                let rest = after(rest, &["next"]).unwrap_or(rest);
                let value = if find(rest, &["query"]).is_some() {
                    self.scope.query(rest)
                } else {
                    self.scope.value(rest)
                };
                self.returned(value);
            }
            [first, rest @ ..] if first.is_any(&["for", "foreach"]) => self.for_loop(rest),
            _ => {
                let (targets, value) = match statement.assignment() {
                    Some((names, value)) => (vec![names], self.scope.value(value)),
                    None => (statement.into(), self.scope.query(tokens)),
                };
                self.assign(&targets, value);
            }
        }
        self.writes(statement);
        self.comparisons(tokens);
        self.operations(tokens);
        calls(tokens).for_each(|(name, arguments)| self.call(name, &arguments));
    }

    fn find_sources(&mut self, Statement { tokens, tables, .. }: &Statement) {
        self.scope.sources = tables
            .iter()
            .map(|(name, table)| (name.clone(), self.scope.row_of(&[*table])))
            .collect();
        for (place, token) in tokens.iter().enumerate() {
            let rest = &tokens[place + 1..];
            let query = rest
                .split_first()
                .filter(|(next, _)| next.is("as"))
                .and_then(|(_, rest)| bracketed(rest));
            if let Some((query, _)) = query {
                let row = self.scope.query(query);
                self.scope.sources.insert(0, (token.text.clone(), row));
            }
        }
    }

    fn meet(&mut self, value: &Meaning, other: &Meaning) {
        if let (Meaning::Key(holder), Meaning::Narrow(name), None) = (value, other, &self.first) {
            self.first = Some((*holder, name.clone()));
        }
    }

    /// A narrow variable cannot bring a new key either.
    fn meet_both_ways(&mut self, one: &Meaning, other: &Meaning) {
        for (key, variable) in [(one, other), (other, one)] {
            if self.scope.is_variable(variable) {
                self.meet(key, variable);
            }
        }
    }

    fn meet_in(&mut self, expression: Tokens, narrow: String) {
        let value = self.scope.key(expression).map_or(Meaning::Other, Meaning::Key);
        self.meet(&value, &Meaning::Narrow(narrow));
    }

    fn declare(&mut self, tokens: Tokens) {
        let Some(name) = tokens[0].name() else { return };
        let constant = after(tokens, &["constant"]);
        let rest = constant.unwrap_or(&tokens[1..]);
        let meaning = if let Some(old) = after(rest, &["alias"]).and_then(|rest| rest.get(1..)) {
            self.scope.meaning(&path(old).0)
        } else if find(rest, &["cursor"]).is_some() {
            self.scope.query(rest)
        } else {
            self.scope.of_type_name(rest, &format!("its variable {name}"))
        };
        self.scope.variables.insert(name.into(), meaning);
        self.records.extend(rest.first().filter(|token| token.is("record")).map(|_| name.into()));
        if let Some(value) =
            after(rest, &[":=", "=", "default"]).filter(|_| find(rest, &["cursor"]).is_none())
        {
            let value = self.scope.value(value);
            self.assign(&[vec![name]], value.clone());
            self.scope.variables.extend(constant.map(|_| (name.into(), value)));
        }
    }

    fn for_loop(&mut self, tokens: Tokens) {
        let (variables, rest) = statements::targets(tokens);
        let value = match rest.get(1..).unwrap_or_default() {
            bounds if find(bounds, &[".."]).is_some() => {
                let narrow = || "the integer bounds of a FOR loop".into();
                return split(bounds, &["..", "by"])
                    .into_iter()
                    .for_each(|bound| self.meet_in(bound, narrow()));
            }
            [first, array @ ..] if first.is("array") => self.scope.value(array),
            query => self.scope.query(query),
        };
        self.assign(&variables, value);
    }

    /// A variable that is not narrow takes on the meaning of what it is given.
    fn assign(&mut self, targets: &[Vec<&str>], value: Meaning) {
        let sources = std::mem::take(&mut self.scope.sources);
        let row = Some(value.clone()).filter(|it| matches!(it, Meaning::Row(_)));
        for (names, own) in targets.iter().zip(value.spread()) {
            let target = self.scope.meaning(names);
            self.meet(&own, &target);
            let taken = match (&names[..], target) {
                ([name], _) if self.records.iter().any(|record| record == name) => {
                    row.clone().map(|row| (name, row))
                }
                ([name], Meaning::Other | Meaning::Key(_)) => {
                    Some((name, own.holder().map_or(Meaning::Other, Meaning::Key)))
                }
                _ => None,
            };
            self.scope.variables.extend(taken.map(|(name, meaning)| ((*name).into(), meaning)));
        }
        self.scope.sources = sources;
    }

    fn returned(&mut self, value: Meaning) {
        let results = self.scope.routine.results().into_iter();
        let results: Vec<_> = results
            .flat_map(|it| self.scope.of_type(Type::of(it), "its result").spread())
            .collect();
        value.spread().iter().zip(&results).for_each(|(value, result)| self.meet(value, result));
    }

    fn writes(&mut self, statement: &Statement) {
        let insert = statement.insert();
        let first = statement.tables.iter().map(|(_, table)| *table).take(1).collect();
        let table =
            self.scope.row_of(&insert.as_ref().map_or(first, |insert| insert.tables.clone()));
        let named = |names: &[&str]| {
            names.iter().map(|name| table.column(name).unwrap_or_default()).collect::<Vec<_>>()
        };
        if let Some(insert) = insert {
            let targets = insert.columns.as_deref().map_or_else(|| table.clone().spread(), named);
            let source =
                &insert.rest[..find(insert.rest, &["returning"]).unwrap_or(insert.rest.len())];
            let rows = after(source, &["values"]).map_or(vec![source], |rows| split(rows, &[","]));
            rows.into_iter().for_each(|row| self.write(&targets, row));
        }
        for setting in after(&statement.tokens, &["set"])
            .map(|rest| split(clause(rest), &[","]))
            .unwrap_or_default()
        {
            if let [columns, values] = split(setting, &["="])[..] {
                self.write(
                    &named(&columns.iter().filter_map(Token::name).collect::<Vec<_>>()),
                    values,
                );
            }
        }
    }

    /// `source` is a query, a list in brackets or one value.
    fn write(&mut self, targets: &[Meaning], source: Tokens) {
        let is_list =
            targets.len() > 1 || bracketed(source).is_some_and(|(_, rest)| rest.is_empty());
        let source = bracketed(source).filter(|_| is_list).map_or(source, |(inside, _)| inside);
        let values = match find(source, &["select"]) {
            Some(_) => self.scope.query(source).spread(),
            None => split(source, &[","])
                .into_iter()
                .flat_map(|it| self.scope.item(it, None))
                .map(|(_, it)| it)
                .collect(),
        };
        for (target, value) in targets.iter().zip(&values) {
            self.meet(value, target);
            self.meet_both_ways(value, target);
        }
    }

    /// A narrow variable that is compared with a key is meant to hold one.
    fn comparisons(&mut self, tokens: Tokens) {
        let is_operator = |token: &Token| {
            token.is_any(&REDUCERS[..4]) || token.is_any(&["+", "-", "*", "(", "::", ">", "||"])
        };
        for place in (1..tokens.len()).filter(|&place| tokens[place].is_any(&COMPARISONS)) {
            let left = operand_before(tokens, place);
            let skipped =
                tokens[place + 1..].iter().take_while(|token| token.is_any(&["any", "("])).count();
            let (right, rest) = path(&tokens[place + 1 + skipped..]);
            let before = tokens[..place - left.len()].last().filter(|it| !it.is("("));
            if !before.into_iter().chain(rest.first()).any(is_operator) && path(left).1.is_empty() {
                self.meet_both_ways(
                    &self.scope.meaning(&path(left).0),
                    &self.scope.meaning(&right),
                );
            }
        }
    }

    /// Casts, and products that overflow.
    fn operations(&mut self, tokens: Tokens) {
        let sample = self.scope.flow.sample();
        let overflows = |factor: &Token| {
            factor.text.parse().is_ok_and(|factor| sample.checked_mul(factor).is_none())
        };
        for (place, token) in tokens.iter().enumerate() {
            let (left, right) = (|| operand_before(tokens, place), &tokens[place + 1..]);
            match right {
                _ if token.is("::") => self.cast(left(), right),
                [factor, rest @ ..]
                    if token.is("*")
                        && overflows(factor)
                        && !rest.first().is_some_and(|it| it.is_any(&[".", "::"])) =>
                {
                    let operand = Some(left()).filter(|_| {
                        !tokens[..place - left().len()]
                            .last()
                            .is_some_and(|it| it.is_any(&REDUCERS[..4]))
                    });
                    self.meet_in(
                        operand.unwrap_or_default(),
                        format!("a factor of {}, which overflows", factor.text),
                    );
                }
                _ => {}
            }
        }
    }

    fn cast(&mut self, operand: Tokens, to: Tokens) {
        if let Some(holder) = self.scope.key(operand) {
            let target = self.scope.of_type_name(to, "the result of a cast");
            self.meet(&Meaning::Key(holder), &target);
        }
    }

    fn call(&mut self, name: &str, arguments: &[Tokens]) {
        match (name, arguments) {
            ("cast", [inside]) if let [operand, to] = split(inside, &["as"])[..] => {
                return self.cast(operand, to);
            }
            ("lpad", [text, [length], ..])
                if length.text.parse().is_ok_and(|it: usize| it < self.scope.flow.digits()) =>
            {
                return self.meet_in(
                    text,
                    format!("an lpad to {} characters, which cuts it", length.text),
                );
            }
            _ => {}
        }
        for (place, argument) in (0_i64..).zip(arguments) {
            let (parameter, value) = match argument {
                [parameter, arrow, value @ ..] if arrow.is_any(&["=>", ":="]) => {
                    (parameter.text.as_str(), value)
                }
                _ => ("", *argument),
            };
            let value = self.scope.value(value);
            if self.first.is_some()
                || !value.clone().spread().iter().any(|it| it.holder().is_some())
            {
                continue;
            }
            let query =
                [name.into(), (arguments.len() as i64).into(), place.into(), parameter.into()];
            let overloads: Vec<Overload> = spi::select(OVERLOADS, &query);
            match overloads.iter().find(|overload| overload.takes_bigint) {
                Some(overload) => self.follow(overload, value),
                None if overloads.iter().any(|overload| overload.is_narrow) => {
                    self.meet(&value, &Meaning::Narrow(format!("an integer argument of {name}")));
                }
                None => {}
            }
        }
    }

    fn follow(&mut self, overload: &Overload, value: Meaning) {
        let is_followed = self.depth < MAX_CALLS && !types::is_built_in(overload.id);
        let Some(callee) = is_followed.then(|| Routine::read(&[overload.id]).pop()).flatten()
        else {
            return;
        };
        let (flow, place) = (&mut *self.scope.flow, overload.place as usize);
        let clash = match (&callee.tree, value.holder()) {
            (Some(_), Some(holder)) => flow
                .failure_in(callee.id, place, holder)
                .map(|reason| (holder, format!("something too narrow ({reason})"))),
            _ => {
                read(flow, &callee, &statements::of(&callee), Some((place, value)), self.depth + 1)
            }
        };
        self.first =
            clash.map(|(holder, narrow)| (holder, format!("{narrow}, in {}", callee.signature)));
    }
}

/// The dotted name, call or bracket that ends just before `end`.
fn operand_before(tokens: Tokens<'_>, end: usize) -> Tokens<'_> {
    let (mut start, mut depth) = (end, 0);
    while let Some(token) = start.checked_sub(1).map(|place| &tokens[place]) {
        let continues = match tokens[start..end].first() {
            None => true,
            Some(next) if next.is("(") => {
                token.is_any(&PASSERS)
                    || token.name().is_some() && token.span.end == next.span.start
            }
            Some(next) => next.is(".") || token.is("."),
        };
        if depth == 0 && !continues {
            break;
        }
        depth += i32::from(token.is(")")) - i32::from(token.is("("));
        start -= 1;
    }
    &tokens[start..end]
}
