//! What takes a table's columns by their positions. A swap changes those, and it would mix the
//! columns up with no error.

use crate::pg::Oid;
use crate::pg::catalog::types::{self, Type};
use crate::pg::catalog::{self};
use crate::pg::nodes::tree::{Kind, Query, SourceKind, Tree};
use crate::pg::spi::{self, StoredTree, record};
use crate::schema::catalog::lexer::{self, Token};
use crate::schema::catalog::links::distinct;
use crate::schema::catalog::parts::{Part, PartKind, Parts};
use crate::schema::catalog::print;
use crate::schema::catalog::routines::Routine;

/// What depends on the table, on its row type, or on a function that takes or returns that. Each row has
/// the host of a part, a function, or a tree that belongs to no part. PostgreSQL 14 records no dependency
/// on the columns of a function's result.
const READERS: &str = "
    WITH row_type (id) AS (
        SELECT unnest(ARRAY[t.oid, typarray]) FROM pg_class c JOIN pg_type t ON t.oid = reltype WHERE c.oid = $1
    ), used (catalog, id) AS (
        SELECT 'pg_class'::regclass, $1
        UNION ALL SELECT 'pg_type', id FROM row_type
        UNION ALL SELECT classid, objid FROM row_type
        JOIN pg_depend ON (refclassid, refobjid, classid) = ('pg_type'::regclass, id, 'pg_proc'::regclass)
    )
    SELECT host, CASE classid WHEN 'pg_proc'::regclass THEN objid END AS function, tree,
        CASE WHEN tree IS NOT NULL THEN pg_describe_object(classid, objid, 0) END AS object
    FROM (SELECT DISTINCT classid, objid FROM used JOIN pg_depend ON (refclassid, refobjid) = (catalog, id)) reader
    LEFT JOIN LATERAL (
        SELECT refobjid FROM pg_depend d
        WHERE (d.classid, d.objid, refclassid) = (reader.classid, reader.objid, 'pg_class'::regclass) AND deptype IN ('a', 'i')
        UNION SELECT objid WHERE classid = 'pg_class'::regclass
    ) hosts (host) ON true
    LEFT JOIN LATERAL (
        SELECT proargdefaults FROM pg_proc WHERE (classid, objid) = ('pg_proc'::regclass, oid)
        UNION ALL SELECT typdefaultbin FROM pg_type WHERE (classid, objid) = ('pg_type'::regclass, oid)
        UNION ALL SELECT conbin FROM pg_constraint WHERE (classid, objid, conrelid) = ('pg_constraint'::regclass, oid, 0)
        UNION ALL SELECT partexprs FROM pg_partitioned_table WHERE (classid, objid) = ('pg_class'::regclass, partrelid)
    ) trees (tree) ON true";

record! {
    struct Reader {
        host: Option<Oid>,
        function: Option<Oid>,
        tree: Option<StoredTree>,
        object: Option<String>,
    }
}

/// Their names.
pub fn users(table: Oid) -> Vec<String> {
    let readers: Vec<Reader> = spi::select(READERS, &[table.into()]);
    let is_in =
        |trees: &[Tree]| trees.iter().any(|tree| tree.any(|node| is_positional(node, table)));

    let loose =
        readers.iter().filter(|it| it.tree.as_ref().is_some_and(|tree| is_in(&tree.read())));
    let mut found: Vec<_> = loose.filter_map(|reader| reader.object.clone()).collect();
    let hosts = distinct(readers.iter().filter_map(|reader| reader.host));
    let parts = Parts::read(&hosts);
    for part in hosts.iter().flat_map(|host| parts.of(*host)) {
        let trees = part.trees();
        // A rule's RETURNING stands for the row of the rule's table.
        let returns = |action: &Tree| matches!(&action.kind, Kind::Query(it) if it.target.is_some() && !it.outputs.is_empty());
        let is_returning =
            part.kind == PartKind::Rule && part.host == table && trees.iter().any(returns);
        found.extend(
            (is_returning || is_in(&trees) || is_printed_with_aliases(part, &trees, table))
                .then(|| part.object()),
        );
    }
    for routine in Routine::read(&distinct(readers.iter().filter_map(|reader| reader.function))) {
        let Some(trees) = routine.tree.as_ref().map(|tree| tree.read()) else { continue };
        let lists_columns = trees
            .last()
            .is_some_and(|last| !last.outputs().iter().all(|it| is_row(it.sql_type, table)));
        found.extend(
            (is_in(&trees) || is_row(Type::of(routine.result), table) && lists_columns)
                .then(|| routine.object()),
        );
    }
    found
}

fn is_row(sql_type: Type, table: Oid) -> bool {
    sql_type.relation() == Some(table)
}

fn reads(query: &Query, table: Oid) -> bool {
    query
        .sources
        .iter()
        .any(|source| matches!(source.kind, SourceKind::Relation(it) if it == table))
}

fn is_positional(node: &Tree, table: Oid) -> bool {
    match &node.kind {
        Kind::Row | Kind::Constant(_) => is_row(node.sql_type, table),
        // From one row type to another, by way of text.
        Kind::Cast { .. } => {
            node.sql_type.relation().is_some() && node.any(|it| is_row(it.sql_type, table))
        }
        // IS NOT NULL would see the shadows, and a comparison with another type's row goes by position.
        Kind::SeesNulls | Kind::Operator { .. } if node.sql_type.oid == types::BOOLEAN => {
            node.parts.iter().filter(|part| is_row(part.sql_type, table)).count() == 1
        }
        Kind::Query(query) => query.sources.iter().any(|source| match source.kind {
            SourceKind::Functions => source.trees.iter().any(|call| is_row(call.sql_type, table)),
            // A join that has a name is printed with an alias list once two of its columns clash.
            SourceKind::Join => source.has_alias && reads(query, table),
            SourceKind::Relation(relation) => relation == table && source.has_column_aliases,
            _ => false,
        }),
        _ => false,
    }
}

/// PostgreSQL adds an alias list where the names in a join would clash, and making the part anew
/// would then store it.
fn is_printed_with_aliases(part: &Part, trees: &[Tree], table: Oid) -> bool {
    let joins = |node: &Tree| matches!(&node.kind, Kind::Query(query) if reads(query, table) && query.sources.iter().any(|it| matches!(it.kind, SourceKind::Join)));
    let printed = match part.kind {
        _ if !trees.iter().any(|tree| tree.any(joins)) => return false,
        PartKind::Query => print::view(part.host),
        PartKind::Rule => print::rule(part.id),
        _ => [part.print_condition(), part.print_body()].into_iter().flatten().collect(),
    };
    let name = catalog::name_of(table);
    // An alias list follows its alias with no space, unlike the bracket after a keyword.
    let is_list = |it: &[Token]| {
        it[0].name() == Some(&name)
            && it[1].name().is_some()
            && it[2].is("(")
            && it[1].span.end == it[2].span.start
    };
    Vec::from_iter(lexer::tokens(&printed)).windows(3).any(is_list)
}
