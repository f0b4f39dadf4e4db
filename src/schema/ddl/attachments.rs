//! Recreating a trigger, rule, policy or published table.

use super::restore::{comment, state_change};
use crate::pg::{Oid, qualified_name as name};
use crate::schema::catalog::{Attachment, Part, PartKind};

fn target(part: &Part, keyword: &str, table: Oid) -> String {
    format!("{keyword} {} ON {}", part.quoted(), name(table))
}

pub fn drop(Attachment { part, .. }: &Attachment) -> String {
    match part.kind {
        PartKind::Publication => publication(part, "DROP"),
        kind => format!("DROP {}", target(part, &kind.keyword(), part.host)),
    }
}

pub fn create(attachment: &Attachment) -> Vec<String> {
    let Attachment { part, printed: [first, second], copies, policy, .. } = attachment;
    let own_target = target(part, &part.kind.keyword(), part.host);
    let clause = |keyword, text: &Option<String>| Some(format!("{keyword} ({})", text.as_ref()?));
    let joined = |all: &[Option<String>]| all.iter().flatten().cloned().reduce(|a, b| a + " " + &b);
    let own_comment = comment(&own_target, &part.comment);
    let statements = match (part.kind, policy) {
        (PartKind::Trigger, _) => {
            let states = copies.iter().map(|copy| state(part, copy.table, copy.state));
            let comments = copies.iter().flat_map(|copy| {
                [
                    comment(&target(part, "TRIGGER", copy.table), &copy.comment),
                    comment(&target(part, "CONSTRAINT", copy.table), &copy.constraint_comment),
                ]
            });
            [first.clone()].into_iter().chain(states).chain(comments).collect()
        }
        (PartKind::Policy, Some(policy)) => vec![
            joined(&[
                Some(format!("CREATE {own_target}")),
                (!policy.is_permissive).then(|| "AS RESTRICTIVE".into()),
                policy.command.as_ref().map(|command| format!("FOR {command}")),
                Some(format!("TO {}", policy.roles)),
                clause("USING", first),
                clause("WITH CHECK", second),
            ]),
            own_comment,
        ],
        (PartKind::Publication, _) => {
            let columns = part.columns.iter().map(|&number| part.column(number).quoted());
            let columns = columns.reduce(|a, b| a + ", " + &b).map(|list| format!("({list})"));
            vec![joined(&[Some(publication(part, "ADD")), columns, clause("WHERE", first)])]
        }
        _ => vec![first.clone(), state(part, part.host, part.state), own_comment],
    };
    statements.into_iter().flatten().collect()
}

fn state(part: &Part, table: Oid, state: char) -> Option<String> {
    let (change, keyword) = (state_change(state)?, part.kind.keyword());
    Some(format!("ALTER TABLE ONLY {} {change} {keyword} {}", name(table), part.quoted()))
}

fn publication(part: &Part, verb: &str) -> String {
    format!("ALTER PUBLICATION {} {verb} TABLE ONLY {}", part.quoted(), name(part.host))
}
