//! What the catalog says of some keys, and of all that is in the way of widening them.
//!
//! It holds nothing that writers change. So if it reads the same before the locks and under them,
//! what was decided before them still holds.

use std::collections::{HashMap, HashSet};

use super::attachments::Attachment;
use super::constraints::{INHERITED, Inherited, QUIET_TRIGGERS, QuietTrigger};
use super::graph::{Dependency, Graph};
use super::holders::Holder;
use super::indexes::{INDEXES, Index, STATISTICS, Statistics};
use super::links::{Column, ForeignKey, Links, closure, depths, distinct};
use super::parts::{Part, PartKind, Parts};
use super::print::{self, CallersPath};
use super::relations::{self, Details};
use crate::pg::{Lock, Mode, Oid, catalog, spi};

/// A view that must be recreated.
#[derive(PartialEq)]
pub struct View {
    pub id: Oid,
    /// `None` if it reads itself, or a view that does.
    pub depth: Option<usize>,
    /// Definitions are printed under the caller's path.
    pub query: String,
    pub indexes: Vec<(Index, String)>,
    pub defaults: Vec<(i16, String)>,
    /// The relations that its query reads.
    pub sources: Vec<Oid>,
}

#[derive(PartialEq)]
pub struct Model {
    pub holders: Vec<Holder>,
    /// The holders that are to become `bigint`. All that follows is about those.
    pub narrow: Vec<Holder>,
    /// Those that ALTER TABLE recreates, with the copies on partitions.
    pub foreign_keys: Vec<ForeignKey>,
    pub inherited: Vec<Inherited>,
    pub quiet_triggers: Vec<QuietTrigger>,
    pub indexes: Vec<Index>,
    pub statistics: Vec<Statistics>,
    /// Each after those that it reads.
    pub views: Vec<View>,
    pub attachments: Vec<Attachment>,
    /// Dependent objects that we cannot drop and recreate. Each one blocks the widening.
    pub unsupported: Vec<Dependency>,
    /// Of the narrow tables, the views, and the hosts of the attachments.
    pub parts: Parts,
    /// Of the views and of all indexes here.
    pub details: HashMap<Oid, Details>,
    /// What widening locks.
    pub locks: Vec<Lock>,
}

const SOURCES: &str = "
    SELECT DISTINCT refobjid FROM pg_depend
    WHERE (classid, objid, refclassid) = ($1, $2, 'pg_class'::regclass) ORDER BY 1";

impl Model {
    /// Call it within [`spi::at_one_moment`], as `links` was read.
    pub fn read(path: &CallersPath, links: &Links, columns: &[Column]) -> Self {
        let holders = Holder::read(columns);
        let narrow = holders.iter().filter(|holder| holder.column().is_narrow());
        let narrow: Vec<_> = narrow.cloned().collect();
        let columns: HashSet<_> = narrow.iter().map(Holder::column).collect();
        let tables = distinct(narrow.iter().map(|holder| holder.table));

        let graph = Graph::read(&tables, |dependency| columns.contains(&dependency.column()));
        let hosts = distinct(tables.iter().copied().chain(graph.hosts()));
        let parts = Parts::read(&hosts);
        let uses_narrow =
            |part: &&Part| part.uses().iter().any(|&it| columns.contains(&part.column(it)));
        let remade = |kind| {
            let of_kind = tables.iter().flat_map(|&table| parts.of_kind(table, kind));
            of_kind.filter(uses_narrow).map(|part| part.id).collect::<Vec<_>>()
        };
        let indexes = spi::select_for::<Index>(INDEXES, &remade(PartKind::Index));
        let statistics = spi::select_for(STATISTICS, &remade(PartKind::Statistics));
        let views: Vec<_> =
            graph.views.iter().map(|&(id, depth)| View::read(path, &parts, id, depth)).collect();

        let dependents: HashSet<_> =
            graph.dependencies.iter().map(|it| (it.catalog, it.id)).collect();

        let attachments = hosts.iter().flat_map(|&host| parts.of(host));
        let attachments = attachments.filter(|part| dependents.contains(&(part.catalog, part.id)));
        let mut attachments: Vec<_> =
            attachments.filter_map(|it| Attachment::read(path, it)).collect();
        let order =
            |it: &Part| (catalog::qualified_name(it.host), it.kind.keyword(), it.name.clone());
        attachments.sort_by_cached_key(|attachment| order(&attachment.part));

        let index_ids: HashSet<_> = indexes.iter().map(|index| index.id).collect();
        let is_remade = |key: &&ForeignKey| {
            index_ids.contains(&key.index) || key.pairs().any(|(own, _)| columns.contains(&own))
        };
        let linked = tables.iter().flat_map(|&table| links.foreign_keys_of(table));
        let mut foreign_keys: Vec<_> = linked.filter(is_remade).cloned().collect();
        foreign_keys.sort_by_key(|key| key.id.to_u32());
        foreign_keys.dedup();

        let of_views = views.iter().flat_map(|view| &view.indexes).map(|(index, _)| index.id);
        let detailed = views.iter().map(|view| view.id).chain(of_views).chain(index_ids);
        let details = Details::read(&Vec::from_iter(detailed));
        let unsupported =
            graph.dependencies.into_iter().filter(|it| is_unsupported(it, &parts)).collect();

        let copies = narrow.iter().filter(|holder| holder.is_inherited).map(Holder::column);
        let inherited_on = |it: &[_]| spi::select::<Inherited>(INHERITED, &Column::arguments(it));
        let mut inherited = inherited_on(&Vec::from_iter(copies));
        inherited.retain(|constraint| constraint.kind != 'f');
        let copies = foreign_keys.iter().filter(|key| key.parent != Oid::INVALID);
        let referring = distinct(copies.flat_map(ForeignKey::pairs).map(|(own, _)| own));
        let remade: Vec<_> = foreign_keys.iter().map(|key| key.id).collect();
        let is_remade =
            |it: &Inherited| remade.binary_search_by_key(&it.id.to_u32(), |id| id.to_u32()).is_ok();
        inherited.extend(inherited_on(&referring).into_iter().filter(is_remade));
        let mut model = Self {
            inherited,
            quiet_triggers: spi::select_for(QUIET_TRIGGERS, &remade),
            holders,
            narrow,
            foreign_keys,
            indexes,
            statistics,
            views,
            attachments,
            unsupported,
            parts,
            details,
            locks: Vec::new(),
        };
        model.locks = model.needed_locks(links);
        model
    }

    /// The tables with a narrow column.
    pub fn tables(&self) -> Vec<Oid> {
        distinct(self.narrow.iter().map(|holder| holder.table))
    }

    /// Those tables, and the views that are recreated.
    pub fn relations(&self) -> Vec<Oid> {
        self.tables().into_iter().chain(self.views.iter().map(|view| view.id)).collect()
    }

    /// For each table with a `numeric` holder, how many foreign keys lead from it to a `numeric` key,
    /// at most. A foreign key may lead from `bigint` to `numeric`, but not back, so the farthest
    /// table must change first. Tables that refer to each other have no distance.
    pub fn numeric_distances(&self) -> HashMap<Oid, Option<usize>> {
        let numeric =
            self.narrow.iter().filter(|holder| holder.is_numeric() && !holder.is_in_partition);
        let numeric: HashSet<_> = numeric.map(Holder::column).collect();
        let pairs = self.foreign_keys.iter().flat_map(ForeignKey::pairs);
        let pairs = pairs.filter(|(own, target)| numeric.contains(own) && numeric.contains(target));
        let edges = pairs.map(|(own, target)| (target.table, own.table)).filter(|(a, b)| a != b);
        depths(&distinct(numeric.iter().map(|column| column.table)), &edges.collect::<Vec<_>>())
    }

    /// About how many locks the change takes. Each object that it drops or creates is locked too.
    pub fn lock_count(&self) -> usize {
        let exclusive = self.locks.iter().filter(|lock| lock.1 == Mode::AccessExclusive);
        4 * distinct(exclusive.map(|lock| lock.0)).len() + 5 * self.foreign_keys.len()
    }

    fn needed_locks(&self, links: &Links) -> Vec<Lock> {
        // A foreign key is recreated, which locks both ends.
        let ends = self.foreign_keys.iter().flat_map(|key| [key.target, key.table]);
        let hosts = self.attachments.iter().map(|attachment| attachment.part.host);
        let altered = self.tables().into_iter().chain(ends).chain(self.relations());
        let altered = links.with_partitions(altered.chain(hosts));
        // Printing or parsing a definition locks what it reads. That must not be a long wait.
        let read = self.views.iter().flat_map(|view| view.sources.clone());
        let read =
            read.chain(self.attachments.iter().flat_map(|attachment| sources(&attachment.part)));
        // A refresh also locks what is behind other views, and partitions.
        let refreshed = self.views.iter().filter(|view| catalog::kind_of(view.id) == Some('m'));
        let behind = |id| match catalog::kind_of(id) {
            Some('v') => View::sources(&Parts::read(&[id]), id),
            _ => links.children(id).to_vec(),
        };
        let read = read.chain(closure(refreshed.flat_map(|view| view.sources.clone()), behind));
        let altered = altered.into_iter().chain(relations::storage_of(&self.relations()));
        let exclusive = altered.map(|relation| (relation, Mode::AccessExclusive));
        exclusive.chain(read.map(|relation| (relation, Mode::AccessShare))).collect()
    }
}

impl View {
    fn read(path: &CallersPath, parts: &Parts, id: Oid, depth: Option<usize>) -> Self {
        let indexes = Vec::from_iter(parts.of_kind(id, PartKind::Index).map(|part| part.id));
        let (indexes, sources) =
            (spi::select_for::<Index>(INDEXES, &indexes), Self::sources(parts, id));
        let default = |part: &Part| Some((*part.columns.first()?, part.print_body()?));
        path.during(|| {
            let indexes = indexes.iter().map(|it| (it.clone(), print::index(it.id))).collect();
            let defaults = parts.of_kind(id, PartKind::Default).filter_map(default).collect();
            Self { id, depth, query: print::view(id), indexes, defaults, sources }
        })
    }

    fn sources(parts: &Parts, id: Oid) -> Vec<Oid> {
        parts.of_kind(id, PartKind::Query).flat_map(sources).collect()
    }
}

fn sources(part: &Part) -> Vec<Oid> {
    spi::select(SOURCES, &[part.catalog.into(), part.id.into()])
}

/// ALTER TABLE itself takes care of a column's constraints, indexes, statistics, sequences and own
/// default. A view's indexes and defaults are recreated with the view.
fn is_unsupported(dependency: &Dependency, parts: &Parts) -> bool {
    let kind = parts.dependent(dependency).map(|part| (part.kind, &part.columns));
    let is_on_view = matches!(catalog::kind_of(dependency.used), Some('v' | 'm'));
    match kind {
        _ if dependency.host.is_some() => false,
        Some((PartKind::Publication | PartKind::Index, _)) => false,
        Some((PartKind::Default | PartKind::Generated, own)) => {
            !is_on_view && *own != [dependency.used_column]
        }
        _ if is_on_view => true,
        Some((PartKind::Statistics, _)) => false,
        _ if dependency.catalog == catalog::CONSTRAINTS => false,
        _ => (dependency.catalog, dependency.sub_id) != (catalog::RELATIONS, 0),
    }
}
