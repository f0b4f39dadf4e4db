//! What goes on using a key's old sequence, or fills the key in place of the new default.

use crate::pg::Oid;
use crate::pg::catalog::{self, qualified_name as name, types};
use crate::pg::nodes::tree::{Kind, Tree};
use crate::pg::spi::{self, StoredTree, record};
use crate::schema::catalog::holders::Sequence;
use crate::schema::catalog::links::Column;
use crate::schema::catalog::parts::Part;
use crate::schema::catalog::routines::Routine;
use crate::schema::check::statements::{Statement, calls};
use crate::schema::finding::{Certainty, Finding, Severity};
use crate::schema::lexer::{self, Class, Token};

record! {
    struct User {
        object: String,
        /// For a column's default.
        table: Option<Oid>,
        column: Option<String>,
        tree: Option<StoredTree>,
    }
}

const USERS: &str = "
    SELECT pg_describe_object(classid, objid, 0) AS object, adrelid AS table, attname AS column,
        coalesce(adbin, ev_action, prosqlbody) AS tree
    FROM pg_depend
    LEFT JOIN pg_attrdef d ON ('pg_attrdef'::regclass, d.oid) = (classid, objid)
    LEFT JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum)
    LEFT JOIN pg_rewrite r ON ('pg_rewrite'::regclass, r.oid) = (classid, objid)
    LEFT JOIN pg_proc p ON ('pg_proc'::regclass, p.oid) = (classid, objid)
    WHERE (refclassid, refobjid, deptype) = ('pg_class'::regclass, $1, 'n')";

fn reader(certainty: Certainty, object: &str) -> Finding {
    let hint =
        "Use INSERT ... RETURNING, or snowflake_lastval(), in place of currval() and lastval().";
    Severity::Breaks(certainty).that(
        object,
        "reads the old sequence, and would attach rows to the wrong parent",
        hint,
    )
}

fn drawer(certainty: Certainty, object: &str, sequence: Oid) -> Finding {
    let problem = format!("goes on drawing from the old sequence {}", name(sequence));
    Severity::Breaks(certainty).that(
        object,
        &problem,
        "Call snowflake_nextval() there, or leave the key to its default.",
    )
}

/// `heirs` are the tables whose copy of the key gets the new default too.
pub fn stored_users(key: Column, heirs: &[Oid], sequence: &Sequence) -> Vec<Finding> {
    let finding = |user: User| {
        let is_replaced = user.table.is_some_and(|table| heirs.contains(&table))
            && user.column == Some(key.name());
        let trees = user.tree.iter().flat_map(StoredTree::read);
        let is_nextval = |function| {
            types::is_built_in(function)
                && types::function_name(function).as_deref() == Some("nextval")
        };
        let draws =
            trees.into_iter().any(|tree| tree.any(|node| node.function().is_some_and(is_nextval)));
        let finding = if draws {
            drawer(Certainty::Shown, &user.object, sequence.id)
        } else {
            reader(Certainty::Shown, &user.object)
        };
        (!is_replaced).then_some(finding)
    };
    spi::select(USERS, &[sequence.id.into()]).into_iter().filter_map(finding).collect()
}

/// A default that calls `lastval()`, or names the sequence as text, has no recorded dependency.
pub fn in_default(sequences: &[Sequence], default: &Part) -> Option<Finding> {
    let names_one = |node: &Tree| match &node.kind {
        Kind::Constant(Some(text)) => {
            let name = lexer::tokens(text).pop().map(|token| token.text);
            sequences.iter().any(|sequence| Some(catalog::name_of(sequence.id)) == name)
        }
        _ => false,
    };
    let reads = |node: &Tree| match node.function().and_then(types::function_name).as_deref() {
        Some("lastval") => true,
        Some("currval") => node.any(names_one),
        _ => false,
    };
    default
        .trees()
        .iter()
        .any(|tree| tree.any(reads))
        .then(|| reader(Certainty::Shown, &default.object()))
}

pub fn in_routine(
    key: Column,
    heirs: &[Oid],
    sequences: &[Sequence],
    routine: &Routine,
    statements: &[Statement],
) -> Option<Finding> {
    let (object, is_trigger) =
        (routine.object(), routine.triggered_by.iter().any(|table| heirs.contains(table)));
    if is_trigger && statements.iter().any(|statement| fills(statement, &key.name())) {
        let problem = format!("fills {} itself, in place of the new default", key.label());
        let hint = "Drop the trigger, or have it call snowflake_nextval().";
        return Some(Severity::Breaks(Certainty::Likely).that(&object, &problem, hint));
    }
    let inserts = || {
        statements
            .iter()
            .filter_map(Statement::insert)
            .any(|insert| insert.tables.iter().any(|it| heirs.contains(it)))
    };
    statements.iter().flat_map(|statement| calls(&statement.tokens)).find_map(
        |(function, arguments)| {
            // The sequence's name, or the table's as pg_get_serial_sequence takes it.
            let named = arguments[0]
                .iter()
                .find(|token| token.class == Class::String)
                .map(|token| lexer::tokens(&token.text));
            let named = named.as_ref().and_then(|tokens| tokens.last()).and_then(Token::name);
            let is_named = |relation| named == Some(&catalog::name_of(relation));
            let sequence =
                sequences.iter().find(|sequence| is_named(sequence.id) || is_named(key.table));
            match function {
                "nextval" => Some(drawer(Certainty::Likely, &object, sequence?.id)),
                "currval" => sequence.map(|_| reader(Certainty::Likely, &object)),
                "lastval" => (is_trigger || inserts()).then(|| reader(Certainty::Likely, &object)),
                _ => None,
            }
        },
    )
}

/// Whether it gives `NEW`'s key a value that is neither one of our IDs nor the old one.
fn fills(statement: &Statement, column: &str) -> bool {
    let targets = statement.assignment().map_or_else(|| statement.into(), |(names, _)| vec![names]);
    let is_harmless = |token: &Token| {
        token.is_any(&["old", "snowflake_nextval", "snowflake_next_id", "returning"])
    };
    targets.contains(&vec!["new", column]) && !statement.tokens.iter().any(is_harmless)
}
