//! What is known of an expression's value while a key is followed.

use std::rc::Rc;

use super::samples::Scalar;
use crate::pg::{Oid, types};
use crate::schema::catalog::Column;

#[derive(Clone, Default)]
pub enum Value {
    #[default]
    Unknown,
    Constant(Scalar),
    Key(Key),
    /// A row of a table or view, or JSON that was made of one.
    RowOf(Oid),
    Row(Rc<[Value]>),
}

/// A value that is computed from a holder's.
#[derive(Clone)]
pub struct Key {
    pub value: Scalar,
    pub origin: Column,
    /// Whether it comes from the row that is being written, and rests on no guess.
    pub is_sure: bool,
    /// Whether it rests on no guess.
    pub is_exact: bool,
}

impl Key {
    /// Whether it is a whole number that no `integer` holds.
    pub fn is_big(&self) -> bool {
        self.value.text.parse().is_ok_and(|number: i64| number > i32::MAX.into())
    }
}

impl Value {
    /// A row without the key is not kept, so nothing has to search rows that nest.
    pub fn row(values: Vec<Self>) -> Self {
        if values.iter().any(Self::carries) { Self::Row(values.into()) } else { Self::Unknown }
    }

    pub fn carries(&self) -> bool {
        matches!(self, Self::Key(_) | Self::RowOf(_) | Self::Row(_))
    }

    /// What a condition gives for the new values of one holder.
    pub fn verdict(&self) -> Option<(Column, bool)> {
        let Self::Key(key) = self else { return None };
        (key.value.sql_type == types::BOOLEAN).then(|| (key.origin, key.value.text == "true"))
    }
}

/// Of values that can take each other's place, the one that says most about the key.
pub fn any_of(values: impl IntoIterator<Item = Value>) -> Value {
    let weight = |value: &Value| if let Value::Key(key) = value { key.value.text.len() } else { 0 };
    let telling = values.into_iter().filter(|value| value.carries() && value.verdict().is_none());
    telling.max_by_key(weight).unwrap_or_default()
}

/// One row that stands for several, as in VALUES or a UNION.
pub fn merged(values: &[Value]) -> Value {
    let rows = values.iter().map(|row| if let Value::Row(row) = row { &row[..] } else { &[] });
    let width = rows.clone().map(<[_]>::len).max().unwrap_or(0);
    let column = |place: usize| any_of(rows.clone().filter_map(|row| row.get(place).cloned()));
    Value::row((0..width).map(column).collect())
}
