//! The report on a conversion.

use super::data::Extremes;
use super::notes;
use super::plan::Plan;
use crate::generator::binding::database_layout;
use crate::pg::catalog::{self, qualified_name as name};
use crate::pg::spi;
use crate::pg::sys::clock;
use crate::pg::sys::text::quote;
use crate::schema::catalog::links::{Links, distinct};
use crate::schema::catalog::parts::PartKind;
use crate::schema::check::blockers::unparsable::Trial;
use crate::schema::check::blockers::{obstacles, rebuilds};
use crate::schema::check::hints::connections::{self, StalePlans};
use crate::schema::check::hints::{references, sequences};
use crate::schema::check::overflows::misfits::Misfits;
use crate::schema::check::overflows::uses::Uses;
use crate::schema::exec::session::Session;
use crate::schema::finding::{self, Finding, OBSTACLE};

/// For a server that has no layout yet.
const TYPICAL_ID: i64 = 2_100_000_000_000_000_001;

const ROLES_WITHOUT_RIGHT: &str = "
    SELECT rolname FROM pg_roles
    WHERE rolname !~ '^pg_' AND has_any_column_privilege(oid, $1, 'INSERT')
        AND NOT has_function_privilege(oid, $2, 'EXECUTE')";

/// All that is worked out before the locks.
pub struct Report {
    pub findings: Vec<Finding>,
    pub extremes: Extremes,
    pub stale_plans: StalePlans,
}

impl Report {
    pub fn of(session: &Session, plan: &Plan, links: &Links) -> Self {
        let (model, key) = (&plan.model, plan.key());
        let mut found = obstacles::not_owned(model.tables().into_iter().chain([key.table]));
        found.extend(obstacles::all(model));
        // A foreign table, for one, may not be readable.
        if found.is_empty() {
            found = obstacles::unfit_numbers(model);
        }
        let mut extremes = Extremes::default();
        if found.is_empty() {
            extremes = Extremes::read(key);
            found = extremes.findings(session, plan);
        }
        let stale = StalePlans::of(model);
        let others = [
            of_key(session, plan, links),
            rebuilds::all(model),
            of_uses(session, plan),
            references::without_foreign_key(links, &[key.column()], &model.holders),
            connections::subscribers(model),
            stale.findings(),
            notes::all(plan),
        ];
        found.extend(others.concat());
        Self { findings: finding::in_order(found), extremes, stale_plans: stale }
    }
}

/// Why this column cannot be given the default.
fn of_key(session: &Session, plan: &Plan, links: &Links) -> Vec<Finding> {
    let (key, hint) = (plan.key(), "Convert that table.");
    let label = key.column().label();
    let mut found = obstacles::distributed(&[key.column()]);
    found.extend(obstacles::generated(key));
    for &parent in links.parents(key.table).iter().filter(|_| key.is_inherited) {
        found.push(OBSTACLE.that(&label, &format!("is inherited from {}", name(parent)), hint));
    }
    for own in links
        .foreign_keys_of(key.table)
        .filter(|it| it.table == key.table && it.columns == [key.number])
    {
        let problem = format!(
            "takes its values from {} by foreign key {}",
            name(own.target),
            quote(&catalog::constraint_name(own.id))
        );
        found.push(OBSTACLE.that(&label, &problem, hint));
    }
    if let Some(generator) = plan.generator {
        let function = format!("{}.{generator}", session.extension.schema);
        for role in spi::select::<String>(
            ROLES_WITHOUT_RIGHT,
            &[key.table.into(), function.as_str().into()],
        ) {
            let problem = format!("may insert but may not execute {function}");
            found.push(OBSTACLE.that(
                &format!("role {}", quote(&role)),
                &problem,
                "Grant it EXECUTE.",
            ));
        }
    }
    found.extend(
        plan.sequences.iter().filter(|sequence| sequence.is_identity).flat_map(rebuilds::users_of),
    );
    found
}

fn of_uses(session: &Session, plan: &Plan) -> Vec<Finding> {
    let (model, key) = (&plan.model, plan.key().column());
    let uses = Uses::read(
        &model.holders,
        &plan.sequences.iter().map(|sequence| sequence.id).collect::<Vec<_>>(),
    );
    let now = clock::now();
    let samples = database_layout()
        .map_or([TYPICAL_ID; 2], |layout| [layout.min_id(now).get(), layout.max_id(now).get()]);
    let unfit = [
        Trial::of(model),
        Misfits { holders: &model.holders, session, parts: &uses.parts, samples }.all(),
        uses.too_narrow(&model.holders, samples[1]),
    ];

    let mut found = finding::one_for_each_object(unfit.concat());
    found.extend(
        plan.sequences
            .iter()
            .flat_map(|sequence| sequences::stored_users(key, &plan.heirs, sequence)),
    );
    let tables = distinct(model.holders.iter().map(|holder| holder.table));
    let defaults = tables.iter().flat_map(|table| uses.parts.of_kind(*table, PartKind::Default));
    found.extend(defaults.filter_map(|default| sequences::in_default(&plan.sequences, default)));
    let in_routine = |(routine, text): &(_, Vec<_>)| {
        sequences::in_routine(key, &plan.heirs, &plan.sequences, routine, text)
    };
    found.extend(uses.routines.iter().filter_map(in_routine));
    found
}
