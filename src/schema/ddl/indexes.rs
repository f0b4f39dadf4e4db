//! What an index or a statistics object loses when it is recreated.

use super::restore::{self, comment};
use crate::pg::{literal, qualified_name as name, quote};
use crate::schema::catalog::indexes::Index;
use crate::schema::catalog::{Details, Model};

/// ALTER TABLE forgets some things. Of a partition's part of an index it forgets everything, even
/// the name.
pub fn after_retyping(model: &Model) -> Vec<String> {
    let (mut renames, mut others) = (Vec::new(), Vec::new());
    for index in &model.indexes {
        let Some(details) = model.details.get(&index.id) else { continue };
        others.extend(restore::index_targets(details));
        if let Some(root) = index.root {
            let (target, relation) = (format!("ALTER INDEX {}", name(index.id)), &details.relation);
            renames.push([root, index.table, index.id].map(name));
            others.extend(roles_and_comments(index, details));
            let options = relation.options.as_ref().filter(|_| relation.kind == 'i');
            others.extend(options.map(|options| format!("{target} SET ({options})")));
            let space = relation.tablespace.as_ref();
            others.extend(space.map(|space| format!("{target} SET TABLESPACE {space}")));
        }
    }
    for object in model.statistics.iter().filter(|object| object.is_callers) {
        let alter = format!("ALTER STATISTICS {}", object.name);
        others.push(format!("{alter} OWNER TO {}", object.owner));
        others.extend(object.target.map(|target| format!("{alter} SET STATISTICS {target}")));
    }
    renames.sort();
    others.sort();
    rename_parts(&renames).into_iter().chain(others).collect()
}

fn roles_and_comments(index: &Index, details: &Details) -> impl Iterator<Item = String> {
    let (table, quoted) = (name(index.table), quote(&index.name));
    let alter = |change| format!("ALTER TABLE {table} {change} {quoted}");
    let statements = [
        index.is_replica_identity.then(|| alter("REPLICA IDENTITY USING INDEX")),
        index.is_clustered.then(|| alter("CLUSTER ON")),
        comment(&format!("INDEX {}", name(index.id)), &details.relation.comment),
        comment(&format!("CONSTRAINT {quoted} ON {table}"), &index.constraint_comment),
    ];
    statements.into_iter().flatten()
}

/// PostgreSQL chooses the name of a partition's part of an index, so only a query can find it. Another
/// new index may have been given the wanted name, and gets its own in its turn.
const RENAMING: &str = "LOOP
    own := indexrelid FROM pg_catalog.pg_index, pg_catalog.pg_partition_ancestors(indexrelid)
        WHERE (indrelid, relid) OPERATOR(pg_catalog.=) (part::pg_catalog.regclass, root::pg_catalog.regclass);
    other := indexrelid FROM pg_catalog.pg_index WHERE indexrelid OPERATOR(pg_catalog.=) pg_catalog.to_regclass(wanted);
    CONTINUE WHEN own OPERATOR(pg_catalog.=) other;
    IF other IS NOT NULL THEN EXECUTE pg_catalog.format('ALTER INDEX %s RENAME TO renamed_%s', other, other::pg_catalog.oid); END IF;
    EXECUTE pg_catalog.format('ALTER INDEX %s RENAME TO %I', own, (pg_catalog.parse_ident(wanted))[2]);
END LOOP";

/// Each item is a partitioned index, a partition, and the name for its part of that index. All are qualified.
pub fn rename_parts(items: &[[String; 3]]) -> Option<String> {
    let row = |names: &[String; 3]| names.each_ref().map(|it| literal(it)).join(", ");
    let rows = items.iter().map(row).reduce(|rows, next| rows + "),\n    (" + &next)?;
    let head = "DECLARE root pg_catalog.text; part pg_catalog.text; wanted pg_catalog.text; own pg_catalog.regclass; other pg_catalog.regclass;";
    let body =
        format!("{head}\nBEGIN FOR root, part, wanted IN VALUES\n    ({rows})\n{RENAMING}; END");
    Some(format!("DO {}", restore::dollar_quoted(&body)))
}
