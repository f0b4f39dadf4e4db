//! Follows a key through every stored expression that it can reach.
//!
//! Each holder is given a sample value. The trees are then evaluated as far as that value goes, and
//! an object is reported if it overflows or loses digits on the way. An array stands for one of its
//! elements.

use std::collections::{HashMap, HashSet};
use std::mem::replace;
use std::rc::Rc;

use super::samples::{Samples, Scalar};
use super::values::{Key, Value, any_of, merged};
use super::walk::{Failure, Frame, Walk};
use crate::pg::nodes::tree::{Kind, Query, SourceKind};
use crate::pg::{Oid, Tree, Type, catalog, subtransaction, types, wait};
use crate::schema::catalog::{Column, Holder, Part, PartKind, Parts, Routine, Uses};
use crate::schema::finding::{self, BREAKS, Finding, OBSTACLE};
use crate::schema::refusal::Refusal;

/// How deep calls of functions with SQL-standard bodies are followed.
const MAX_CALLS: usize = 8;

/// How many expressions are evaluated for one object, with all that it calls and reads.
const MAX_STEPS: usize = 50_000;

/// What would fail once the holders have values like `sample`.
pub fn too_narrow(holders: &[Holder], uses: &Uses, sample: i64) -> Vec<Finding> {
    let children = holders.iter().filter(|it| it.is_inherited && !it.is_in_partition);
    let mut flow = Flow {
        parts: &uses.parts,
        holders: holders.iter().map(Holder::column).collect(),
        children: children.map(|holder| holder.table).collect(),
        results: HashMap::new(),
        routines: HashMap::new(),
        walk: Walk { samples: Rc::new(Samples::new(sample)), ..Walk::default() },
        steps: 0,
        findings: Vec::new(),
    };
    let parts = uses.hosts.iter().flat_map(|host| uses.parts.of(*host));
    let has_tree = |part: &&Part| part.condition.is_some() || part.body.is_some();
    for part in parts.filter(|it| !it.is_copy && it.is_enforced()).filter(has_tree) {
        flow.within_budget(|| part.object(), |flow| flow.part(part));
    }
    for &function in &uses.functions {
        let name = || catalog::describe(catalog::FUNCTIONS, function, 0);
        flow.within_budget(name, |flow| flow.user_function(function, Vec::new()));
    }
    flow.findings
}

struct Flow<'a> {
    parts: &'a Parts,
    holders: HashSet<Column>,
    /// Inheritance children, which often hold only old rows.
    children: HashSet<Oid>,
    /// By catalog and OID.
    results: HashMap<(Oid, Oid), Value>,
    routines: HashMap<Oid, Option<Rc<Routine>>>,
    walk: Walk,
    steps: usize,
    findings: Vec<Finding>,
}

impl Flow<'_> {
    fn within_budget(&mut self, name: impl Fn() -> String, work: impl Fn(&mut Self) -> Value) {
        self.steps = 0;
        self.walk = Walk { samples: self.walk.samples.clone(), ..Walk::default() };
        let too_complex = || finding::not_examined(&name(), "it is too complex");
        match subtransaction::tried(|| work(self)) {
            Err(error) if error.is("54") => self.findings.push(too_complex()),
            Err(error) => error.raise(),
            Ok(_) => {}
        }
    }

    fn part(&mut self, part: &Part) -> Value {
        let evaluate = |flow: &mut Self| {
            // The second is a rule's or trigger's NEW.
            let sources = vec![(Value::RowOf(part.host), true); 2];
            flow.walk.host = part.host;
            flow.walk.frames.push(Frame { sources, ..Frame::default() });
            let [condition, body] = [&part.condition, &part.body]
                .map(|tree| tree.as_ref().map(|it| it.read()).unwrap_or_default());
            if part.kind == PartKind::Policy {
                let verdicts = [flow.each(&condition), flow.each(&body)].concat();
                verdicts.iter().for_each(|verdict| flow.walk.demand(verdict));
                return Value::Unknown;
            }
            flow.walk.has_check_option = part.state == 'C';
            let guard = flow.each(&condition).pop();
            flow.guarded(guard.as_ref(), |flow| match (&body[..], &part.columns[..]) {
                ([value], &[number]) if part.kind == PartKind::Generated => {
                    flow.assigned(value, part.column(number).sql_type())
                }
                _ => flow.each(&body).pop().unwrap_or_default(),
            })
        };
        let may_block = part.is_enabled() && !self.children.contains(&part.host);
        let blocks = |failure: &Failure| match part.kind {
            _ if failure.loses_digits => may_block,
            // A row filter that fails stops its slot for good.
            PartKind::Publication => failure.is_error,
            PartKind::Query | PartKind::Policy => false,
            _ => failure.is_sure && may_block,
        };
        self.object((part.catalog, part.id), || part.object(), evaluate, blocks)
    }

    /// Evaluates an object once, and reports it if it fails.
    fn object(
        &mut self,
        id: (Oid, Oid),
        name: impl FnOnce() -> String,
        evaluate: impl FnOnce(&mut Self) -> Value,
        blocks: impl FnOnce(&Failure) -> bool,
    ) -> Value {
        if let Some(known) = self.results.get(&id) {
            return known.clone();
        }
        // A view may read itself.
        self.results.insert(id, Value::Unknown);
        let own = Walk { samples: self.walk.samples.clone(), ..Walk::default() };
        let outer = replace(&mut self.walk, own);
        let value = evaluate(self);
        if let Some(failure) = replace(&mut self.walk, outer).failure {
            let severity = if blocks(&failure) { OBSTACLE } else { BREAKS };
            let (name, label) = (name(), failure.origin.label());
            let problem = format!("new values of {label} would not fit {name}: {}", failure.reason);
            let hint = "Make it work for any bigint, or drop it.";
            self.findings.push(severity.of(&name, problem, hint));
        }
        self.results.insert(id, value.clone());
        value
    }

    fn column(&mut self, column: Column) -> Value {
        let (parts, Column { table, number }) = (self.parts, column);
        if self.holders.contains(&column) {
            let value = Scalar { text: self.walk.samples.key.clone(), sql_type: types::BIGINT.oid };
            Value::Key(Key { value, origin: column, is_sure: true, is_exact: true })
        } else if let Some(query) = parts.of_kind(table, PartKind::Query).next() {
            let row = self.part(query);
            self.field(&row, number)
        } else {
            let generated = parts.of_column(table, number, PartKind::Generated);
            generated.map(|part| self.part(part)).unwrap_or_default()
        }
    }

    fn field(&mut self, row: &Value, number: i16) -> Value {
        let value = match row {
            _ if number == 0 => row.clone(),
            Value::RowOf(table) => self.column(Column { table: *table, number }),
            Value::Row(values) => values.get((number - 1) as usize).cloned().unwrap_or_default(),
            _ => Value::Unknown,
        };
        match value {
            Value::Key(key) if self.walk.excluded.contains(&key.origin) => Value::Unknown,
            value => value,
        }
    }

    fn each(&mut self, trees: &[Tree]) -> Vec<Value> {
        trees.iter().map(|tree| self.value(tree)).collect()
    }

    fn value(&mut self, tree: &Tree) -> Value {
        wait::check_depth();
        self.steps += 1;
        if self.steps > MAX_STEPS {
            Refusal::TooComplex.raise();
        }
        let parts = &tree.parts[..];
        match &tree.kind {
            Kind::Column(level, source, number) => {
                let source = self.walk.frame(*level).and_then(|frame| frame.sources.get(*source));
                let (row, is_written) = source.cloned().unwrap_or_default();
                let mut value = self.field(&row, *number);
                if let Value::Key(key) = &mut value {
                    key.is_sure &= is_written;
                }
                value
            }
            Kind::Constant(Some(text)) => {
                Value::Constant(Scalar { text: text.clone(), sql_type: tree.sql_type.oid })
            }
            Kind::Parameter(place) => {
                self.walk.calls.last().and_then(|it| it.get(*place)).cloned().unwrap_or_default()
            }
            Kind::Query(query) => self.query(query),
            Kind::Case => self.case(parts),
            Kind::And | Kind::Or => self.junction(parts, matches!(tree.kind, Kind::And)),
            _ => {
                let arguments = self.each(parts);
                self.apply(tree, arguments)
            }
        }
    }

    fn apply(&mut self, tree: &Tree, mut arguments: Vec<Value>) -> Value {
        let first = arguments.first().cloned().unwrap_or_default();
        let is_row = matches!(first, Value::RowOf(_));
        match tree.kind {
            Kind::ImplicitCast if self.walk.skips_implicit_casts => first,
            // Nobody asks a function such as power() for a key's digits.
            Kind::ImplicitCast => self.walk.cast(first, tree.sql_type, !tree.sql_type.is_float()),
            Kind::Cast => self.walk.cast(first, tree.sql_type, true),
            Kind::Field(number) => self.field(&first, number),
            Kind::Subscript => {
                let mut array = Vec::new();
                for (part, value) in tree.parts.iter().zip(arguments) {
                    match types::is_small_integer(part.sql_type.oid) {
                        true => _ = self.walk.cast(value, part.sql_type, false),
                        false => array.push(value),
                    }
                }
                any_of(array)
            }
            Kind::Row => Value::row(arguments),
            Kind::Subquery => self.field(&arguments.pop().unwrap_or_default(), 1),
            Kind::Call(it) | Kind::SetCall(it) if !types::is_built_in(it) => {
                self.user_function(it, arguments)
            }
            _ if !arguments.iter().any(Value::carries) => Value::Unknown,
            Kind::Call(_) | Kind::SetCall(_) if is_row && tree.sql_type.is_json() => first,
            Kind::Call(it) | Kind::SetCall(it) | Kind::Aggregate(it)
                if types::is_polymorphic(it) =>
            {
                any_of(arguments)
            }
            Kind::Call(it) => self.walk.call(it, &tree.parts, &arguments),
            Kind::Aggregate(it) => self.walk.call(it, &tree.parts[..1], &arguments[..1]),
            Kind::Operator(operator, function) => match (&first, arguments.last()) {
                (Value::RowOf(table), Some(Value::Constant(name)))
                    if tree.parts[0].sql_type.is_json() =>
                {
                    let member = catalog::column_number(*table, &name.text)
                        .map(|number| self.field(&first, number));
                    self.walk.cast(member.unwrap_or_default(), types::TEXT, true)
                }
                _ if types::is_polymorphic(function) => any_of(arguments),
                _ => self.walk.compute(function, &tree.parts, &arguments, |sql| {
                    let (last, first) = sql.split_last().expect("an operator has an operand");
                    let name = catalog::operator_name(operator);
                    format!("{} OPERATOR(pg_catalog.{name}) {last}", first.concat())
                }),
            },
            // COALESCE, ARRAY and the like give one of their parts.
            Kind::SeesNulls | Kind::Other => {
                let (own, parts) = (tree.sql_type.scalar().oid, tree.parts.iter().zip(arguments));
                any_of(parts.filter(|(it, _)| it.sql_type.scalar().oid == own).map(|it| it.1))
            }
            _ => Value::Unknown,
        }
    }

    /// A stored tree has the cast that suited the old types.
    fn assigned(&mut self, tree: &Tree, to: Type) -> Value {
        let value = self.value(tree.without_implicit_casts());
        self.walk.store(value, to)
    }

    /// Evaluates what is reached only if `test` is true.
    fn guarded<T>(&mut self, test: Option<&Value>, work: impl FnOnce(&mut Self) -> T) -> T {
        let (count, was_conditional) = (self.walk.excluded.len(), self.walk.is_conditional);
        test.inspect(|test| self.walk.assume(test, true));
        let result = work(self);
        self.walk.excluded.truncate(count);
        self.walk.is_conditional = was_conditional;
        result
    }

    fn case(&mut self, parts: &[Tree]) -> Value {
        // In `CASE x WHEN ...`, x comes first.
        let (tested, arms) = parts.split_at(1 - parts.len() % 2);
        self.each(tested);
        self.guarded(None, |flow| {
            let results = arms.chunks(2).map(|arm| {
                let first = flow.value(&arm[0]);
                let Some(result) = arm.get(1) else { return first };
                let result = flow.guarded(Some(&first), |flow| flow.value(result));
                flow.walk.assume(&first, false);
                result
            });
            any_of(results.collect::<Vec<_>>())
        })
    }

    fn junction(&mut self, parts: &[Tree], is_and: bool) -> Value {
        let values: Vec<_> = self.guarded(None, |flow| {
            let each = |part| {
                let value = flow.value(part);
                flow.walk.assume(&value, is_and);
                value
            };
            parts.iter().map(each).collect()
        });
        let deciding =
            values.iter().find(|value| value.verdict().is_some_and(|(_, is)| is != is_and));
        let are_known = values.iter().all(|value| value.verdict().is_some());
        deciding.or(values.first().filter(|_| are_known)).cloned().unwrap_or_default()
    }

    fn frame(&mut self) -> &mut Frame {
        self.walk.frames.last_mut().expect("a query is being evaluated")
    }

    /// Its row.
    fn query(&mut self, query: &Query) -> Value {
        self.walk.frames.push(Frame::default());
        for (name, tree) in &query.with {
            let row = self.value(tree);
            self.frame().with.insert(name.clone(), row);
        }
        for source in &query.sources {
            let is_join = matches!(source.kind, SourceKind::Join);
            let skipped = replace(&mut self.walk.skips_implicit_casts, is_join);
            let values = self.each(&source.trees);
            self.walk.skips_implicit_casts = skipped;
            let row_type = || source.trees.first().and_then(|call| call.sql_type.relation());
            let row = match &source.kind {
                SourceKind::Relation(table) => Value::RowOf(*table),
                SourceKind::With(name, level) => {
                    let frame = self.walk.frame(*level);
                    frame.and_then(|frame| frame.with.get(name)).cloned().unwrap_or_default()
                }
                SourceKind::Functions => match row_type() {
                    Some(table) => Value::RowOf(table),
                    None if matches!(values[..], [Value::Row(_)]) => any_of(values),
                    None => Value::row(values),
                },
                SourceKind::Subquery | SourceKind::Rows | SourceKind::Join => merged(&values),
            };
            let is_written = match source.kind {
                SourceKind::Relation(table) => !source.is_in_from && table == self.walk.host,
                _ => true,
            };
            // A table in FROM may have no row.
            self.walk.is_conditional |= source.is_in_from && matches!(row, Value::RowOf(_));
            self.frame().sources.push((row, is_written));
        }

        let condition = query.condition.as_ref().map(|tree| self.value(tree));
        // The view's own query is the second frame, inside that of its part.
        if self.walk.has_check_option && self.walk.frames.len() == 2 {
            condition.iter().for_each(|verdict| self.walk.demand(verdict));
        }
        let outputs = self.guarded(condition.as_ref(), |flow| {
            flow.each(&query.rest);
            for (number, tree) in &query.assignments {
                let target = Column { table: query.target.unwrap_or_default(), number: *number };
                let is_wide = matches!(flow.column(target), Value::Key(key) if key.is_big());
                flow.assigned(tree, if is_wide { types::BIGINT } else { target.sql_type() });
            }
            flow.each(&query.outputs)
        });
        let sources = self.walk.frames.pop().unwrap_or_default().sources;
        let rows: Vec<_> = sources.into_iter().map(|(row, _)| row).collect();
        if query.is_set_operation { merged(&rows) } else { Value::row(outputs) }
    }

    /// A function that fails on its arguments is its caller's failure.
    fn user_function(&mut self, function: Oid, arguments: Vec<Value>) -> Value {
        let read = || Routine::read(&[function]).pop().map(Rc::new);
        let routine = self.routines.entry(function).or_insert_with(read).clone();
        let Some(routine) = routine.filter(|it| it.tree.is_some()) else { return Value::Unknown };
        if arguments.iter().any(Value::carries) && self.walk.calls.len() < MAX_CALLS {
            return self.body(&routine, arguments);
        }
        let evaluate = |flow: &mut Self| flow.body(&routine, Vec::new());
        let id = (catalog::FUNCTIONS, function);
        self.object(id, || routine.object(), evaluate, |failure| failure.loses_digits)
    }

    fn body(&mut self, routine: &Routine, arguments: Vec<Value>) -> Value {
        self.walk.calls.push(arguments);
        let statements = routine.tree.as_ref().map(|tree| tree.read()).unwrap_or_default();
        let row = self.each(&statements).pop().unwrap_or_default();
        self.walk.calls.pop();
        let result = |(number, sql_type)| {
            let value = self.field(&row, number);
            self.walk.store(value, Type::of(sql_type))
        };
        let mut results: Vec<_> = (1..).zip(routine.results()).map(result).collect();
        if results.len() == 1 { results.remove(0) } else { Value::row(results) }
    }
}
