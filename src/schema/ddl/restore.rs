//! Statements that give a new object the comments, options and privileges of the old one.

use crate::pg::catalog;
use crate::pg::sys::text::literal;
use crate::pg::xact::guc;
use crate::schema::catalog::relations::{Attribute, Details, Grant};

/// `target` is as COMMENT ON takes it.
pub fn comment(target: &str, text: &Option<String>) -> Option<String> {
    Some(format!("COMMENT ON {target} IS {}", literal(text.as_ref()?)))
}

/// How a trigger or a rule gets a state other than the usual one.
pub fn state_change(state: char) -> Option<&'static str> {
    match state {
        'D' => Some("DISABLE"),
        'R' => Some("ENABLE REPLICA"),
        'A' => Some("ENABLE ALWAYS"),
        _ => None,
    }
}

/// A string literal that shows its text as it is.
pub fn dollar_quoted(text: &str) -> String {
    let mut tags = (0..).map(|count| format!("${}$", "w".repeat(count)));
    let tag = tags.find(|tag| !format!("{text}$").contains(tag)).expect("the text is finite");
    format!("{tag}{text}{tag}")
}

/// What follows `ALTER COLUMN name`.
pub fn column_settings(column: &Attribute) -> impl Iterator<Item = String> {
    let settings = [
        column.statistics_target.map(|target| format!("SET STATISTICS {target}")),
        column.options.as_ref().map(|options| format!("SET ({options})")),
    ];
    settings.into_iter().flatten()
}

/// The statistics targets of an index's expressions.
pub fn index_targets(index: &Details) -> impl Iterator<Item = String> {
    index.attributes.iter().filter_map(|column| {
        let (name, target) = (catalog::qualified_name(column.relation), column.statistics_target?);
        Some(format!("ALTER INDEX {name} ALTER COLUMN {} SET STATISTICS {target}", column.number))
    })
}

/// Revokes what default privileges will add, and then grants in the old order.
pub fn privileges(details: &Details) -> Vec<String> {
    let Details { relation, .. } = details;
    if relation.unwanted.is_empty() {
        return grants(details, |grant| grant.column != 0);
    }
    let name = catalog::qualified_name(relation.id);
    let revoke = format!("REVOKE ALL ON {name} FROM {}", relation.unwanted.join(", "));
    [vec![revoke], grants(details, |_| true)].concat()
}

/// Each is made by the role that made it first.
pub fn grants(details: &Details, is_wanted: impl Fn(&Grant) -> bool) -> Vec<String> {
    let mut statements = Vec::new();
    for grant in details.grants.iter().filter(|grant| is_wanted(grant)) {
        let column = details.attributes.iter().find(|column| column.number == grant.column);
        let column = column.map(|column| format!(" ({})", column.name)).unwrap_or_default();
        let privileges: Vec<_> =
            grant.privileges.iter().map(|right| format!("{right}{column}")).collect();
        let statement = format!(
            "GRANT {} ON {} TO {}{}",
            privileges.join(", "),
            catalog::qualified_name(grant.relation),
            grant.grantee,
            if grant.is_grantable { " WITH GRANT OPTION" } else { "" },
        );
        match &grant.grantor {
            None => statements.push(statement),
            Some(grantor) => statements.extend([
                format!("SET LOCAL ROLE {grantor}"),
                statement,
                format!("SET LOCAL ROLE {}", literal(&guc::get(c"role"))),
            ]),
        }
    }
    statements
}
