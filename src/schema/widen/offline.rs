//! The script of `online => false`: one call, which shows the plain DDL that it runs.

use super::columns;
use super::finish::Left;
use super::work::{ACTION, Work, common_obstacles};
use crate::pg::spi;
use crate::schema::catalog::Model;
use crate::schema::catalog::links::Column;
use crate::schema::check::blockers::obstacles;
use crate::schema::check::blockers::unparsable::Trial;
use crate::schema::check::hints::connections::StalePlans;
use crate::schema::ddl;
use crate::schema::ddl::restore::dollar_quoted;
use crate::schema::exec::locks::{self, Locker};
use crate::schema::exec::session::Session;
use crate::schema::finding::{Finding, OBSTACLE};
use crate::schema::refusal::{self, Refusal};

fn statements(work: &Work, model: &Model) -> Vec<String> {
    ddl::terminated(
        [ddl::clear(model), ddl::retype(model), work.sequence_statements(), ddl::finish(model)]
            .concat(),
    )
}

fn shown(statements: &[String]) -> String {
    format!("\n{}\n", statements.join("\n"))
}

pub fn obstacles(work: &Work, model: &Model) -> Vec<Finding> {
    let left = Left::read(work);
    let is_begun = !left.copied.is_empty() || !left.due.is_empty();
    let begun = is_begun.then(|| {
        OBSTACLE.that(
            "an online widening",
            "of these tables is unfinished",
            "Finish it, or run snowflake_widen_abort_script.",
        )
    });
    [
        Vec::from_iter(begun),
        common_obstacles(model),
        obstacles::unfit_numbers(model),
        Trial::of(model),
    ]
    .concat()
}

pub fn script(keys: &[Column], work: &Work, model: &Model) -> Option<String> {
    let statements = Some(statements(work, model)).filter(|statements| !statements.is_empty())?;
    locks::require_room(model.lock_count());
    let (keys, ddl) = (columns::argument(keys), dollar_quoted(&shown(&statements)));
    Some(format!("SELECT snowflake_internal.rewrite({keys}, {ddl})"))
}

/// `is_shown` tells whether some DDL is that of the script.
pub fn run(session: &Session, keys: &[Column], is_shown: impl Fn(&str) -> bool) {
    let read = || {
        let (work, model) = spi::at_one_moment(|| {
            let work = Work::read(keys);
            let model = work.model(session);
            (work, model)
        });
        refusal::if_blocked(ACTION, &obstacles::not_owned(model.tables()));
        if !is_shown(&shown(&statements(&work, &model))) || !common_obstacles(&model).is_empty() {
            Refusal::OutOfStep(
                "The schema or the search path has changed since the script was made.",
            )
            .raise();
        }
        (work, model)
    };
    let recompilations = locks::look(|| Some(StalePlans::of(&read().1).statements()));
    let needs =
        |(work, model): &(Work, Model)| [model.locks.clone(), work.sequence_locks()].concat();
    Locker::insistent().change(read, needs, |(work, model)| {
        refusal::if_blocked(ACTION, &obstacles::unfit_numbers(&model));
        session.run(&[recompilations.clone(), statements(&work, &model)].concat());
        Some(())
    });
}
