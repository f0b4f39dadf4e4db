//! An *attachment* is a trigger, rule, policy or published table: a part that keeps a column from
//! changing its type, and that can be dropped and recreated.

use super::parts::{Part, PartKind};
use super::print::{self, CallersPath};
use crate::pg::{Oid, catalog, record, spi};

record! {
    /// A trigger, or its copy on a partition.
    pub struct TriggerCopy {
        table: Oid,
        state: char,
        comment: Option<String>,
        constraint_comment: Option<String>,
    }

    pub struct Policy {
        is_permissive: bool,
        command: Option<String>,
        roles: String,
    }
}

const TRIGGER_COPIES: &str = "
    WITH RECURSIVE copy AS (
        SELECT * FROM pg_trigger WHERE oid = $1
        UNION ALL
        SELECT t.* FROM copy JOIN pg_inherits ON inhparent = tgrelid
        JOIN pg_trigger t ON (t.tgrelid, t.tgparentid) = (inhrelid, copy.oid)
    )
    SELECT tgrelid AS table, tgenabled AS state, obj_description(oid, 'pg_trigger') AS comment,
        obj_description(tgconstraint, 'pg_constraint') AS constraint_comment
    FROM copy ORDER BY oid <> $1, tgrelid";

const POLICY: &str = "
    SELECT polpermissive AS is_permissive,
        CASE polcmd WHEN 'r' THEN 'SELECT' WHEN 'a' THEN 'INSERT' WHEN 'w' THEN 'UPDATE'
            WHEN 'd' THEN 'DELETE' END AS command,
        (SELECT string_agg(CASE role WHEN 0 THEN 'PUBLIC' ELSE role::regrole::text END, ', ')
         FROM unnest(polroles) role) AS roles
    FROM pg_policy WHERE oid = $1";

const PUBLISHER: &str = "SELECT pubowner FROM pg_publication_rel r JOIN pg_publication p ON p.oid = prpubid WHERE r.oid = $1";

#[derive(PartialEq)]
pub struct Attachment {
    pub part: Part,
    pub owner: Oid,
    /// The CREATE statement of a trigger or rule, and otherwise the part's condition and body.
    pub printed: [Option<String>; 2],
    pub copies: Vec<TriggerCopy>,
    pub policy: Option<Policy>,
}

impl Attachment {
    /// `None` for another kind of part.
    pub fn read(path: &CallersPath, part: &Part) -> Option<Self> {
        let id = [part.id.into()];
        let (mut owner, mut copies, mut policy) = (catalog::owner_of(part.host), Vec::new(), None);
        match part.kind {
            PartKind::Trigger if !part.is_copy => copies = spi::select(TRIGGER_COPIES, &id),
            PartKind::Policy => policy = spi::one(POLICY, &id),
            PartKind::Publication => owner = spi::one(PUBLISHER, &id),
            PartKind::Rule => {}
            _ => return None,
        }
        let printed = path.during(|| match part.kind {
            PartKind::Trigger => [Some(print::trigger(part.id)), None],
            PartKind::Rule => [Some(print::rule(part.id)), None],
            _ => [part.print_condition(), part.print_body()],
        });
        Some(Self { part: part.clone(), owner: owner?, printed, copies, policy })
    }
}
