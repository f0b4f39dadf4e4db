//! What keeps a table from being widened online, although a rewrite could widen it.

use std::collections::HashSet;

use super::family::Family;
use super::meaning;
use super::work::{ACTION, common_obstacles};
use crate::pg::{Oid, catalog, guc, qualified_name as name, role, spi};
use crate::schema::catalog::{Links, Model, Part, PartKind, distinct};
use crate::schema::check::rebuilds;
use crate::schema::exec::{Session, owner};
use crate::schema::finding::{Finding, OBSTACLE};
use crate::schema::refusal::{self, Refusal};

const HINT: &str =
    "Change that, or pass online => false, which blocks the tables while it rewrites them.";

/// Only the listed index methods are known to keep all that they have in the index's own files.
const OF_RELATIONS: &str = "
    SELECT c.oid, problem
    FROM unnest($1) wanted, LATERAL (SELECT wanted UNION ALL SELECT indexrelid FROM pg_index WHERE indrelid = wanted) own (id)
    JOIN pg_class c ON c.oid = id LEFT JOIN pg_am m ON m.oid = relam LEFT JOIN pg_index ON indexrelid = id,
    LATERAL (VALUES
        (relkind = 'r' AND amname <> 'heap', 'is not a heap table'),
        (relkind = 'r' AND relpersistence = 't', 'is temporary'),
        (relkind = 'r' AND relnatts >= 1600, 'has 1,600 columns, counting dropped ones'),
        (NOT indisvalid, 'is an index that is not valid'),
        (relkind = 'i' AND amname NOT IN ('btree', 'hash', 'gist', 'spgist', 'gin', 'brin', 'bloom', 'hnsw', 'ivfflat'),
            'is an index whose method is not known to keep everything in its own files')
    ) checks (applies, problem) WHERE applies";

const DECIDING_INDEXES: &str =
    "SELECT indexrelid FROM pg_index WHERE indrelid = ANY ($1) AND (indisunique OR indisexclusion)";

fn finding(object: &str, problem: &str) -> Finding {
    OBSTACLE.that(object, problem, HINT)
}

pub fn refuse(object: &str, problem: &str) -> ! {
    Refusal::Blocked(ACTION, &[finding(object, problem)]).raise()
}

/// The family's model, for a step. It refuses whatever has come into the way since the script was made.
pub fn model(session: &Session, links: &Links, family: &Family) -> Model {
    let model = Model::read(&session.path, links, &family.columns);
    refusal::if_blocked(ACTION, &[common_obstacles(&model), all(family, &model)].concat());
    model
}

pub fn all(family: &Family, model: &Model) -> Vec<Finding> {
    let tables = [family.tables.as_slice().into()];
    let relations = spi::select::<(Oid, String)>(OF_RELATIONS, &tables);
    let mut found: Vec<_> =
        relations.iter().map(|(id, problem)| finding(&name(*id), problem)).collect();
    let numeric = model.narrow.iter().filter(|holder| holder.is_numeric());
    found.extend(numeric.map(|holder| finding(&holder.column().label(), "is numeric")));
    if guc::get(c"wal_level") == "minimal" {
        found.push(finding("wal_level", "is minimal"));
    }
    if altering_role(model).is_none() {
        let problem = "calls users' code, and has partitions or children of several owners";
        found.push(finding(&name(family.tables[0]), problem));
    }
    let deciding = HashSet::<Oid>::from_iter(spi::select(DECIDING_INDEXES, &tables));
    for (table, widened) in &family.leaves {
        for part in model.parts.of(*table) {
            let is_proven = part.kind == PartKind::Check && part.state == 'O'
                || part.kind == PartKind::Index && deciding.contains(&part.id);
            if part.kind == PartKind::Index && part.reads(0) {
                found.push(finding(&part.object(), "reads the whole row"));
            } else if is_proven && !part.trees().iter().all(|it| meaning::is_kept(it, widened)) {
                found.push(finding(&part.object(), "may mean something else for a bigint"));
            }
        }
    }

    let keys = model.foreign_keys.iter().filter(|key| key.parent == Oid::INVALID);
    let others = keys.filter(|key| owner::of(key.table).is_none()).map(|key| key.object());
    found.extend(others.map(|it| finding(&it, "must be recreated, but belongs to another role")));
    found
}

/// ALTER TABLE parses and simplifies the tables' expressions, which can run their owner's code.
/// `None` if they have several owners.
pub fn altering_role(model: &Model) -> Option<Oid> {
    let tables = model.tables();
    let owners = distinct(tables.iter().filter_map(|table| catalog::owner_of(*table)));
    let parts: Vec<&Part> = tables.iter().flat_map(|table| model.parts.of(*table)).collect();
    let has_code = || owner::has_code(&tables) || rebuilds::has_domain_literal(&parts);
    match owners[..] {
        _ if owners == [role::current()] || !has_code() => Some(role::current()),
        [owner] => Some(owner),
        _ => None,
    }
}
