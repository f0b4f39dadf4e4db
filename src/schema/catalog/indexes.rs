//! Indexes and statistics objects, beyond their definitions.

use crate::pg::{Oid, record};

record! {
    pub struct Index {
        id: Oid,
        table: Oid,
        name: String,
        /// The topmost partitioned index that it is a part of.
        root: Option<Oid>,
        is_unique: bool,
        is_valid: bool,
        is_replica_identity: bool,
        is_clustered: bool,
        /// That of the constraint that it serves: `p`, `u` or `x`.
        constraint_kind: Option<char>,
        is_deferrable: bool,
        constraint_comment: Option<String>,
    }

    pub struct Statistics {
        id: Oid,
        /// Qualified and quoted.
        name: String,
        owner: String,
        is_callers: bool,
        target: Option<i32>,
    }
}

pub(super) const INDEXES: &str = "
    SELECT indexrelid AS id, indrelid AS table, relname AS name,
        CASE WHEN relispartition THEN pg_partition_root(indexrelid)::oid END AS root,
        indisunique AS is_unique, indisvalid AS is_valid, indisreplident AS is_replica_identity,
        indisclustered AS is_clustered, contype AS constraint_kind, condeferrable AS is_deferrable,
        description AS constraint_comment
    FROM unnest($1) wanted JOIN pg_index ON indexrelid = wanted JOIN pg_class c ON c.oid = wanted
    LEFT JOIN pg_constraint k ON (conrelid, conindid) = (indrelid, indexrelid) AND contype <> 'f'
    LEFT JOIN pg_description ON (objoid, classoid) = (k.oid, 'pg_constraint'::regclass)
    ORDER BY name, id";

pub(super) const STATISTICS: &str = "
    SELECT oid AS id, format('%s.%I', stxnamespace::regnamespace, stxname) AS name,
        stxowner::regrole::text AS owner, pg_has_role(stxowner, 'USAGE') AS is_callers,
        nullif(stxstattarget, -1) AS target
    FROM pg_statistic_ext WHERE oid = ANY ($1) ORDER BY name";
