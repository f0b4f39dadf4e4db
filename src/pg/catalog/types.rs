//! Lookups of types and functions in the catalog caches.

use std::ptr::null_mut;

use pgrx::pg_sys::{self, Oid};

use crate::pg::sys::{readers, text};

#[derive(Clone, Copy, PartialEq)]
pub struct Type {
    pub oid: Oid,
    /// As in `varchar(10)`, or -1.
    pub modifier: i32,
}

pub const BIGINT: Type = Type { oid: pg_sys::INT8OID, modifier: -1 };
pub const BOOLEAN: Oid = pg_sys::BOOLOID;
pub const NUMERIC: Oid = pg_sys::NUMERICOID;
pub const REGCLASS: Oid = pg_sys::REGCLASSOID;
pub const TEXT: Type = Type { oid: pg_sys::TEXTOID, modifier: -1 };

pub(super) fn valid(oid: Oid) -> Option<Oid> {
    (oid != Oid::INVALID).then_some(oid)
}

/// Whether a type or a function is PostgreSQL's own, and so runs no user's code.
pub fn is_built_in(object: Oid) -> bool {
    (1..pg_sys::FirstGenbkiObjectId).contains(&object.to_u32())
}

pub fn is_small_integer(sql_type: Oid) -> bool {
    [pg_sys::INT2OID, pg_sys::INT4OID].contains(&sql_type)
}

impl Type {
    pub fn of(oid: Oid) -> Self {
        Self { oid, modifier: -1 }
    }

    /// Under all domains.
    pub fn base(mut self) -> Self {
        if self.oid != Oid::INVALID {
            // SAFETY: a lookup.
            self.oid = unsafe { pg_sys::getBaseTypeAndTypmod(self.oid, &mut self.modifier) };
        }
        self
    }

    /// Under all domains and arrays.
    pub fn scalar(self) -> Self {
        let base = self.base();
        // SAFETY: a lookup.
        valid(unsafe { pg_sys::get_element_type(base.oid) })
            .map_or(base, |oid| Self { oid, ..base }.scalar())
    }

    /// The table or view whose row type it is.
    pub fn relation(self) -> Option<Oid> {
        // SAFETY: a lookup.
        valid(unsafe { pg_sys::get_typ_typrelid(self.scalar().oid) })
    }

    pub fn is_string(self) -> bool {
        let mut category = 0;
        // SAFETY: a lookup.
        unsafe { pg_sys::get_type_category_preferred(self.oid, &mut category, &mut false) };
        category as u8 == b'S'
    }

    pub fn is_float(self) -> bool {
        [pg_sys::FLOAT4OID, pg_sys::FLOAT8OID].contains(&self.oid)
    }

    pub fn is_json(self) -> bool {
        [pg_sys::JSONOID, pg_sys::JSONBOID].contains(&self.oid)
    }

    /// The precision and scale of a `numeric` that has them.
    pub fn digits(self) -> Option<(i32, i32)> {
        let bits = self.modifier - pg_sys::VARHDRSZ as i32;
        (self.oid == NUMERIC && bits >= 0).then_some((bits >> 16, ((bits & 0x7ff) ^ 0x400) - 0x400))
    }

    /// The length of a `varchar` or `char` that has one.
    pub fn max_length(self) -> Option<usize> {
        let is_limited = [pg_sys::VARCHAROID, pg_sys::BPCHAROID].contains(&self.oid);
        usize::try_from(self.modifier - pg_sys::VARHDRSZ as i32).ok().filter(|_| is_limited)
    }

    /// The highest whole number of a type that takes fewer than `bigint`.
    pub fn max_integer(self) -> Option<i64> {
        match (self.oid, self.digits()) {
            (pg_sys::INT2OID, _) => Some(i16::MAX.into()),
            (pg_sys::INT4OID, _) => Some(i32::MAX.into()),
            (_, Some((all, scale))) => {
                Some(10_i64.checked_pow((all - scale).try_into().ok()?)? - 1)
            }
            _ => None,
        }
    }

    /// The highest whole number that a type holds exactly, if it is too small for an ID.
    pub fn exact_limit(self) -> Option<f64> {
        match self.oid {
            pg_sys::FLOAT4OID => Some(2_f64.powi(f32::MANTISSA_DIGITS as _)),
            pg_sys::FLOAT8OID => Some(2_f64.powi(f64::MANTISSA_DIGITS as _)),
            oid => self.max_integer().filter(|_| is_small_integer(oid)).map(|most| most as f64),
        }
    }

    /// As SQL under any search path, without its modifier.
    pub fn qualified(self) -> String {
        // SAFETY: a lookup, which returns a C string.
        unsafe { text::fetch(|| pg_sys::format_type_be_qualified(self.oid)) }
    }

    /// As SQL under the present search path.
    pub fn sql(self) -> String {
        // SAFETY: a lookup, which returns a C string.
        unsafe { text::fetch(|| pg_sys::format_type_with_typemod(self.oid, self.modifier)) }
    }
}

// SAFETY: each is a lookup, which raises an error for an OID that it does not know.
readers! { unsafe
    pub fn is_immutable(function: Oid) -> bool = pg_sys::func_volatile(function) as u8 == b'i';
    pub fn is_volatile(function: Oid) -> bool = pg_sys::func_volatile(function) as u8 == b'v';
    /// Whether the type of a function's result follows that of an argument, as with `unnest`.
    pub fn is_polymorphic(function: Oid) -> bool = is_pseudo(pg_sys::get_func_rettype(function));
    pub(in crate::pg) fn is_pseudo(sql_type: Oid) -> bool = pg_sys::get_typtype(sql_type) as u8 == b'p';
}

/// Whether a function takes any type, as `concat` does.
pub fn takes_any_type(function: Oid) -> bool {
    argument_types(function).into_iter().any(is_pseudo)
}

pub(in crate::pg) fn is_in_this_library(function: Oid) -> bool {
    let (mut library, mut symbol) = (null_mut(), null_mut());
    // SAFETY: it sets each pointer to NULL or to a new C string.
    unsafe {
        pg_sys::fmgr_symbol(function, &mut library, &mut symbol);
        text::from_c(library).as_deref() == Some(env!("CARGO_PKG_NAME"))
    }
}

pub(in crate::pg) fn argument_types(function: Oid) -> Vec<Oid> {
    let (mut types, mut count) = (null_mut(), 0);
    // SAFETY: it returns an array of that many types.
    unsafe {
        pg_sys::get_func_signature(function, &mut types, &mut count);
        (0..count as usize).map(|n| *types.add(n)).collect()
    }
}
