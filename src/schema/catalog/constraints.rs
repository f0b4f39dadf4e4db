//! What ALTER TABLE forgets of the constraints that it recreates.

use crate::pg::{Oid, record};

record! {
    /// A check, foreign key or NOT NULL that a table has from its parent.
    pub struct Inherited {
        id: Oid,
        table: Oid,
        kind: char,
        /// Quoted, as is the next.
        name: String,
        /// The name of the topmost original, which a new copy gets.
        root_name: String,
        /// Whether the table has declared it too.
        is_local: bool,
        comment: Option<String>,
    }

    /// A trigger of a foreign key that is not enabled as usual.
    pub struct QuietTrigger {
        table: Oid,
        other_table: Oid,
        constraint: String,
        function: String,
        state: char,
    }
}

pub(super) const INHERITED: &str = "
    WITH RECURSIVE lineage AS (
        SELECT k.oid AS id, conrelid AS host, conname AS name, conparentid AS parent, contype AS kind, attname, 0 AS depth
        FROM unnest($1, $2) wanted (relation, number) JOIN pg_attribute ON (attrelid, attnum) = (relation, number)
        JOIN pg_constraint k ON conrelid = relation AND number = ANY (conkey) AND contype IN ('c', 'f', 'n') AND coninhcount > 0
        UNION ALL
        SELECT id, conrelid, conname, conparentid, kind, l.attname, depth + 1
        FROM lineage l JOIN pg_inherits ON inhrelid = host JOIN pg_attribute a ON (attrelid, a.attname) = (inhparent, l.attname)
        JOIN pg_constraint k ON (conrelid, contype) = (inhparent, kind)
            AND CASE kind WHEN 'f' THEN k.oid = parent WHEN 'n' THEN conkey[1] = attnum ELSE conname = name END
    )
    SELECT DISTINCT ON (id) id, conrelid AS table, kind, quote_ident(conname) AS name, quote_ident(name) AS root_name,
        conislocal AS is_local, obj_description(id, 'pg_constraint') AS comment
    FROM lineage JOIN pg_constraint ON oid = id WHERE depth > 0 ORDER BY id, depth DESC";

pub(super) const QUIET_TRIGGERS: &str = "
    SELECT tgrelid AS table, tgconstrrelid AS other_table, conname AS constraint, tgfoid::regproc::text AS function,
        tgenabled AS state
    FROM unnest($1) wanted JOIN pg_constraint k ON k.oid = wanted JOIN pg_trigger t ON tgconstraint = wanted
    WHERE tgenabled <> 'O' ORDER BY t.oid";
