//! Users' functions and procedures.
//!
//! PostgreSQL does not track what a body in text uses, and it need not even parse. So such a body is
//! only searched for words, in one pass.

use std::collections::{HashMap, HashSet};

use super::lexer::{self, Class, Token};
use super::links::grouped;
use crate::pg::{Oid, StoredTree, catalog, record, spi};

/// A longer body is not searched.
pub const MAX_SOURCE_BYTES: u32 = 8 << 20;
/// A string may be SQL that has strings of its own.
const MAX_STRING_DEPTH: usize = 3;

record! {
    pub struct Routine {
        id: Oid,
        signature: String,
        language: String,
        source_bytes: u32,
        /// An SQL-standard body, in place of a source.
        tree: Option<StoredTree>,
        /// Of all its arguments, OUT ones too.
        types: Vec<Oid>,
        /// Empty if all are IN.
        modes: Vec<char>,
        result: Oid,
        is_callers: bool,
        is_of_extension: bool,
        /// A statement that changes nothing.
        idle_change: String,
        /// The relations whose triggers call it.
        triggered_by: Vec<Oid>,
    }

    struct Body {
        id: Oid,
        /// Its `search_path`, or else its schema.
        path: String,
        source: String,
    }
}

const WITH_SOURCES: &str = "
    SELECT p.oid, octet_length(prosrc) FROM pg_proc p JOIN pg_language l ON l.oid = prolang
    WHERE p.oid >= 16384 AND lanname NOT IN ('c', 'internal') AND prosrc <> ''
        AND pronamespace::regnamespace::text NOT IN ('pg_catalog', 'information_schema', 'snowflake_internal')
        AND NOT pg_is_other_temp_schema(pronamespace)";

const BODIES: &str = "
    SELECT oid AS id, coalesce(
            (SELECT option_value FROM pg_options_to_table(proconfig) WHERE option_name = 'search_path'),
            pronamespace::regnamespace::text) AS path,
        prosrc AS source
    FROM unnest($1) wanted JOIN pg_proc ON oid = wanted WHERE octet_length(prosrc) <= $2";

const LINKED: &str = "
    SELECT tgfoid FROM unnest($1) wanted JOIN pg_trigger ON tgrelid = wanted AND NOT tgisinternal
    UNION SELECT objid FROM unnest($1) wanted JOIN pg_class c ON c.oid = wanted
    JOIN pg_depend ON (refclassid, refobjid, classid) = ('pg_type'::regclass, reltype, 'pg_proc'::regclass)";

/// Only the modes of its arguments tell a procedure from one whose OUT arguments make the same list.
const ROUTINES: &str = "
    SELECT p.oid AS id, p.oid::regprocedure::text AS signature, lanname AS language,
        octet_length(prosrc) AS source_bytes, prosqlbody AS tree, coalesce(proallargtypes, proargtypes::oid[]) AS types,
        proargmodes AS modes, prorettype AS result, pg_has_role(proowner, 'USAGE') AS is_callers,
        EXISTS (SELECT FROM pg_depend WHERE (classid, objid, deptype) = (p.tableoid, p.oid, 'e')) AS is_of_extension,
        CASE prokind
            WHEN 'p' THEN format('ALTER PROCEDURE %s.%I(%s) SECURITY %s', pronamespace::regnamespace, proname,
                pg_get_function_identity_arguments(p.oid), CASE WHEN prosecdef THEN 'DEFINER' ELSE 'INVOKER' END)
            ELSE format('ALTER FUNCTION %s COST %s', p.oid::regprocedure, procost) END AS idle_change,
        ARRAY(SELECT tgrelid FROM pg_depend JOIN pg_trigger t ON (t.tableoid, t.oid) = (classid, objid)
              WHERE (refclassid, refobjid) = (p.tableoid, p.oid)) AS triggered_by
    FROM unnest($1) wanted JOIN pg_proc p ON p.oid = wanted JOIN pg_language l ON l.oid = prolang
    WHERE lanname NOT IN ('c', 'internal') ORDER BY signature";

/// The relations to look for, by their names.
pub struct Wanted(HashMap<String, Vec<Oid>>);

impl Wanted {
    pub fn new(relations: impl IntoIterator<Item = Oid>) -> Self {
        Self(grouped(relations.into_iter().map(|it| (catalog::name_of(it), it))))
    }

    /// A name without a schema means ours, unless the function's own path has another of that name.
    fn meant_by(&self, schema: Option<&str>, name: &str, path: &str) -> Vec<Oid> {
        let Some(candidates) = self.0.get(name) else { return Vec::new() };
        let found = match schema {
            Some(schema) => Some(catalog::relation_in(schema, name).unwrap_or_default()),
            None => lexer::tokens(path).find_map(|it| catalog::relation_in(it.name()?, name)),
        };
        candidates.iter().copied().filter(|it| found.is_none_or(|found| found == *it)).collect()
    }
}

impl Body {
    fn read(ids: &[Oid]) -> Vec<Self> {
        spi::select(BODIES, &[ids.into(), i64::from(MAX_SOURCE_BYTES).into()])
    }

    fn search(&self, wanted: &Wanted, mut visit: impl FnMut(&Token, &[Oid])) {
        let (mut last_name, mut qualifier) = (None::<String>, None::<String>);
        each_token(&self.source, MAX_STRING_DEPTH, &mut |token| {
            let schema = qualifier.take();
            let named = token.name().map(|it| wanted.meant_by(schema.as_deref(), it, &self.path));
            visit(&token, &named.unwrap_or_default());
            qualifier = last_name.take().filter(|_| token.is("."));
            last_name = token.name().is_some().then_some(token.text);
        });
    }
}

fn each_token(source: &str, depth: usize, visit: &mut dyn FnMut(Token)) {
    for token in lexer::tokens(source) {
        if token.class == Class::String && depth > 0 {
            each_token(&token.text, depth - 1, visit);
        } else {
            visit(token);
        }
    }
}

impl Routine {
    pub fn read(ids: &[Oid]) -> Vec<Self> {
        spi::select_for(ROUTINES, ids)
    }

    /// Those whose text names one of the relations or is too long to tell, that their triggers call, or
    /// that take or give their rows.
    pub fn around(relations: &[Oid]) -> Vec<Self> {
        if relations.is_empty() {
            return Vec::new();
        }
        let wanted = Wanted::new(relations.iter().copied());
        let mut ids: HashSet<Oid> = spi::select(LINKED, &[relations.into()]).into_iter().collect();
        let all: Vec<(Oid, u32)> = spi::select(WITH_SOURCES, &[]);
        ids.extend(all.iter().filter(|(_, bytes)| *bytes > MAX_SOURCE_BYTES).map(|(id, _)| id));

        // The bodies are read a megabyte at a time.
        let mut total = 0;
        let number = |&(id, bytes): &(Oid, u32)| {
            total += u64::from(bytes);
            (total >> 20, id)
        };
        let numbered: Vec<_> = all.iter().map(number).collect();
        for batch in numbered.chunk_by(|a, b| a.0 == b.0) {
            for body in Body::read(&Vec::from_iter(batch.iter().map(|(_, id)| *id))) {
                body.search(&wanted, |_, named| ids.extend((!named.is_empty()).then_some(body.id)));
            }
        }
        Self::read(&Vec::from_iter(ids))
    }

    /// Visits each token of its text and of the strings there, with the wanted relations that it names.
    pub fn search(&self, wanted: &Wanted, visit: impl FnMut(&Token, &[Oid])) {
        if let Some(body) = Body::read(&[self.id]).pop() {
            body.search(wanted, visit);
        }
    }

    pub fn object(&self) -> String {
        format!("function {}", self.signature)
    }

    /// The types of its OUT arguments, or else that of its result.
    pub fn results(&self) -> Vec<Oid> {
        let outputs = self.types.iter().zip(&self.modes).filter(|(_, mode)| "obt".contains(**mode));
        let outputs: Vec<_> = outputs.map(|(sql_type, _)| *sql_type).collect();
        if outputs.is_empty() { vec![self.result] } else { outputs }
    }
}
