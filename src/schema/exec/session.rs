//! The settings that a tool works under.
//!
//! Our own queries need a `search_path` that nobody can plant an operator in. Users' code, such
//! as an event trigger or a constraint, must see the caller's.

use std::ffi::CStr;

use crate::pg::{Oid, guc, role, spi};
use crate::schema::catalog::{CallersPath, Extension};

const OURS: [(&CStr, &str); 7] = [
    (c"search_path", "pg_catalog, pg_temp"),
    // The catalog's statistics are often stale, and each of our queries has an index.
    (c"enable_seqscan", "off"),
    (c"jit", "off"),
    (c"quote_all_identifiers", "off"),
    // Constants are printed in forms that read back the same under any settings. These two stay while
    // DDL runs, since ALTER TABLE prints and parses constraints too.
    (c"DateStyle", "ISO"),
    (c"extra_float_digits", "3"),
    // An attempt that is undone ends in an error, which must not end the connection.
    (c"exit_on_error", "off"),
];

pub struct Session {
    /// The caller's values of the first of [`OURS`].
    settings: [String; 4],
    pub path: CallersPath,
    pub extension: Extension,
}

impl Session {
    pub fn with<T>(work: impl FnOnce(&Self) -> T) -> T {
        let settings: [String; 4] = std::array::from_fn(|place| guc::get(OURS[place].0));
        guc::with(&OURS, || {
            let extension = Extension::read();
            work(&Self { path: CallersPath(settings[0].clone()), settings, extension })
        })
    }

    /// Runs statements as if the caller had sent them.
    pub fn run(&self, statements: &[String]) {
        self.as_caller(|| statements.iter().for_each(|statement| spi::execute(statement)));
    }

    /// Runs `work` under the caller's settings.
    pub fn as_caller<T>(&self, work: impl FnOnce() -> T) -> T {
        let callers = OURS.iter().zip(&self.settings);
        let callers: Vec<_> = callers.map(|((name, _), value)| (*name, value.as_str())).collect();
        guc::with(&callers, work)
    }

    /// For statements that evaluate a table's checks, which are its owner's code.
    pub fn run_as(&self, owner: Oid, statements: &[String]) {
        if owner == role::current() {
            self.run(statements);
        } else {
            role::restricted(owner, || self.run(statements));
        }
    }

    /// Whether the role may execute one of our public functions, such as `snowflake_reset()`.
    pub fn may_execute(&self, role: Oid, signature: &str) -> bool {
        let function = format!("{}.{signature}", self.extension.schema);
        let query = "SELECT has_function_privilege($1, $2, 'EXECUTE')";
        spi::one(query, &[role.into(), (&function).into()]) == Some(true)
    }
}
