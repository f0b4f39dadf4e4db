//! Statements that give a new object the comments, options and privileges of the old one.

use crate::pg::{catalog, guc, literal};
use crate::schema::catalog::Details;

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

/// The access method and the options, as they go into CREATE TABLE.
pub fn storage(method: Option<&String>, options: Option<&String>) -> String {
    let method = method.map(|method| format!(" USING {method}")).unwrap_or_default();
    method + &options.map(|options| format!(" WITH ({options})")).unwrap_or_default()
}

/// The statistics targets of an index's expressions.
pub fn index_targets(index: &Details) -> impl Iterator<Item = String> {
    index.attributes.iter().filter_map(|column| {
        let (name, target) = (catalog::qualified_name(column.relation), column.statistics_target?);
        Some(format!("ALTER INDEX {name} ALTER COLUMN {} SET STATISTICS {target}", column.number))
    })
}

/// Revokes what default privileges will add. It then grants in the old order, and as the old grantors.
pub fn privileges(details: &Details) -> Vec<String> {
    let (name, unwanted) =
        (catalog::qualified_name(details.relation.id), &details.relation.unwanted);
    let revoke = format!("REVOKE ALL ON {name} FROM {}", unwanted.join(", "));
    let mut statements = Vec::from_iter((!unwanted.is_empty()).then_some(revoke));
    for grant in details.grants.iter().filter(|it| it.column != 0 || !unwanted.is_empty()) {
        let column = details.attributes.iter().find(|column| column.number == grant.column);
        let column = column.map(|column| format!(" ({})", column.name)).unwrap_or_default();
        let rights = grant.privileges.join(&format!("{column}, ")) + &column;
        let option = if grant.is_grantable { " WITH GRANT OPTION" } else { "" };
        let back = || format!("SET LOCAL ROLE {}", literal(&guc::get(c"role")));
        statements.extend(grant.grantor.as_ref().map(|role| format!("SET LOCAL ROLE {role}")));
        statements.push(format!("GRANT {rights} ON {name} TO {}{option}", grant.grantee));
        statements.extend(grant.grantor.is_some().then(back));
    }
    statements
}
