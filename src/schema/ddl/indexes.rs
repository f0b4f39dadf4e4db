//! What an index or a statistics object loses when it is made anew.

use super::restore::{self, comment};
use crate::pg::catalog::qualified_name as name;
use crate::pg::sys::text::{literal, quote};
use crate::pg::{Oid, spi};
use crate::schema::catalog::Model;
use crate::schema::catalog::indexes::{Index, Statistics};
use crate::schema::catalog::relations::Details;

/// ALTER TABLE forgets some things. Of a partition's part of an index it forgets everything, even
/// the name.
pub fn after_retyping(model: &Model) -> Vec<String> {
    let (mut renames, mut others) = (Vec::new(), Vec::new());
    for index in &model.indexes {
        let Some(details) = model.details.get(&index.id) else { continue };
        others.extend(restore::index_targets(details));
        if let Some(root) = index.root {
            let (target, relation) = (format!("ALTER INDEX {}", name(index.id)), &details.relation);
            renames.push(call_rename(root, &name(index.table), &index.name));
            others.extend(roles_and_comments(index, details));
            let options = relation.options.as_ref().filter(|_| relation.kind == 'i');
            others.extend(options.map(|options| format!("{target} SET ({options})")));
            others.extend(
                relation
                    .tablespace
                    .as_ref()
                    .map(|space| format!("{target} SET TABLESPACE {space}")),
            );
        }
    }
    others.extend(
        model.statistics.iter().filter(|object| object.is_callers).flat_map(owner_and_target),
    );
    renames.sort();
    others.sort();
    [renames, others].concat()
}

pub fn roles_and_comments(index: &Index, details: &Details) -> impl Iterator<Item = String> {
    let (table, quoted) = (name(index.table), quote(&index.name));
    let statements = [
        index
            .is_replica_identity
            .then(|| format!("ALTER TABLE {table} REPLICA IDENTITY USING INDEX {quoted}")),
        index.is_clustered.then(|| format!("ALTER TABLE {table} CLUSTER ON {quoted}")),
        comment(&format!("INDEX {}", name(index.id)), &details.relation.comment),
        comment(&format!("CONSTRAINT {quoted} ON {table}"), &index.constraint_comment),
    ];
    statements.into_iter().flatten()
}

pub fn owner_and_target(object: &Statistics) -> impl Iterator<Item = String> {
    let changes = [
        Some(format!("OWNER TO {}", object.owner)),
        object.target.map(|target| format!("SET STATISTICS {target}")),
    ];
    changes.into_iter().flatten().map(|change| format!("ALTER STATISTICS {} {change}", object.name))
}

/// Names the part of a partitioned index that is on one partition. No plain DDL can, since the name
/// that PostgreSQL chooses for it is not known beforehand.
pub fn call_rename(root: Oid, partition: &str, new_name: &str) -> String {
    let arguments = [literal(&name(root)), literal(partition), literal(new_name)].join(", ");
    format!("SELECT snowflake_internal.rename_partition_index({arguments})")
}

const PART_AND_NAMESAKE: &str = "
    SELECT own.oid, namesake.oid
    FROM pg_index JOIN pg_class own ON own.oid = indexrelid
    LEFT JOIN pg_class namesake ON (namesake.relnamespace, namesake.relname) = (own.relnamespace, $3::name)
        AND namesake.relkind IN ('i', 'I')
    WHERE indrelid = $2 AND own.relname <> $3::name
        AND $1 IN (SELECT relid FROM pg_partition_ancestors(indexrelid))";

/// The statements of that call. Another new index may have been given the name, and gets its own
/// in its turn.
pub fn rename(root: Oid, partition: Oid, new_name: &str) -> Vec<String> {
    let found = spi::select::<(Oid, Option<Oid>)>(
        PART_AND_NAMESAKE,
        &[root.into(), partition.into(), new_name.into()],
    );
    let statements = found.into_iter().flat_map(|(own, namesake)| {
        [
            namesake.map(|other| {
                format!("ALTER INDEX {} RENAME TO renamed_{}", name(other), other.to_u32())
            }),
            Some(format!("ALTER INDEX {} RENAME TO {}", name(own), quote(new_name))),
        ]
    });
    statements.flatten().collect()
}
