//! The state of one object's evaluation, and what single operations do to a key.

use std::collections::HashMap;
use std::rc::Rc;

use super::samples::{Outcome, Samples, Scalar};
use super::values::{Key, Value, any_of};
use crate::pg::{Oid, Tree, Type, catalog, quote, types};
use crate::schema::catalog::Column;

/// What the columns of one query refer to.
#[derive(Default)]
pub struct Frame {
    /// The row of each source, and whether it is the one that is being written.
    pub sources: Vec<(Value, bool)>,
    pub with: HashMap<String, Value>,
}

/// The evaluation of one object.
#[derive(Default)]
pub struct Walk {
    pub samples: Rc<Samples>,
    pub host: Oid,
    pub frames: Vec<Frame>,
    /// The arguments of each function that it is in.
    pub calls: Vec<Vec<Value>>,
    /// Holders whose new values a condition keeps away from here.
    pub excluded: Vec<Column>,
    /// Whether a condition may keep any value away from here.
    pub is_conditional: bool,
    /// The parser chooses the casts of a join's own columns anew.
    pub skips_implicit_casts: bool,
    /// Whether it is a view that refuses the rows that it would not show.
    pub has_check_option: bool,
    pub failure: Option<Failure>,
}

pub struct Failure {
    pub origin: Column,
    pub reason: String,
    pub is_error: bool,
    /// Whether it is shown to give a wrong result with no error.
    pub loses_digits: bool,
    pub is_sure: bool,
}

impl Walk {
    pub fn call(&mut self, function: Oid, parts: &[Tree], arguments: &[Value]) -> Value {
        let name = quote(&catalog::function_name(function));
        let write = |sql: &[String]| format!("pg_catalog.{name}({})", sql.join(", "));
        self.compute(function, parts, arguments, write)
    }

    /// That of the query which is `level` queries further out.
    pub fn frame(&self, level: usize) -> Option<&Frame> {
        self.frames.iter().rev().nth(level)
    }

    /// `write` makes the expression from its arguments' SQL.
    pub fn compute(
        &mut self,
        function: Oid,
        parts: &[Tree],
        arguments: &[Value],
        write: impl FnOnce(&[String]) -> String,
    ) -> Value {
        let Value::Key(key) = any_of(arguments.iter().cloned()) else { return Value::Unknown };
        let sql = |(part, value): (&Tree, &Value)| match value {
            Value::Constant(value) | Value::Key(Key { value, .. }) => Some(value.sql()),
            _ => Scalar::guess(part.sql_type).map(|guess| guess.sql()),
        };
        let sql: Option<Vec<_>> = parts.iter().zip(arguments).map(sql).collect();
        let Some(sql) = sql.filter(|_| Samples::may_call(function)) else { return Value::Unknown };

        let is_exact =
            arguments.iter().filter(|value| !matches!(value, Value::Constant(_))).count() == 1;
        // A test of the key itself against a constant holds for all new keys, or for none.
        let is_telling = is_exact && key.value.text == self.samples.key;
        let outcome = self.samples.evaluate(&write(&sql), false);
        let (is_sure, is_exact) = (key.is_sure && is_exact, key.is_exact && is_exact);
        match self.follow(Key { is_sure, is_exact, ..key }, outcome) {
            value if value.verdict().is_some() && !is_telling => Value::Unknown,
            value => value,
        }
    }

    pub fn cast(&mut self, value: Value, to: Type, keeps_digits: bool) -> Value {
        let to = to.scalar();
        match value {
            Value::Key(key) if types::is_built_in(to.oid) => {
                let cast = format!("{}::{}", key.value.sql(), to.sql());
                let outcome = self.samples.evaluate(&cast, keeps_digits);
                self.follow(key, outcome)
            }
            Value::Constant(constant) if types::is_built_in(to.oid) => {
                Value::Constant(Scalar { sql_type: to.oid, ..constant })
            }
            Value::RowOf(_) | Value::Row(_) if !to.is_string() => value,
            _ => Value::Unknown,
        }
    }

    pub fn store(&mut self, value: Value, to: Type) -> Value {
        // An assignment refuses the string that a cast would cut.
        if let (Value::Key(key), Some(length)) = (&value, to.scalar().max_length())
            && key.value.text.len() > length
        {
            let reason = format!("value too long for type {}", to.sql());
            return self.follow(key.clone(), Outcome::Overflow(reason));
        }
        self.cast(value, to, true)
    }

    fn follow(&mut self, key: Key, outcome: Outcome) -> Value {
        let (reason, is_error) = match outcome {
            Outcome::Value(value) => return Value::Key(Key { value, ..key }),
            Outcome::Unknown => return Value::Unknown,
            Outcome::Overflow(reason) => (reason, true),
            Outcome::Cut(reason) => (reason, false),
        };
        let loses_digits = !is_error && key.is_exact;
        let is_sure = is_error && key.is_sure && !self.is_conditional;
        let new = Failure { origin: key.origin, reason, is_error, loses_digits, is_sure };
        let gravity = |it: &Failure| (it.loses_digits, it.is_sure, it.is_error);
        self.failure =
            self.failure.take().filter(|old| gravity(old) >= gravity(&new)).or(Some(new));
        Value::Unknown
    }

    /// For a condition that rows must meet.
    pub fn demand(&mut self, condition: &Value) {
        if let (Value::Key(key), Some((_, false))) = (condition, condition.verdict()) {
            let reason = "its condition is false for all of them".into();
            self.follow(Key { is_exact: false, ..key.clone() }, Outcome::Cut(reason));
        }
    }

    pub fn assume(&mut self, condition: &Value, wanted: bool) {
        let verdict = condition.verdict();
        self.excluded.extend(verdict.filter(|(_, is)| *is != wanted).map(|(origin, _)| origin));
        self.is_conditional |= verdict.is_none_or(|(_, is)| is != wanted);
    }
}
