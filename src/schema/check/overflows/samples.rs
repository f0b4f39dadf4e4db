//! Applies PostgreSQL's own functions, operators and casts to a sample key.
//!
//! They are called by name, so the parser picks the variant that it would for a `bigint`. No user's
//! code runs, since all types and functions here are built in.

use std::cell::RefCell;
use std::collections::HashMap;

use crate::pg::{Oid, Type, catalog, literal, spi, subtransaction, types};

/// What fits a small key, and tells a formula that cuts big ones from one that cuts all.
const SMALL_SAMPLE: &str = "12345";
/// A longer result is not followed any further.
const MAX_TEXT_BYTES: usize = 1000;
/// Out of range, and too long.
const OVERFLOWS: [&str; 4] = ["22003", "22008", "22015", "22001"];

#[derive(Clone)]
pub struct Scalar {
    pub text: String,
    pub sql_type: Oid,
}

impl Scalar {
    pub fn sql(&self) -> String {
        format!("{}::{}", literal(&self.text), Type::of(self.sql_type).sql())
    }

    /// A stand-in for an argument whose value is not known.
    pub fn guess(sql_type: Type) -> Option<Self> {
        let sql_type = sql_type.base();
        let is_number = types::is_small_integer(sql_type.oid)
            || [types::BIGINT.oid, types::NUMERIC].contains(&sql_type.oid);
        let is_string = types::is_built_in(sql_type.oid) && sql_type.is_string();
        (is_number || is_string).then(|| Self { text: "10".into(), sql_type: sql_type.oid })
    }
}

#[derive(Clone)]
pub enum Outcome {
    Value(Scalar),
    /// PostgreSQL's message.
    Overflow(String),
    /// A loss with no error, as when the result lacks some of the key's digits.
    Cut(String),
    Unknown,
}

#[derive(Default)]
pub struct Samples {
    /// A key as they will be.
    pub key: String,
    outcomes: RefCell<HashMap<String, Outcome>>,
}

impl Samples {
    pub fn new(key: i64) -> Self {
        Self { key: key.to_string(), outcomes: RefCell::default() }
    }

    /// Whether a function may be evaluated. One that takes any type, or formats a number, is marked
    /// stable only because of settings.
    pub fn may_call(function: Oid) -> bool {
        let formats = catalog::function_name(function) == "to_char";
        let only_prints =
            (formats || types::takes_any_type(function)) && !types::is_volatile(function);
        types::is_built_in(function) && (types::is_immutable(function) || only_prints)
    }

    /// `keeps_digits` says that a result of any type should show the whole key, as a string should.
    pub fn evaluate(&self, expression: &str, keeps_digits: bool) -> Outcome {
        let outcome = self.run(expression);
        let Outcome::Value(value) = &outcome else { return outcome };
        let should_show_key = keeps_digits || Type::of(value.sql_type).is_string();
        if should_show_key && expression.contains(&self.key) && !value.text.contains(&self.key) {
            let small = self.run(&expression.replace(&self.key, SMALL_SAMPLE));
            if matches!(small, Outcome::Value(small) if small.text.contains(SMALL_SAMPLE)) {
                return Outcome::Cut(format!("{} becomes {}", self.key, value.text.trim()));
            }
        }
        outcome
    }

    fn run(&self, expression: &str) -> Outcome {
        let mut outcomes = self.outcomes.borrow_mut();
        let outcome = outcomes.entry(expression.into()).or_insert_with(|| {
            let query =
                format!("SELECT v::text, pg_typeof(v)::oid FROM (SELECT {expression}) r (v)");
            let select = || spi::select_freely::<(Option<String>, Oid)>(&query).pop();
            match subtransaction::tried(select) {
                Ok(Some((Some(text), sql_type))) if text.len() <= MAX_TEXT_BYTES => {
                    Outcome::Value(Scalar { text, sql_type })
                }
                Err(error) if error.is_any(&OVERFLOWS) => Outcome::Overflow(error.message),
                _ => Outcome::Unknown,
            }
        });
        outcome.clone()
    }
}
