//! The script of `online => false`: one block of plain DDL.

use std::cell::OnceCell;

use super::columns;
use super::table::Table;
use super::work::{Work, common_obstacles};
use crate::pg::spi;
use crate::pg::sys::text::literal;
use crate::pg::xact::subtransaction;
use crate::schema::catalog::Model;
use crate::schema::catalog::links::Column;
use crate::schema::check::blockers::obstacles;
use crate::schema::check::blockers::unparsable::Trial;
use crate::schema::check::hints::connections::StalePlans;
use crate::schema::ddl;
use crate::schema::exec::locks::Locker;
use crate::schema::exec::session::Session;
use crate::schema::finding::{Finding, OBSTACLE};
use crate::schema::refusal::{self, Refusal};

/// ALTER TABLE prints and parses constraints, and other settings could change their constants.
const BLOCK_START: &str = "
DECLARE
    date_style constant pg_catalog.text := pg_catalog.current_setting('DateStyle');
    float_digits constant pg_catalog.text := pg_catalog.current_setting('extra_float_digits');
BEGIN
    SET LOCAL DateStyle = ISO;
    SET LOCAL extra_float_digits = 3;
";
const BLOCK_END: &str = "
    PERFORM pg_catalog.set_config('DateStyle', date_style, true);
    PERFORM pg_catalog.set_config('extra_float_digits', float_digits, true);
END ";

fn statements(work: &Work, model: &Model) -> Vec<String> {
    [ddl::clear(model), ddl::retype(model), work.sequence_statements(), ddl::finish(model)].concat()
}

fn checksum(statements: &[String]) -> i64 {
    crc32fast::hash(statements.join(";").as_bytes()).into()
}

pub fn obstacles(work: &Work, model: &Model) -> Vec<Finding> {
    let is_begun = !Table::unfinished(&work.tables).is_empty() || !work.pending().is_empty();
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

pub fn script(
    keys: &[Column],
    work: &Work,
    model: &Model,
    stale_plans: &StalePlans,
) -> Option<String> {
    let own = Some(statements(work, model)).filter(|statements| !statements.is_empty())?;
    let lock = format!(
        "PERFORM snowflake_internal.lock_for_widening({}, {});",
        columns::argument(keys),
        checksum(&own)
    );
    let executed = own
        .iter()
        .cloned()
        .chain(stale_plans.statements())
        .map(|statement| format!("EXECUTE {};", literal(&statement)));
    let body = [lock].into_iter().chain(executed).collect::<Vec<_>>().join("\n    ");
    let tag =
        (0..).map(|count| format!("${}$", "w".repeat(count))).find(|tag| !body.contains(tag))?;
    Some(format!("DO {tag}{BLOCK_START}    {body}{BLOCK_END}{tag}"))
}

/// Takes the block's locks, and refuses unless its statements are still the right ones.
pub fn lock(session: &Session, keys: &[Column], expected: i64) {
    let stale_plans = OnceCell::new();
    let read = || {
        let (work, model) = spi::at_one_moment(|| {
            let work = Work::read(keys);
            let model = work.model(session);
            (work, model)
        });
        refusal::if_blocked("widen those columns", &obstacles::not_owned(model.tables()));
        if checksum(&statements(&work, &model)) != expected || !common_obstacles(&model).is_empty()
        {
            Refusal::OutOfStep(
                "The schema or the search path has changed since the script was made.",
            )
            .raise();
        }
        stale_plans.get_or_init(|| StalePlans::of(&model)).lock();
        ([model.locks.clone(), work.sequence_locks()].concat(), model)
    };
    let (_, model) = Locker::insistent().settle(read, |(locks, _)| locks.clone());
    refusal::if_blocked(
        "widen those columns",
        &subtransaction::undone(|| obstacles::unfit_numbers(&model)),
    );
}
