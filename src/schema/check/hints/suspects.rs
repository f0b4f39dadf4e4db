//! The functions whose text suggests that they hand a key to something narrow. Nothing here reads a
//! body as SQL, so nothing here is more than a suspicion.

use std::collections::HashSet;

use crate::pg::{Type, spi};
use crate::schema::catalog::{Column, MAX_SOURCE_BYTES, Routine, Uses, Wanted};
use crate::schema::finding::{self, Finding, MAY_BREAK};

const NARROW_TYPES: &str = "int integer int2 int4 smallint real float float4 float8 precision";

/// A user's narrow domains, and functions with a narrow argument.
const NARROW_NAMES: &str = "
    SELECT typname FROM pg_type WHERE oid >= 16384 AND typbasetype = ANY ('{int2, int4, float4, float8}'::regtype[])
    UNION SELECT proname FROM pg_proc
    WHERE oid >= 16384 AND proargtypes::oid[] && '{int2, int4, int2[], int4[]}'::regtype[]::oid[]
        AND NOT EXISTS (SELECT FROM pg_depend WHERE (classid, objid, deptype) = (pg_proc.tableoid, pg_proc.oid, 'e'))";

/// `references` are narrow columns that may hold the key.
pub fn all(uses: &Uses, references: &[Column]) -> Vec<Finding> {
    if uses.routines.is_empty() {
        return Vec::new();
    }
    let own: HashSet<_> = uses.relations.iter().copied().collect();
    let others = references.iter().map(|column| column.table).filter(|table| !own.contains(table));
    let wanted = Wanted::new(own.iter().copied().chain(others));
    let names: HashSet<String> = spi::select(NARROW_NAMES, &[]).into_iter().collect();
    let takes_narrow =
        |it: &str| names.contains(it) || it.starts_with("pg_") && it.contains("advisory");
    let is_suspect = |routine: &&Routine| {
        let mut types = routine.types.iter().chain([&routine.result]);
        let mut is_narrow = types.any(|it| Type::of(*it).scalar().exact_limit().is_some());
        let mut has_key = routine.triggered_by.iter().any(|table| own.contains(table));
        routine.search(&wanted, |token, named| {
            has_key |= named.iter().any(|it| own.contains(it));
            is_narrow |= named.iter().any(|it| !own.contains(it))
                || NARROW_TYPES.split(' ').any(|it| token.is(it))
                || token.name().is_some_and(takes_narrow);
        });
        has_key && is_narrow
    };

    let (too_long, searched): (Vec<_>, Vec<_>) =
        uses.routines.iter().partition(|it| it.source_bytes > MAX_SOURCE_BYTES);
    let reason = format!("it has over {} MB", MAX_SOURCE_BYTES >> 20);
    let mut found: Vec<_> =
        too_long.iter().map(|it| finding::not_examined(&it.object(), &reason)).collect();
    let suspects = searched.into_iter().filter(|it| it.tree.is_none()).filter(is_suspect);
    if let Some(list) = suspects.map(|it| it.signature.clone()).reduce(|a, b| a + ", " + &b) {
        let problem = format!("these suspects may hold the key in a narrow type: {list}");
        let hint = "Read them, or run plpgsql_check on a converted copy of the database. Make each variable, \
                    argument and result that can hold the key a bigint.";
        found.push(MAY_BREAK.of("functions", problem, hint));
    }
    found
}
