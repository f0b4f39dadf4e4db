//! `snowflake_widen_script` and `snowflake_widen_abort_script`.

use std::collections::BTreeSet;

use super::family::Family;
use super::finish::Left;
use super::leaf::{Leaf, Step};
use super::work::{ACTION, Work, common_obstacles};
use super::{columns, obstacles, offline};
use crate::pg::twins;
use crate::schema::catalog::{Column, Model, Sequence, Uses, describe_view};
use crate::schema::check::{
    References, StalePlans, Trial, connections, flow, old_sequences, suspects,
};
use crate::schema::exec::{Session, locks};
use crate::schema::finding::{BREAKS, Finding};
use crate::schema::{check, ddl, finding, refusal};

/// A key that no `integer` holds.
const BIG_KEY: i64 = 4_294_967_297;

pub fn widen(session: &Session, keys: &[Column], is_online: bool) -> Vec<String> {
    let (statements, findings) = locks::read(|| {
        let work = Work::read(keys);
        let model = work.model(session);
        let stale = StalePlans::of(&model);
        let mut findings = [consequences(session, keys, &work, &model), stale.findings()].concat();
        if !is_online {
            refusal::if_blocked(ACTION, &offline::obstacles(&work, &model));
            return (Vec::from_iter(offline::script(keys, &work, &model, &stale)), findings);
        }

        let (families, left) = (work.families(), Left::read(&work));
        refusal::if_blocked(ACTION, &online_obstacles(session, &work, &model, &families));
        for view in ddl::populated(&model).map(describe_view) {
            let hint = "The script refreshes it right after the swap.";
            findings.push(BREAKS.that(&view, "cannot be read until it is refreshed", hint));
        }
        let finish = call(Step::Finish, keys);
        let has_sequences = !work.with_ready_sequences().sequence_statements().is_empty();
        let is_behind = has_sequences || !left.due.is_empty() || !left.strays.is_empty();
        let steps = families.iter().flat_map(|family| {
            let own = steps(family).into_iter().map(|step| call(step, &family.roots));
            own.chain([finish.clone()])
        });
        (is_behind.then(|| finish.clone()).into_iter().chain(steps).collect(), findings)
    });
    if !statements.is_empty() {
        finding::in_order(findings).iter().for_each(Finding::announce);
    }
    ddl::terminated(statements)
}

pub fn abort(keys: &[Column]) -> Vec<String> {
    ddl::terminated(locks::read(|| {
        let left = Left::read(&Work::read(keys));
        let not_owned = check::blockers::obstacles::not_owned(left.copied.iter().copied());
        refusal::if_blocked("abort that widening", &not_owned);
        let steps = [(Step::Remove, left.copied.is_empty()), (Step::Finish, left.due.is_empty())];
        steps.iter().filter(|(_, is_done)| !is_done).map(|(step, _)| call(*step, keys)).collect()
    }))
}

fn call(step: Step, columns: &[Column]) -> String {
    format!("CALL snowflake_internal.widen('{}', {})", step.name(), columns::argument(columns))
}

/// Each skips the tables that do not need it.
fn steps(family: &Family) -> BTreeSet<Step> {
    let of_leaf = |wanted: &(_, _)| {
        let index = (!twins::indexes_of(wanted.0).is_empty()).then_some(Step::Index);
        let all = [Step::Prepare, Step::Fill, Step::Verify, Step::Freeze].into_iter().chain(index);
        Leaf::widening(wanted).map_or_else(|| all.collect(), |leaf| leaf.steps())
    };
    family.leaves.iter().flat_map(of_leaf).chain([Step::Swap]).collect()
}

/// A definition must also parse in each state between two swaps.
fn online_obstacles(session: &Session, work: &Work, model: &Model, all: &[Family]) -> Vec<Finding> {
    let (mut found, mut at_the_end, mut between) =
        (common_obstacles(model), Trial::of(model), Trial::default());
    for family in all {
        let own = Model::read(&session.path, &work.links, &family.columns);
        locks::require_room(2 * own.lock_count());
        found.extend([common_obstacles(&own), obstacles::all(family, &own)].concat());
        between.add(&own);
    }
    let hint = "Drop it for the time of the widening, or pass online => false.";
    at_the_end
        .extend(between.findings.into_iter().map(|found| Finding { hint: hint.into(), ..found }));
    [found, finding::one_for_each_object(at_the_end)].concat()
}

/// What fails once keys outgrow `integer`. It would fail no sooner than the key itself does today,
/// so none of it stops a widening.
fn consequences(session: &Session, keys: &[Column], work: &Work, model: &Model) -> Vec<Finding> {
    let at_most_breaks = |it: Finding| Finding { severity: it.severity.max(BREAKS), ..it };
    let uses = &Uses::read(&model.holders, &[]);
    let references = References::read(&session.extension, &work.links, keys);
    let all = [
        flow::too_narrow(&model.holders, uses, BIG_KEY).into_iter().map(at_most_breaks).collect(),
        suspects::all(uses, &references.columns()),
        references.findings(keys),
        old_sequences::set_back(&Sequence::read(keys), BREAKS),
        connections::subscribers(model),
        work.sequence_findings(),
    ];
    all.concat()
}
