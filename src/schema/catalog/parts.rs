//! The *parts* of a table or view: all that belongs to it and can hold an expression.

use std::collections::HashMap;

use super::graph::Dependency;
use super::links::{Column, grouped};
use super::print;
use crate::pg::spi::{Field, Value};
use crate::pg::{Oid, StoredTree, Tree, catalog, qualified_name as name, record, spi, text};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum PartKind {
    /// The query of a view.
    Query,
    Rule,
    Trigger,
    Policy,
    /// The table's entry in a publication.
    Publication,
    Check,
    Index,
    Statistics,
    Default,
    Generated,
}

impl Value for PartKind {
    fn read(field: Field) -> Self {
        use PartKind::*;
        let kinds = [Query, Rule, Trigger, Policy, Publication, Check, Index, Statistics, Default];
        let name = String::read(field);
        let is_named = |kind: &Self| format!("{kind:?}").eq_ignore_ascii_case(&name);
        kinds.into_iter().find(is_named).unwrap_or(Generated)
    }
}

record! {
    pub struct Part {
        host: Oid,
        catalog: Oid,
        id: Oid,
        kind: PartKind,
        name: String,
        /// How a rule or trigger is enabled, as the catalog spells it. For a check or an index, `D`
        /// means that it is not valid, and `N` that it is not enforced. For a view, `C` is a check option. Otherwise it is `O`.
        state: char,
        /// Whether it comes from a parent table.
        is_copy: bool,
        /// Those that it names outside its expressions. A default has its own column here.
        columns: Vec<i16>,
        /// Its WHERE or WHEN, or a policy's USING.
        condition: Option<StoredTree>,
        body: Option<StoredTree>,
        comment: Option<String>,
    }
}

/// The columns of `absent` stand in for those that older versions of PostgreSQL lack.
const PARTS: &str = "
    SELECT host, part.*, description AS comment
    FROM unnest($1) host, (SELECT NULL::pg_node_tree AS prqual, NULL::int2vector AS prattrs, true AS conenforced) absent,
    LATERAL (
        SELECT r.tableoid, r.oid, CASE rulename WHEN '_RETURN' THEN 'query' ELSE 'rule' END, rulename,
            CASE WHEN rulename = '_RETURN' AND reloptions::text ~ 'check_option' THEN 'C' ELSE ev_enabled END,
            false, NULL::int2[], ev_qual, ev_action
        FROM pg_rewrite r JOIN pg_class c ON c.oid = ev_class WHERE ev_class = host
        UNION ALL
        SELECT tableoid, oid, 'trigger', tgname, tgenabled, tgparentid <> 0, tgattr::int2[], tgqual, NULL
        FROM pg_trigger WHERE tgrelid = host AND NOT tgisinternal
        UNION ALL
        SELECT tableoid, oid, 'policy', polname, 'O', false, NULL, polqual, polwithcheck
        FROM pg_policy WHERE polrelid = host
        UNION ALL
        SELECT r.tableoid, r.oid, 'publication', pubname, 'O', false, prattrs::int2[], prqual, NULL
        FROM pg_publication_rel r JOIN pg_publication p ON p.oid = prpubid WHERE prrelid = host
        UNION ALL
        SELECT tableoid, oid, 'check', conname,
            CASE WHEN convalidated THEN 'O'::\"char\" WHEN conenforced THEN 'D' ELSE 'N' END,
            NOT conislocal, NULL, NULL, conbin
        FROM pg_constraint WHERE conrelid = host AND contype = 'c'
        UNION ALL
        SELECT c.tableoid, oid, 'index', relname, CASE WHEN indisvalid THEN 'O'::\"char\" ELSE 'D' END,
            relispartition, indkey::int2[], indpred, indexprs
        FROM pg_index JOIN pg_class c ON oid = indexrelid WHERE indrelid = host
        UNION ALL
        SELECT tableoid, oid, 'statistics', stxname, 'O', false, stxkeys::int2[], NULL, stxexprs
        FROM pg_statistic_ext WHERE stxrelid = host
        UNION ALL
        SELECT d.tableoid, oid, CASE attgenerated WHEN '' THEN 'default' ELSE 'generated' END, attname,
            'O', attinhcount > 0, ARRAY[adnum], NULL, adbin
        FROM pg_attrdef d JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum) WHERE adrelid = host
    ) part (catalog, id, kind, name, state, is_copy, columns, condition, body)
    LEFT JOIN pg_description ON (objoid, classoid, objsubid) = (id, catalog, 0)
    ORDER BY kind, name, id";

impl Part {
    pub fn trees(&self) -> Vec<Tree> {
        self.condition.iter().chain(&self.body).flat_map(StoredTree::read).collect()
    }

    /// Each use of a column of its host. Not for a part with a query in it. 0 is the whole row.
    pub fn uses(&self) -> Vec<i16> {
        let named = self.columns.iter().copied().filter(|number| *number != 0);
        named.chain(self.trees().iter().flat_map(Tree::columns)).collect()
    }

    /// Whether an expression of it reads that column of its host. Not for a part with a query in it.
    pub fn reads(&self, number: i16) -> bool {
        self.trees().iter().any(|tree| tree.columns().contains(&number))
    }

    pub fn is_enabled(&self) -> bool {
        self.state != 'D'
    }

    pub fn is_enforced(&self) -> bool {
        self.state != 'N'
    }

    /// A column of its host.
    pub fn column(&self, number: i16) -> Column {
        Column { table: self.host, number }
    }

    pub fn quoted(&self) -> String {
        text::quote(&self.name)
    }

    /// What it is, without its host.
    pub fn title(&self) -> String {
        match self.kind {
            PartKind::Query => describe_view(self.host),
            PartKind::Check => format!("check constraint {}", self.quoted()),
            PartKind::Index => format!("index {}", name(self.id)),
            PartKind::Statistics => format!("statistics object {}", self.quoted()),
            PartKind::Generated => format!("generated column {}", self.quoted()),
            _ => catalog::describe(self.catalog, self.id, 0),
        }
    }

    /// Its name in a report.
    pub fn object(&self) -> String {
        match self.kind {
            PartKind::Check | PartKind::Index | PartKind::Statistics | PartKind::Generated => {
                format!("{} on {}", self.title(), name(self.host))
            }
            _ => self.title(),
        }
    }

    pub fn print_condition(&self) -> Option<String> {
        Some(print::expression(self.condition.as_ref()?, self.host))
    }

    pub fn print_body(&self) -> Option<String> {
        Some(print::expression(self.body.as_ref()?, self.host))
    }
}

/// `VIEW` or `MATERIALIZED VIEW`.
pub fn view_keyword(view: Oid) -> &'static str {
    if catalog::kind_of(view) == Some('m') { "MATERIALIZED VIEW" } else { "VIEW" }
}

pub fn describe_view(view: Oid) -> String {
    format!("{} {}", view_keyword(view).to_lowercase(), name(view))
}

/// The parts of some relations.
#[derive(PartialEq)]
pub struct Parts(HashMap<Oid, Vec<Part>>);

impl Parts {
    pub fn read(relations: &[Oid]) -> Self {
        Self(grouped(spi::select_for::<Part>(PARTS, relations).into_iter().map(|it| (it.host, it))))
    }

    pub fn of(&self, host: Oid) -> &[Part] {
        self.0.get(&host).map_or(&[], Vec::as_slice)
    }

    pub fn of_kind(&self, host: Oid, kind: PartKind) -> impl Iterator<Item = &Part> {
        self.of(host).iter().filter(move |part| part.kind == kind)
    }

    /// The part that a dependency stands for, if it belongs to the relation that it uses.
    pub fn dependent(&self, dependency: &Dependency) -> Option<&Part> {
        let object = (dependency.catalog, dependency.id);
        self.of(dependency.used).iter().find(|part| (part.catalog, part.id) == object)
    }

    /// A column's default, or its generation expression.
    pub fn of_column(&self, host: Oid, number: i16, kind: PartKind) -> Option<&Part> {
        self.of_kind(host, kind).find(|part| part.columns == [number])
    }
}

impl PartKind {
    /// As DDL names an attachment of this kind.
    pub fn keyword(self) -> String {
        format!("{self:?}").to_uppercase()
    }
}
