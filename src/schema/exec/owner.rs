//! Running a table's expressions as its owner.
//!
//! They are the owner's code. Even parsing one can run a domain's constraint, and planning a query
//! can run an index's expression. So all of that happens in a security-restricted operation.

use crate::pg::{Caught, Mode, Oid, Record, Relation, catalog, guc, role, spi, subtransaction};
use crate::schema::catalog::{PartKind, Parts};
use crate::schema::refusal::Refusal;

const CALLS_CODE: &str = "
    SELECT EXISTS (
        SELECT FROM unnest($1, $2) object (catalog, id) JOIN pg_depend ON (classid, objid) = (catalog, id)
        WHERE refclassid IN ('pg_proc'::regclass, 'pg_operator'::regclass))";

/// Whether planning a query on the tables can call a function that is not built in.
pub fn has_code(tables: &[Oid]) -> bool {
    use PartKind::{Check, Generated, Index, Statistics};
    let parts = Parts::read(tables);
    let parts = tables.iter().flat_map(|table| parts.of(*table));
    let planned = parts.filter(|part| matches!(part.kind, Check | Generated | Index | Statistics));
    // A table's own dependencies are those of its partition key.
    let own = tables.iter().map(|table| (catalog::RELATIONS, *table));
    let (catalogs, ids): (Vec<_>, Vec<_>) =
        planned.map(|it| (it.catalog, it.id)).chain(own).unzip();
    spi::one(CALLS_CODE, &[(&catalogs).into(), (&ids).into()]) == Some(true)
}

/// The relation's owner, if the caller has that role's rights.
pub fn of(relation: Oid) -> Option<Oid> {
    catalog::owner_of(relation).filter(|owner| role::has_rights_of(*owner))
}

pub fn require(relation: Oid) -> Oid {
    of(relation).unwrap_or_else(|| Refusal::NotOwner(relation).raise())
}

/// Runs `work` as the owner, and undoes it. `None` if the caller lacks the owner's rights.
pub fn try_as<T>(relation: Oid, work: impl FnOnce(&Relation) -> T) -> Option<Result<T, Caught>> {
    let owner = of(relation)?;
    let restricted = |open: &Relation| role::restricted(owner, || work(open));
    match subtransaction::tried(|| Relation::try_with(relation, Mode::AccessShare, restricted)) {
        // A wait that ran out tells nothing of the owner's code.
        Err(error) if error.is("55P03") || error.is("40P01") => error.raise(),
        outcome => outcome.transpose(),
    }
}

/// Runs a query of ours over all of a table's rows, whatever its policies say. The caller parses
/// it, which works even where the owner has no right on the table's schema.
pub fn read<T: Record>(table: Oid, query: &str) -> Vec<T> {
    let Some(owner) = of(table) else { return Vec::new() };
    let settings = [(c"row_security", "off"), (c"enable_seqscan", "on")];
    let run = || spi::select_as(owner, query);
    subtransaction::undone(|| guc::with(&settings, run))
}
