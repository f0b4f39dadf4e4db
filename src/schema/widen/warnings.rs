//! What an application can notice of an online widening.

use super::table::Table;
use crate::pg::catalog::qualified_name as name;
use crate::pg::catalog::types::Type;
use crate::pg::{Oid, spi};
use crate::schema::catalog::links::distinct;
use crate::schema::catalog::routines::Routine;
use crate::schema::check::overflows::uses::Uses;
use crate::schema::check::statements::{Statement, calls, find, select_list};
use crate::schema::ddl;
use crate::schema::finding::{Certainty, Finding, Severity};
use crate::schema::lexer::Token;

const HAS_LOGICAL_SLOT: &str =
    "SELECT EXISTS (SELECT FROM pg_replication_slots WHERE database = current_database())";

const HAS_STANDBY: &str = "SELECT EXISTS (SELECT FROM pg_stat_replication JOIN pg_stat_activity USING (pid) WHERE datid IS NULL)";

/// Each problem ends in the names of the relations that it concerns.
fn of_relations(tables: &[Table]) -> Vec<Finding> {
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

pub fn all(tables: &[Table], uses: &Uses) -> Vec<Finding> {
    let ids: Vec<_> = tables.iter().map(|table| table.id).collect();
    let positional = uses.routines.iter().filter_map(|(routine, text)| {
        let table = text.iter().find_map(|statement| relies_on_order(routine, statement, &ids))?;
        let problem =
            format!("seems to rely on the number or order of the columns of {}", name(table));
        Some(Severity::Breaks(Certainty::Likely).that(
            &routine.object(),
            &problem,
            "Name the columns there first.",
        ))
    });
    of_relations(tables).into_iter().chain(positional).collect()
}

fn relies_on_order(routine: &Routine, statement: &Statement, tables: &[Oid]) -> Option<Oid> {
    let (tokens, insert) = (&statement.tokens[..], statement.insert());
    let ours = |candidates: &[Oid]| candidates.iter().copied().find(|table| tables.contains(table));
    let named: Vec<_> = statement.tables.iter().map(|(_, table)| *table).collect();
    let is_bare_copy = tokens[0].is("copy")
        && find(tokens, &["("]).is_none_or(|list| find(tokens, &["from"]) < Some(list));
    let written = insert.as_ref().filter(|insert| {
        insert.columns.is_none() && !insert.rest.first().is_some_and(|it| it.is("default"))
    });
    if let Some(table) =
        written.and_then(|insert| ours(&insert.tables)).or(ours(&named).filter(|_| is_bare_copy))
    {
        return Some(table);
    }

    // A list of values that is returned as a row of the table.
    let is_returned = routine.language == "sql" && statement.is_last || tokens[0].is("return");
    let is_list = select_list(tokens).len() > 1
        || calls(tokens)
            .any(|(name, values)| ["return", "next", "row"].contains(&name) && values.len() > 1);
    if let Some(table) = Type::of(routine.result)
        .relation()
        .filter(|it| is_returned && is_list && tables.contains(it))
    {
        return Some(table);
    }

    // A star is harmless where its columns stay together in a row of the same table.
    let is_row_star = |three: &[Token]| three[0].is_any(&["new", "old"]) && three[2].is("*");
    let selects_star =
        select_list(tokens).iter().any(|item| item.last().is_some_and(|last| last.is("*")));
    let table = ours(&named)
        .filter(|_| selects_star)
        .or(ours(&routine.triggered_by).filter(|_| tokens.windows(3).any(is_row_star)))?;
    let is_spread = insert.is_some_and(|insert| !insert.tables.contains(&table))
        || statement.into().len() > 1
        || find(tokens, &["union"]).is_some();
    (is_spread || is_returned && Type::of(routine.result).relation() != Some(table))
        .then_some(table)
}
