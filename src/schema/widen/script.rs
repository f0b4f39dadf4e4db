//! `snowflake_widen_script` and `snowflake_widen_abort_script`.

use super::steps::Step;
use super::table::Table;
use super::work::{Work, common_obstacles};
use super::{columns, obstacles, offline, shadows, warnings};
use crate::pg::spi;
use crate::schema::catalog::Model;
use crate::schema::catalog::links::Column;
use crate::schema::catalog::sequences::Sequence;
use crate::schema::catalog::uses::Uses;
use crate::schema::check::blockers::unparsable::Trial;
use crate::schema::check::hints::connections::{self, StalePlans};
use crate::schema::check::hints::references::References;
use crate::schema::check::hints::suspects;
use crate::schema::check::overflows::flow;
use crate::schema::check::{self, old_sequences};
use crate::schema::exec::locks;
use crate::schema::exec::session::Session;
use crate::schema::finding::{self, Certainty, Finding, Severity};
use crate::schema::{ddl, refusal};

/// A key that no `integer` holds.
const BIG_KEY: i64 = 4_294_967_297;
const ACTION: &str = "widen those columns";

pub fn widen(session: &Session, keys: &[Column], is_online: bool) -> Vec<String> {
    let (statements, findings) = looking(|| {
        let work = Work::read(keys);
        let model = work.model(session);
        let (uses, stale_plans) = (Uses::read(&model.holders, &[]), StalePlans::of(&model));
        let mut findings =
            [consequences(session, keys, &work, &model, &uses), stale_plans.findings()].concat();
        if !is_online {
            refusal::if_blocked(ACTION, &finding::in_order(offline::obstacles(&work, &model)));
            return (Vec::from_iter(offline::script(keys, &work, &model)), findings);
        }

        // A table that a rewrite has widened meanwhile needs only tidying.
        let (open, widened): (Vec<_>, Vec<_>) =
            work.by_table().into_iter().partition(|group| group.iter().any(|it| it.is_narrow()));
        let tables: Vec<_> =
            open.iter().map(|group| Table::read(session, &work.links, group)).collect();
        refusal::if_blocked(ACTION, &finding::in_order(online_obstacles(&work, &model, &tables)));
        findings.extend(warnings::all(&tables));

        let tidying = widened.iter().map(|group| call(Step::Remove, group));
        let steps = tidying.chain(tables.iter().flat_map(table_steps));
        (steps.chain(last_steps(keys, &work, &tables)).collect(), findings)
    });
    if !statements.is_empty() {
        finding::in_order(findings).iter().for_each(Finding::announce);
    }
    ddl::terminated(statements)
}

pub fn abort(keys: &[Column]) -> Vec<String> {
    ddl::terminated(looking(|| {
        let work = Work::read(keys);
        let unfinished = Table::unfinished(&work.tables);
        refusal::if_blocked(
            "abort that widening",
            &check::blockers::obstacles::not_owned(unfinished.iter().copied()),
        );
        let groups =
            work.by_table().into_iter().filter(|group| unfinished.contains(&group[0].table));
        groups
            .map(|group| call(Step::Remove, &group))
            .chain((!work.pending().is_empty()).then(|| call(Step::Complete, keys)))
            .collect()
    }))
}

/// Leaves no lock, and nothing that an owner's code did.
fn looking<T>(work: impl Fn() -> T) -> T {
    locks::look(|| Some(spi::at_one_moment(&work)))
}

fn call(step: Step, columns: &[Column]) -> String {
    format!("CALL snowflake_internal.widen('{}', {})", step.name(), columns::argument(columns))
}

fn table_steps(table: &Table) -> Vec<String> {
    let columns: Vec<_> = table.columns.iter().map(|widened| widened.column).collect();
    let step = |step, is_needed: bool| Vec::from_iter(is_needed.then(|| call(step, &columns)));
    let steps = [
        shadows::drop_indexes(table),
        step(Step::Prepare, !shadows::prepare(table).is_empty()),
        step(Step::Fill, !table.is_filled()),
        step(Step::Validate, !shadows::validate(table).is_empty()),
        shadows::build_indexes(table),
        step(Step::Swap, true),
        step(Step::Refresh, true),
    ];
    steps.concat()
}

fn last_steps(keys: &[Column], work: &Work, tables: &[Table]) -> impl Iterator<Item = String> {
    let has_foreign_keys = tables.iter().any(|table| !table.model.foreign_keys.is_empty());
    let steps = [
        (Step::Complete, has_foreign_keys || !work.pending().is_empty()),
        (Step::Sequences, !work.sequence_statements().is_empty()),
    ];
    steps.into_iter().filter(|(_, is_needed)| *is_needed).map(|(step, _)| call(step, keys))
}

/// A definition must also parse in each state between two swaps.
fn online_obstacles(work: &Work, model: &Model, tables: &[Table]) -> Vec<Finding> {
    let (mut at_the_end, mut between) = (Trial::of(model), Trial::default());
    tables.iter().for_each(|table| between.add(&table.model));
    let hint = "Drop it for the time of the widening, or pass online => false.";
    at_the_end
        .extend(between.findings.into_iter().map(|found| Finding { hint: hint.into(), ..found }));
    let own = tables.iter().flat_map(|table| obstacles::all(table, &work.links)).collect();
    [common_obstacles(model), finding::one_for_each_object(at_the_end), own].concat()
}

/// What fails once keys outgrow `integer`. It would fail no sooner than the key itself does today,
/// so none of it stops a widening.
fn consequences(
    session: &Session,
    keys: &[Column],
    work: &Work,
    model: &Model,
    uses: &Uses,
) -> Vec<Finding> {
    let at_most_breaks = |found: Finding| Finding {
        severity: found.severity.max(Severity::Breaks(Certainty::Shown)),
        ..found
    };
    let references = References::read(&session.extension, &work.links, keys);
    let all = [
        flow::too_narrow(&model.holders, uses, BIG_KEY).into_iter().map(at_most_breaks).collect(),
        suspects::all(uses, &references.columns()),
        references.findings(keys),
        old_sequences::set_back(&Sequence::read(keys), Severity::Breaks(Certainty::Shown)),
        connections::subscribers(model),
        work.sequence_findings(),
    ];
    all.concat()
}
