//! Users' functions and procedures.

use std::collections::HashSet;

use crate::pg::spi::{self, StoredTree, record};
use crate::pg::sys::wait;
use crate::pg::{Oid, catalog};
use crate::schema::lexer::{self, Class, Token};

record! {
    pub struct Routine {
        id: Oid,
        name: String,
        signature: String,
        language: String,
        source: String,
        /// An SQL-standard body, in place of a source.
        tree: Option<StoredTree>,
        /// Of all its arguments, OUT ones too.
        types: Vec<Oid>,
        /// Empty if all are IN, and if none has a name.
        modes: Vec<char>,
        names: Vec<String>,
        result: Oid,
        is_callers: bool,
        is_of_extension: bool,
        /// A clause of ALTER ROUTINE that changes nothing.
        idle_change: String,
        /// The relations whose triggers call it.
        triggered_by: Vec<Oid>,
        /// What those triggers call their transition tables.
        transition_tables: Vec<String>,
    }
}

const SOURCES: &str = "
    SELECT p.oid, prosrc FROM pg_proc p JOIN pg_language l ON l.oid = prolang
    WHERE p.oid >= 16384 AND lanname NOT IN ('c', 'internal') AND prosrc <> ''
        AND pronamespace::regnamespace::text NOT IN ('pg_catalog', 'information_schema', 'snowflake_internal')
        AND NOT pg_is_other_temp_schema(pronamespace)";

const LINKED: &str = "
    SELECT tgfoid FROM unnest($1) wanted JOIN pg_trigger ON tgrelid = wanted AND NOT tgisinternal
    UNION SELECT objid FROM unnest($1) wanted JOIN pg_class c ON c.oid = wanted
    JOIN pg_depend ON (refclassid, refobjid, classid) = ('pg_type'::regclass, reltype, 'pg_proc'::regclass)";

const ROUTINES: &str = "
    SELECT p.oid AS id, proname AS name, p.oid::regprocedure::text AS signature, lanname AS language,
        prosrc AS source, prosqlbody AS tree, coalesce(proallargtypes, proargtypes::oid[]) AS types,
        proargmodes AS modes, proargnames AS names, prorettype AS result,
        pg_has_role(proowner, 'USAGE') AS is_callers,
        EXISTS (SELECT FROM pg_depend WHERE (classid, objid, deptype) = (p.tableoid, p.oid, 'e')) AS is_of_extension,
        CASE WHEN prokind <> 'p' THEN 'COST ' || procost
            WHEN prosecdef THEN 'SECURITY DEFINER' ELSE 'SECURITY INVOKER' END AS idle_change,
        triggered_by, transition_tables
    FROM unnest($1) wanted JOIN pg_proc p ON p.oid = wanted JOIN pg_language l ON l.oid = prolang, LATERAL (
        SELECT array_agg(DISTINCT tgrelid), array_remove(array_agg(DISTINCT tgoldtable) || array_agg(DISTINCT tgnewtable), NULL)
        FROM pg_depend JOIN pg_trigger t ON (t.tableoid, t.oid) = (classid, objid)
        WHERE (refclassid, refobjid) = (p.tableoid, p.oid)
    ) triggers (triggered_by, transition_tables)
    WHERE lanname NOT IN ('c', 'internal') ORDER BY signature";

impl Routine {
    pub fn read(ids: &[Oid]) -> Vec<Self> {
        if ids.is_empty() { Vec::new() } else { spi::select(ROUTINES, &[ids.into()]) }
    }

    /// Those whose text names one of the relations, that their triggers call, or that take or give their rows.
    pub fn around(relations: &[Oid]) -> Vec<Self> {
        if relations.is_empty() {
            return Vec::new();
        }
        let names: HashSet<_> =
            relations.iter().map(|relation| catalog::name_of(*relation)).collect();
        // Most functions can be ruled out without the lexer.
        let hints: HashSet<_> = names
            .iter()
            .map(|name| words(&name.to_ascii_lowercase()).next().map(String::from))
            .collect();
        let is_named = |source: &str| {
            wait::check_for_interrupts();
            let may_be = hints.contains(&None)
                || words(&source.to_ascii_lowercase())
                    .any(|word| hints.contains(&Some(word.into())));
            may_be
                && with_strings(source)
                    .iter()
                    .filter_map(Token::name)
                    .any(|name| names.contains(name))
        };
        let named = spi::select::<(Oid, String)>(SOURCES, &[])
            .into_iter()
            .filter(|(_, source)| is_named(source));
        let mut ids: HashSet<Oid> = spi::select(LINKED, &[relations.into()]).into_iter().collect();
        ids.extend(named.map(|(id, _)| id));
        Self::read(&Vec::from_iter(ids))
    }

    pub fn object(&self) -> String {
        format!("function {}", self.signature)
    }

    /// The types of its OUT arguments, or else that of its result.
    pub fn results(&self) -> Vec<Oid> {
        let outputs = self.types.iter().zip(&self.modes).filter(|(_, mode)| "obt".contains(**mode));
        Some(outputs.map(|(sql_type, _)| *sql_type).collect::<Vec<_>>())
            .filter(|it| !it.is_empty())
            .unwrap_or(vec![self.result])
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

/// The tokens of a body, and those in its strings, which may be dynamic SQL.
fn with_strings(source: &str) -> Vec<Token> {
    let opened = |token: Token| {
        if token.class == Class::String { lexer::tokens(&token.text) } else { vec![token] }
    };
    lexer::tokens(source).into_iter().flat_map(opened).collect()
}
