//! The Rust types that a query's values and rows can be read as.

use pgrx::pg_sys::Oid;

use crate::pg::catalog::StoredTree;
use crate::pg::catalog::values::Field;

/// What a [`Field`] can be read as. NULL gives the type's default, since a catalog function
/// returns NULL for an object that has just been dropped.
pub trait Value {
    fn read(field: Field) -> Self;
}

impl Value for String {
    fn read(field: Field) -> Self {
        if let Field::Text(text) = field { text } else { Self::new() }
    }
}

macro_rules! parsed {
    ($($type:ty),+) => {$(
        impl Value for $type {
            fn read(field: Field) -> Self {
                let Field::Text(text) = field else { return Self::default() };
                text.parse().expect("the query's column has this type")
            }
        }
    )+};
}

parsed!(char, i16, i32, i64, u32, f64);

impl Value for bool {
    fn read(field: Field) -> Self {
        <String as Value>::read(field) == "t"
    }
}

impl Value for Oid {
    fn read(field: Field) -> Self {
        <u32 as Value>::read(field).into()
    }
}

impl Value for Option<StoredTree> {
    fn read(field: Field) -> Self {
        if let Field::Tree(tree) = field { Some(tree) } else { None }
    }
}

impl<T: Value> Value for Option<T> {
    fn read(field: Field) -> Self {
        (!matches!(field, Field::Null)).then(|| T::read(field))
    }
}

impl<T: Value> Value for Vec<T> {
    fn read(field: Field) -> Self {
        let Field::Array(items) = field else { return Self::new() };
        items.into_iter().map(T::read).collect()
    }
}

pub trait Record: Sized {
    /// The names that the query's columns must have, if that matters.
    const COLUMNS: &[&str] = &[];
    fn read(next: &mut impl FnMut() -> Field) -> Self;
}

impl<T: Value> Record for T {
    fn read(next: &mut impl FnMut() -> Field) -> Self {
        Value::read(next())
    }
}

impl<A: Value, B: Value> Record for (A, B) {
    fn read(next: &mut impl FnMut() -> Field) -> Self {
        (Value::read(next()), Value::read(next()))
    }
}

/// Declares structures whose fields are the columns of a query, in order and by name.
macro_rules! record {
    ($($(#[$meta:meta])* $visibility:vis struct $name:ident {
        $($(#[$field_meta:meta])* $field:ident: $type:ty),+ $(,)?
    })+) => {$(
        $(#[$meta])*
        #[derive(Clone, PartialEq)]
        $visibility struct $name {
            $($(#[$field_meta])* pub $field: $type),+
        }

        impl $crate::pg::spi::Record for $name {
            const COLUMNS: &[&str] = &[$(stringify!($field)),+];

            fn read(next: &mut impl FnMut() -> $crate::pg::spi::Field) -> Self {
                Self { $($field: $crate::pg::spi::Value::read(next())),+ }
            }
        }
    )+};
}
pub(crate) use record;
