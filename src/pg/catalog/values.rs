//! Values of any type, by way of their text.

use std::ffi::{CStr, CString};
use std::ptr::null_mut;

use pgrx::PgSqlErrorCode::ERRCODE_PROGRAM_LIMIT_EXCEEDED;
use pgrx::pg_sys::{self, Datum, Oid};

use crate::pg::sys::message::{Report, report};
use crate::pg::sys::text;

/// For each column of a result. A failed allocation in Rust would restart the whole server.
const MAX_BYTES: usize = 64 << 20;

/// The text of a `pg_node_tree`. Only a query can make one, so it is safe to read back.
#[derive(Clone, Debug, PartialEq)]
pub struct StoredTree(pub(in crate::pg) CString);

/// One value of a row.
pub enum Field {
    Null,
    Text(String),
    Tree(StoredTree),
    Array(Vec<Field>),
}

/// Reads the values of one type.
pub(in crate::pg) struct Reader {
    /// The type, or that of its elements.
    scalar: Oid,
    is_array: bool,
    output: pg_sys::FmgrInfo,
    /// About how much memory the values that it has read take.
    bytes: usize,
}

impl Reader {
    pub fn new(sql_type: Oid) -> Self {
        let (mut output, mut function) = (pg_sys::FmgrInfo::default(), Oid::INVALID);
        // SAFETY: lookups.
        unsafe {
            let element = pg_sys::get_element_type(sql_type);
            let is_array = element != Oid::INVALID;
            let scalar = if is_array { element } else { sql_type };
            pg_sys::getTypeOutputInfo(scalar, &mut function, &mut false);
            pg_sys::fmgr_info(function, &mut output);
            Self { scalar, is_array, output, bytes: 0 }
        }
    }

    /// # Safety
    /// `value` must be of the reader's type.
    pub unsafe fn read(&mut self, value: Datum) -> Field {
        let Self { scalar, is_array, output, bytes } = self;
        // SAFETY: the caller's promise. An array has that many elements of its type.
        unsafe {
            let mut one = |value| {
                let printed = pg_sys::OutputFunctionCall(output, value);
                let text = CStr::from_ptr(printed);
                *bytes += text.count_bytes() + size_of::<Field>();
                if *bytes > MAX_BYTES {
                    too_large().raise();
                }
                let field = match *scalar {
                    pg_sys::PG_NODE_TREEOID => Field::Tree(StoredTree(text.into())),
                    _ => Field::Text(text::decode(text.to_bytes())),
                };
                pg_sys::pfree(printed.cast());
                field
            };
            if !*is_array {
                return one(value);
            }
            let array = pg_sys::pg_detoast_datum(value.cast_mut_ptr());
            let items = pg_sys::array_create_iterator(array.cast(), 0, null_mut());
            let (mut item, mut is_null, mut fields) = (Datum::null(), false, Vec::new());
            while pg_sys::array_iterate(items, &mut item, &mut is_null) {
                fields.push(if is_null { Field::Null } else { one(item) });
            }
            Field::Array(fields)
        }
    }
}

fn too_large() -> Report {
    report(ERRCODE_PROGRAM_LIMIT_EXCEEDED, "the definitions to examine are too large")
        .detail(format!("They have over {} MB.", MAX_BYTES >> 20))
        .hint("Name fewer columns, or drop the largest views for the time of the change.")
}
