//! What depends on some columns, directly or through any number of views.

use std::collections::HashSet;

use super::links::{Column, depths};
use crate::pg::{Oid, catalog, qualified_name as name, record, spi};

record! {
    pub struct Dependency {
        catalog: Oid,
        id: Oid,
        sub_id: i32,
        /// The table or view that it uses, or whose row type it uses.
        used: Oid,
        /// 0 for the whole of it.
        used_column: i16,
        /// The relation that it belongs to, if it is a rule, trigger or policy.
        host: Option<Oid>,
        /// Whether it is the query of its host.
        is_view: bool,
    }
}

/// What depends on a key, as GROUP BY and ON CONFLICT can, counts as depending on its index's columns.
/// PostgreSQL 14 records no dependency on the columns of a function's result, so there all of them count.
const DEPENDENCIES: &str = "
    SELECT DISTINCT classid AS catalog, objid AS id, objsubid AS sub_id, c.oid AS used,
        coalesce(used.number, refobjsubid) AS used_column, coalesce(ev_class, tgrelid, polrelid) AS host,
        rulename = '_RETURN' AS is_view
    FROM unnest($1) wanted JOIN pg_class c ON c.oid = wanted JOIN pg_type t ON t.oid = reltype,
        LATERAL (
            VALUES (c.tableoid, c.oid, NULL::smallint), (t.tableoid, t.oid, NULL), (t.tableoid, typarray, NULL)
            UNION ALL
            SELECT k.tableoid, k.oid, unnest(indkey) FROM pg_constraint k JOIN pg_index ON indexrelid = conindid
            WHERE conrelid = c.oid AND contype <> 'f'
            UNION ALL
            SELECT classid, objid, generate_series(1, relnatts)::smallint FROM pg_depend JOIN pg_proc p ON p.oid = objid
            WHERE (refclassid, refobjid, classid, prorettype) = (t.tableoid, t.oid, p.tableoid, t.oid)
                AND current_setting('server_version_num')::int < 150000
        ) used (catalog, id, number)
    JOIN pg_depend ON (refclassid, refobjid) = (used.catalog, used.id) AND deptype <> 'i'
        AND (used.number IS NULL OR deptype = 'n')
    LEFT JOIN pg_rewrite r ON ('pg_rewrite'::regclass, r.oid) = (classid, objid)
    LEFT JOIN pg_trigger g ON ('pg_trigger'::regclass, g.oid) = (classid, objid)
    LEFT JOIN pg_policy p ON ('pg_policy'::regclass, p.oid) = (classid, objid)
    WHERE NOT EXISTS (SELECT FROM pg_class hidden WHERE (hidden.tableoid, hidden.oid) = (classid, objid) AND hidden.relrewrite <> 0)
    ORDER BY 4, 5, 1, 2, 3";

impl Dependency {
    /// On each of the relations, their columns and their row types.
    pub fn on(relations: &[Oid]) -> Vec<Self> {
        spi::select_for(DEPENDENCIES, relations)
    }

    pub fn column(&self) -> Column {
        Column { table: self.used, number: self.used_column }
    }

    pub fn view(&self) -> Option<Oid> {
        self.host.filter(|_| self.is_view)
    }

    pub fn object(&self) -> String {
        catalog::describe(self.catalog, self.id, self.sub_id)
    }
}

#[derive(PartialEq)]
pub struct Graph {
    /// Those on the columns, and all those on the views.
    pub dependencies: Vec<Dependency>,
    /// Each is deeper than all that it reads, and comes after them. Views that read each other have
    /// no depth.
    pub views: Vec<(Oid, Option<usize>)>,
}

impl Graph {
    /// Begins with those dependencies on `tables` for which `counts` is true.
    pub fn read(tables: &[Oid], counts: impl Fn(&Dependency) -> bool) -> Self {
        let mut dependencies: Vec<_> = Dependency::on(tables).into_iter().filter(counts).collect();
        let (mut views, mut seen, mut done) = (Vec::new(), HashSet::new(), 0);
        while done < dependencies.len() {
            let found = dependencies[done..].iter().filter_map(Dependency::view);
            let found: Vec<_> = found.filter(|view| seen.insert(*view)).collect();
            done = dependencies.len();
            dependencies.extend(Dependency::on(&found));
            views.extend(found);
        }

        let edges = dependencies.iter().filter_map(|edge| Some((edge.used, edge.view()?)));
        let edges: Vec<_> =
            edges.filter(|(used, view)| used != view && seen.contains(used)).collect();
        let mut views: Vec<_> = depths(&views, &edges).into_iter().collect();
        views.sort_by_cached_key(|&(view, depth)| (depth.is_none(), depth, name(view)));
        Self { dependencies, views }
    }

    /// Its views, and the hosts of its rules, triggers and policies.
    pub fn hosts(&self) -> impl Iterator<Item = Oid> {
        self.dependencies.iter().filter_map(|dependency| dependency.host)
    }
}
