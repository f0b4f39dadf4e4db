//! Guesses whether a function's text hands a key to something that is an `integer`.

use std::collections::HashMap;

use super::flow::Flow;
use super::scope::{COMPARISONS, Meaning, PASSERS, REDUCERS, Scope, columns, of_type};
use super::statements::{
    self, Statement, Tokens, after, bracketed, calls, clause, find, path, select_list, split,
    tables_named,
};
use crate::pg::sql;
use crate::pg::tree::Type;
use crate::schema::finding::{Certainty, Finding, Severity};
use crate::schema::lexer::Token;
use crate::schema::model::links::Column;
use crate::schema::model::routines::Routine;

const NARROW_TYPES: [&str; 5] = ["integer", "int", "int4", "smallint", "int2"];
/// Whether every function of that name and number of arguments takes a narrow one at that place.
const TAKES_NARROW: &str = "
    SELECT bool_and(proargtypes[$3::int] = ANY ('{int2, int4, int2[], int4[]}'::regtype[]))
    FROM pg_proc WHERE proname = $1::name AND $2 BETWEEN pronargs - pronargdefaults AND pronargs";

struct Body<'a, 'b> {
    scope: Scope<'a, 'b>,
    /// The first holder that meets something narrow, and what that is.
    found: Option<(Column, String)>,
}

pub fn narrowing(flow: &mut Flow, routine: &Routine, statements: &[Statement]) -> Option<Finding> {
    let mut variables = HashMap::new();
    for (place, sql_type) in routine.types.iter().enumerate() {
        let number = format!("${}", place + 1);
        let name =
            routine.names.get(place).filter(|name| !name.is_empty()).unwrap_or(&number).clone();
        let meaning = of_type(Type::of(*sql_type), format!("its integer argument {name}"));
        variables.extend([(number, meaning.clone()), (name, meaning)]);
    }
    variables.extend(
        ["new", "old", "excluded"]
            .map(|row| (row.into(), Meaning::Row(routine.triggered_by.clone()))),
    );

    let mut body =
        Body { scope: Scope { flow, routine, variables, tables: Vec::new() }, found: None };
    statements.iter().for_each(|statement| body.statement(statement));
    if let Some(last) = statements.last().filter(|_| routine.language == "sql") {
        let outputs = body.scope.outputs(&last.tokens);
        body.returned(outputs);
    }
    let (holder, narrow) = body.found?;
    let problem = format!("mixes {} with {narrow}", holder.label());
    Some(Severity::Breaks(Certainty::Likely).that(
        &routine.object(),
        &problem,
        "Make each that can hold the key a bigint.",
    ))
}

fn is_narrow_type(tokens: Tokens) -> bool {
    path(tokens).0.last().is_some_and(|name| NARROW_TYPES.contains(name))
}

impl Body<'_, '_> {
    fn statement(&mut self, statement: &Statement) {
        let tokens = &statement.tokens[..];
        self.scope.tables = statement.tables.clone();
        if statement.is_declaration {
            self.declare(tokens);
        } else if let Some((names, value)) = statement.assignment() {
            let value = self.scope.key(value);
            self.assign(&[names], vec![value]);
        } else if tokens[0].is("return") {
            let value =
                &tokens[1 + usize::from(tokens.get(1).is_some_and(|token| token.is("next")))..];
            let outputs = if find(value, &["query"]).is_some() {
                self.scope.outputs(value)
            } else {
                vec![self.scope.key(value)]
            };
            self.returned(outputs);
        } else if let Some(rest) = after(&tokens[..1], &["for", "foreach"]).map(|_| &tokens[1..]) {
            self.for_loop(rest);
        } else {
            let outputs = self.scope.outputs(tokens);
            self.assign(&statement.into(), outputs);
        }
        self.writes(statement);
        self.comparisons(tokens);
        self.casts(tokens);
        self.arguments(tokens);
    }

    fn meet(&mut self, holder: Option<Column>, other: &Meaning) {
        if let (Some(holder), Meaning::Narrow(name), None) = (holder, other, &self.found) {
            self.found = Some((holder, name.clone()));
        }
    }

    fn declare(&mut self, tokens: Tokens) {
        let Some(name) = tokens[0].name() else { return };
        let rest =
            &tokens[1 + usize::from(tokens.get(1).is_some_and(|token| token.is("constant")))..];
        let meaning = if let Some(old) = after(rest, &["alias"]).and_then(|rest| rest.get(1..)) {
            self.scope.meaning(&path(old).0)
        } else if find(rest, &["cursor"]).is_some() {
            Meaning::Cursor(self.scope.outputs(rest))
        } else if is_narrow_type(rest) {
            Meaning::Narrow(format!("its integer variable {name}"))
        } else {
            Some(tables_named(&path(rest).0))
                .filter(|tables| !tables.is_empty())
                .map_or(Meaning::Other, Meaning::Row)
        };
        self.scope.variables.insert(name.into(), meaning);
        if let Some(value) =
            after(rest, &[":=", "=", "default"]).filter(|_| find(rest, &["cursor"]).is_none())
        {
            let value = self.scope.key(value);
            self.assign(&[vec![name]], vec![value]);
        }
    }

    fn for_loop(&mut self, tokens: Tokens) {
        let (variables, rest) = statements::targets(tokens);
        let Some(rest) = rest.get(1..) else { return };
        if find(rest, &[".."]).is_some() {
            let bound =
                split(rest, &["..", "by"]).into_iter().find_map(|bound| self.scope.key(bound));
            return self.meet(bound, &Meaning::Narrow("the integer bounds of a FOR loop".into()));
        }
        let array = rest.split_first().filter(|(first, _)| first.is("array"));
        let outputs = if let Some((_, array)) = array {
            vec![self.scope.key(array)]
        } else {
            self.scope.outputs(rest)
        };
        self.assign(&variables, outputs);
    }

    /// A variable that is not narrow takes on the meaning of what it is given.
    fn assign(&mut self, targets: &[Vec<&str>], values: Vec<Option<Column>>) {
        let read: Vec<_> = self.scope.tables.iter().map(|(_, table)| *table).collect();
        let is_row = targets.len() == 1 && !read.is_empty();
        for (names, value) in targets.iter().zip(values.iter().copied().chain([None])) {
            let tables = std::mem::take(&mut self.scope.tables);
            let target = self.scope.meaning(names);
            self.scope.tables = tables;
            self.meet(value, &target);
            if let ([name], Meaning::Other | Meaning::Key(_)) = (&names[..], target) {
                self.scope
                    .variables
                    .insert((*name).into(), value.map_or(Meaning::Other, Meaning::Key));
                self.scope
                    .variables
                    .extend(is_row.then(|| (format!("{name}.*"), Meaning::Row(read.clone()))));
            }
        }
    }

    fn returned(&mut self, outputs: Vec<Option<Column>>) {
        let narrow = |sql_type| of_type(Type::of(sql_type), "its integer result".into());
        let mut results: Vec<_> = self.scope.routine.results().into_iter().map(narrow).collect();
        if let [Meaning::Row(tables)] = &results[..] {
            results = columns(tables[0]).map(|column| self.scope.column(column)).collect();
        }
        outputs.into_iter().zip(&results).for_each(|(output, result)| self.meet(output, result));
    }

    /// INSERT and UPDATE, in both directions: a narrow variable cannot bring a new key either.
    fn writes(&mut self, statement: &Statement) {
        let mut pairs: Vec<(Meaning, Meaning)> = Vec::new();
        let mut written =
            statement.tables.iter().map(|(_, table)| *table).take(1).collect::<Vec<_>>();
        if let Some(insert) = statement.insert() {
            let targets: Vec<_> = match &insert.columns {
                Some(names) => {
                    names.iter().map(|name| self.scope.column_of(&insert.tables, name)).collect()
                }
                None => insert
                    .tables
                    .iter()
                    .take(1)
                    .flat_map(|table| columns(*table))
                    .map(|it| self.scope.column(it))
                    .collect(),
            };
            let source =
                &insert.rest[..find(insert.rest, &["returning"]).unwrap_or(insert.rest.len())];
            let items = match after(source, &["values"]).and_then(bracketed) {
                Some((row, _)) => split(row, &[","]),
                None => select_list(bracketed(source).map_or(source, |(inside, _)| inside)),
            };
            let values: Vec<_> = items.into_iter().flat_map(|item| self.scope.item(item)).collect();
            pairs.extend(targets.into_iter().zip(values));
            written = insert.tables;
        }
        for setting in after(&statement.tokens, &["set"])
            .map(|rest| split(clause(rest), &[","]))
            .unwrap_or_default()
        {
            if let [name, _, value @ ..] = setting {
                let value = self.scope.key(value).map_or(Meaning::Other, Meaning::Key);
                pairs.push((self.scope.column_of(&written, &name.text), value));
            }
        }
        for pair in pairs {
            match pair {
                (target, Meaning::Key(holder)) => self.meet(Some(holder), &target),
                (Meaning::Key(holder), value) if self.scope.is_variable(&value) => {
                    self.meet(Some(holder), &value)
                }
                _ => {}
            }
        }
    }

    /// A narrow variable that is compared with a key is meant to hold one.
    fn comparisons(&mut self, tokens: Tokens) {
        let is_operator = |token: &Token| {
            token.is_any(&REDUCERS[..5]) || token.is_any(&["+", "-", "*", "(", "::", ">"])
        };
        for place in (1..tokens.len()).filter(|&place| tokens[place].is_any(&COMPARISONS)) {
            let left = operand_before(tokens, place);
            let skipped =
                tokens[place + 1..].iter().take_while(|token| token.is_any(&["any", "("])).count();
            let (right, rest) = path(&tokens[place + 1 + skipped..]);
            let before = (place - left.len())
                .checked_sub(1)
                .map(|place| &tokens[place])
                .filter(|it| !it.is("("));
            if before.is_some_and(is_operator)
                || rest.first().is_some_and(is_operator)
                || !path(left).1.is_empty()
            {
                continue;
            }
            if let (Meaning::Key(holder), other) | (other, Meaning::Key(holder)) =
                (self.scope.meaning(&path(left).0), self.scope.meaning(&right))
                && self.scope.is_variable(&other)
            {
                self.meet(Some(holder), &other);
            }
        }
    }

    fn casts(&mut self, tokens: Tokens) {
        let short = (1..tokens.len())
            .filter(|&place| tokens[place].is("::") && is_narrow_type(&tokens[place + 1..]));
        let long = calls(tokens)
            .filter(|(name, _)| *name == "cast")
            .map(|(_, arguments)| split(arguments[0], &["as"]));
        let long =
            long.filter(|parts| parts.len() == 2 && is_narrow_type(parts[1])).map(|parts| parts[0]);
        for operand in short.map(|place| operand_before(tokens, place)).chain(long) {
            let holder = self.scope.key(operand);
            self.meet(holder, &Meaning::Narrow("a cast to integer".into()));
        }
    }

    fn arguments(&mut self, tokens: Tokens) {
        for (name, arguments) in calls(tokens) {
            for (place, argument) in (0..).zip(&arguments) {
                let Some(holder) = self.scope.key(argument) else { continue };
                let count = arguments.len() as i64;
                if sql::select::<bool>(TAKES_NARROW, &[name.into(), count.into(), i64::into(place)])
                    == [true]
                {
                    self.meet(
                        Some(holder),
                        &Meaning::Narrow(format!("an integer argument of {name}")),
                    );
                }
            }
        }
    }
}

/// The dotted name, call or bracket that ends just before `end`.
fn operand_before(tokens: Tokens<'_>, end: usize) -> Tokens<'_> {
    let (mut start, mut depth) = (end, 0);
    while let Some(token) = start.checked_sub(1).map(|place| &tokens[place]) {
        let next = tokens[start..end].first();
        let continues = match next {
            None => true,
            Some(next) if next.is(".") => true,
            Some(next) if next.is("(") => {
                token.is_any(&PASSERS)
                    || token.name().is_some() && token.span.end == next.span.start
            }
            Some(_) => token.is("."),
        };
        if depth == 0 && !continues {
            break;
        }
        depth += i32::from(token.is(")")) - i32::from(token.is("("));
        start -= 1;
    }
    &tokens[start..end]
}
