//! Recreating a view.

use super::restore::{self, comment};
use crate::pg::{Oid, qualified_name as name, quote};
use crate::schema::catalog::{Model, View, view_keyword};

pub fn drop(view: &View) -> String {
    format!("DROP {} {}", view_keyword(view.id), name(view.id))
}

/// A materialized view is made empty, so that its query and its indexes' expressions first run
/// when it has its owner.
pub fn create(model: &Model, view: &View) -> Vec<String> {
    let Some(details) = model.details.get(&view.id) else { return Vec::new() };
    let (relation, keyword, own_name) = (&details.relation, view_keyword(view.id), name(view.id));
    let (target, is_materialized) = (format!("{keyword} {own_name}"), relation.kind == 'm');
    let temporary = if relation.is_temporary { "TEMP " } else { "" };
    let storage = restore::storage(relation.access_method.as_ref(), relation.options.as_ref());
    let data = if is_materialized { "\nWITH NO DATA" } else { "" };
    let mut statements = vec![
        format!("CREATE {temporary}{target}{storage} AS\n{}{data}", view.query),
        format!("ALTER {target} OWNER TO {}", relation.owner),
    ];

    let [mut indexes, mut placing, mut settings, mut comments] = <[Vec<String>; 4]>::default();
    let moved = |target: &str, space: &Option<String>| {
        Some(format!("ALTER {target} SET TABLESPACE {}", space.as_ref()?))
    };
    placing.extend(moved(&target, &relation.needed_tablespace).filter(|_| is_materialized));
    comments.extend(comment(&target, &relation.comment));
    for (index, definition) in &view.indexes {
        let Some(own) = model.details.get(&index.id) else { continue };
        let index_target = format!("INDEX {}", name(index.id));
        indexes.push(definition.clone());
        placing.extend(moved(&index_target, &own.relation.needed_tablespace));
        let cluster = format!("ALTER {target} CLUSTER ON {}", quote(&index.name));
        placing.extend(index.is_clustered.then_some(cluster));
        settings.extend(restore::index_targets(own));
        comments.extend(comment(&index_target, &own.relation.comment));
    }
    for column in &details.attributes {
        let default = view.defaults.iter().find(|(number, _)| *number == column.number);
        let changes = [
            column.statistics_target.map(|target| format!("STATISTICS {target}")),
            column.options.as_ref().map(|options| format!("({options})")),
            default.map(|(_, default)| format!("DEFAULT {default}")),
            column.storage.as_ref().map(|storage| format!("STORAGE {storage}")),
            column.compression.as_ref().map(|method| format!("COMPRESSION {method}")),
        ];
        let changes = changes.into_iter().take(if is_materialized { 5 } else { 3 }).flatten();
        let name = &column.name;
        settings.extend(changes.map(|it| format!("ALTER {target} ALTER COLUMN {name} SET {it}")));
        comments.extend(comment(&format!("COLUMN {own_name}.{name}"), &column.comment));
    }
    for mut group in [indexes, placing, settings, comments] {
        group.sort();
        statements.extend(group);
    }
    statements.extend(restore::privileges(details));
    statements
}

pub fn refresh(view: Oid) -> [String; 2] {
    [format!("REFRESH MATERIALIZED VIEW {}", name(view)), format!("ANALYZE {}", name(view))]
}
