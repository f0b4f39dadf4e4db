//! What an application can notice of an online widening.

use super::table::Table;
use crate::pg::catalog::qualified_name as name;
use crate::pg::{Oid, spi};
use crate::schema::catalog::links::distinct;
use crate::schema::ddl;
use crate::schema::finding::{Certainty, Finding, Severity};

const HAS_LOGICAL_SLOT: &str =
    "SELECT EXISTS (SELECT FROM pg_replication_slots WHERE database = current_database())";

const HAS_STANDBY: &str = "SELECT EXISTS (SELECT FROM pg_stat_replication JOIN pg_stat_activity USING (pid) WHERE datid IS NULL)";

/// Each problem ends in the names of the relations that it concerns.
pub fn all(tables: &[Table]) -> Vec<Finding> {
    let all: Vec<_> = tables.iter().map(|table| table.id).collect();
    let unique =
        tables.iter().flat_map(|table| &table.indexes).filter(|(_, index)| index.is_unique);
    let identities = tables.iter().flat_map(|table| &table.sequences).filter(|it| it.is_identity);
    let all_if =
        |query| if spi::select::<bool>(query, &[]) == [true] { all.clone() } else { Vec::new() };
    let warnings = [
        (
            all.clone(),
            "until its swap, each of these has extra columns, which *, NEW.*, to_jsonb and COPY show",
            "Name the columns. A prepared SELECT * must be prepared again.",
        ),
        (
            all.clone(),
            "after its swap, the widened columns of each of these are its last",
            "An INSERT or COPY without a column list can fill the wrong columns with no error.",
        ),
        (
            all.clone(),
            "while one of these is filled, a writer above READ COMMITTED can get 40001",
            "Retry the transaction.",
        ),
        (
            unique.map(|(_, index)| index.table).collect(),
            "before the swap of one of these, two upserts of one new key at once can give 23505",
            "Retry the statement.",
        ),
        (
            identities.map(|sequence| sequence.id).collect(),
            "a call of nextval or currval can fail at the swap that makes one of these anew",
            "Retry it, or use the column's default and RETURNING.",
        ),
        (
            all_if(HAS_STANDBY),
            "on a standby, a snapshot from before the end of its fill reads the widened columns as NULL after the swap of one of these",
            "Let long transactions there end between the steps validate and swap.",
        ),
        (
            all_if(HAS_LOGICAL_SLOT),
            "a logical slot's reader may see extra columns, and an UPDATE of each row, in these",
            "Have it ignore columns whose names begin with snowflake_widen_.",
        ),
        (
            tables.iter().flat_map(|table| ddl::populated(&table.model)).collect(),
            "these materialized views give 55000 from a swap to their refresh",
            "The script refreshes them right after each swap.",
        ),
    ];
    let finding = |(relations, problem, hint): (Vec<Oid>, &str, &str)| {
        let names: Vec<_> = distinct(relations).into_iter().map(name).collect();
        let problem = format!("{problem}: {}", names.join(", "));
        (!names.is_empty()).then(|| Severity::Breaks(Certainty::Shown).of("", problem, hint))
    };
    warnings.into_iter().filter_map(finding).collect()
}
