//! The script of `online => false`: one call, which shows the plain DDL that it runs.

use super::columns;
use super::finish::Left;
use super::work::{ACTION, Work, common_obstacles};
use crate::pg::spi;
use crate::schema::catalog::{Column, Model};
use crate::schema::check::{StalePlans, Trial, obstacles};
use crate::schema::ddl::restore::dollar_quoted;
use crate::schema::exec::{Locker, Session, locks};
use crate::schema::finding::{Finding, OBSTACLE};
use crate::schema::refusal::Refusal;
use crate::schema::{ddl, refusal};

/// `stale` is worked out before the locks, since reading functions' text is slow.
fn statements(work: &Work, model: &Model, stale: &StalePlans) -> Vec<String> {
    let changes = [ddl::clear(model), ddl::retype(model), work.sequence_statements()].concat();
    ddl::terminated([stale.statements(), changes, ddl::finish(model)].concat())
}

fn shown(statements: &[String]) -> String {
    format!("\n{}\n", statements.join("\n"))
}

pub fn obstacles(work: &Work, model: &Model) -> Vec<Finding> {
    let (left, mut found) = (Left::read(work), common_obstacles(model));
    if !left.copied.is_empty() || !left.due.is_empty() {
        let hint = "Finish it, or run snowflake_widen_abort_script.";
        found.push(OBSTACLE.that("an online widening", "of these tables is unfinished", hint));
    }
    [found, obstacles::unfit_numbers(model), Trial::of(model)].concat()
}

pub fn script(keys: &[Column], work: &Work, model: &Model, stale: &StalePlans) -> Option<String> {
    let statements = Some(statements(work, model, stale)).filter(|all| !all.is_empty())?;
    locks::require_room(model.lock_count());
    let (keys, ddl) = (columns::argument(keys), dollar_quoted(&shown(&statements)));
    Some(format!("SELECT snowflake_internal.rewrite({keys}, {ddl})"))
}

/// `is_shown` tells whether some DDL is that of the script.
pub fn run(session: &Session, keys: &[Column], is_shown: impl Fn(&str) -> bool) {
    let stale = locks::read(|| StalePlans::of(&Work::read(keys).model(session)));
    let read = || {
        let work = Work::read(keys);
        let model = work.model(session);
        refusal::if_blocked(ACTION, &obstacles::not_owned(model.tables()));
        let statements = statements(&work, &model, &stale);
        if !is_shown(&shown(&statements)) || !common_obstacles(&model).is_empty() {
            let reason = "The schema or the search path has changed since the script was made.";
            Refusal::OutOfStep(reason).raise();
        }
        ([model.locks.clone(), work.sequence_locks()].concat(), model, statements)
    };
    let work = |(_, model, statements): (_, Model, Vec<String>)| {
        refusal::if_blocked(ACTION, &obstacles::unfit_numbers(&model));
        session.run(&statements);
        Some(())
    };
    Locker::insistent().change(|| spi::at_one_moment(read), |(locks, ..)| locks.clone(), work);
}
