//! What a constraint loses when ALTER TABLE recreates it.

use super::restore::{comment, dollar_quoted, state_change};
use crate::pg::{literal, qualified_name as name};
use crate::schema::catalog::{Model, QuietTrigger};

pub fn after_retyping(model: &Model) -> Vec<String> {
    let mut statements = Vec::new();
    for copy in model.inherited.iter().filter(|copy| !copy.is_local) {
        let table = name(copy.table);
        let rename =
            format!("ALTER TABLE {table} RENAME CONSTRAINT {} TO {}", copy.root_name, copy.name);
        statements.extend((copy.kind == 'f' && copy.name != copy.root_name).then_some(rename));
        // PostgreSQL refuses to rename an inherited NOT NULL.
        let own = if copy.kind == 'n' { &copy.root_name } else { &copy.name };
        statements.extend(comment(&format!("CONSTRAINT {own} ON {table}"), &copy.comment));
    }
    statements.extend(model.quiet_triggers.iter().filter_map(trigger_state));
    statements
}

/// A foreign key's trigger is named after its OID, which is not known beforehand.
fn trigger_state(trigger: &QuietTrigger) -> Option<String> {
    let [table, other, constraint, function] =
        [&name(trigger.table), &name(trigger.other_table), &trigger.constraint, &trigger.function]
            .map(|it| literal(it));
    let change = state_change(trigger.state)?;
    let change = literal(&format!("ALTER TABLE ONLY {} {change} TRIGGER ", name(trigger.table)));
    let body = format!(
        "BEGIN EXECUTE pg_catalog.concat({change}, pg_catalog.quote_ident(tgname)) \
         FROM pg_catalog.pg_trigger JOIN pg_catalog.pg_constraint k ON k.oid OPERATOR(pg_catalog.=) tgconstraint \
         WHERE (tgrelid, tgconstrrelid, conname, tgfoid) OPERATOR(pg_catalog.=) \
         ({table}::pg_catalog.regclass, {other}::pg_catalog.regclass, {constraint}, {function}::pg_catalog.regproc); END"
    );
    Some(format!("DO {}", dollar_quoted(&body)))
}
