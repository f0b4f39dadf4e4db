//! What in the key's values, or in the state of the server, stands against a conversion.

use super::plan::Plan;
use crate::error::Error;
use crate::generator::status::{self, Status};
use crate::id::{SERIAL_KEYS, UnixMillis};
use crate::pg::{clock, qualified_name as name, role, spi, types};
use crate::schema::catalog::Holder;
use crate::schema::exec::{Session, owner};
use crate::schema::finding::{BREAKS, Finding, NO_RIGHT, NOT_READY};
use crate::settings;

/// How far the mark's margin can put IDs ahead.
const MARGIN_MILLIS: i64 = 3000;

/// The lowest and the highest key. `None` for an empty table.
#[derive(Clone, Copy, Default)]
pub struct Extremes {
    lowest: Option<i64>,
    pub highest: Option<i64>,
}

impl Extremes {
    /// Call it only if every key fits `bigint`.
    pub fn read(key: &Holder) -> Self {
        let (column, table) = (key.column(), name(key.table));
        if !column.is_narrow() && column.sql_type().base().oid != types::BIGINT.oid {
            return Self::default();
        }
        let query =
            format!("SELECT min({0})::bigint, max({0})::bigint FROM {table}", column.quoted());
        let (lowest, highest) = owner::read(key.table, &query).pop().unwrap_or_default();
        Self { lowest, highest }
    }

    pub fn findings(self, session: &Session, plan: &Plan) -> Vec<Finding> {
        let (status, key) = (status::status(), plan.key());
        let is_counted = !plan.sequences.is_empty() && plan.generator.is_some();
        let (label, table) = (key.column().label(), name(key.table));
        let misdated = self.highest.filter(|it| is_counted && *it >= SERIAL_KEYS).map(|highest| {
            let problem = format!("has keys as high as {highest}, which would be taken for IDs");
            BREAKS.that(&label, &problem, "Drop the partitions with old keys by hand.")
        });
        let negative = self.lowest.filter(|lowest| *lowest < 0).map(|lowest| {
            let problem = format!("has negative keys, such as {lowest}, which are no IDs");
            let hint = "Give those rows other keys, or leave them out wherever a key is decoded.";
            BREAKS.that(&label, &problem, hint)
        });
        let too_high = self.highest.and_then(|it| too_high(session, &status, &table, it));
        let not_ready = status.problem.map(Error::report);
        let not_ready = not_ready.map(|it| NOT_READY.of("this server", it.summary(), it.hint));
        not_ready.or(too_high).into_iter().chain(negative).chain(misdated).collect()
    }
}

fn too_high(session: &Session, status: &Status, table: &str, highest: i64) -> Option<Finding> {
    let (layout, now) = (status.layout?, clock::now());
    let is_beyond =
        |millis: i64| highest > layout.max_id(UnixMillis::plus(now, millis + MARGIN_MILLIS)).get();
    let may_advance = || session.may_execute(role::current(), "snowflake_advance(bigint)");
    let lead = i64::from(settings::MAX_LEAD_MILLIS.get());
    if settings::max_lag_millis().is_some_and(|lag| is_beyond(lag + lead)) {
        let problem = format!("the key {highest}, read as an ID, is too far ahead of the clock");
        Some(NOT_READY.of(table, problem, "Check the layout, or raise snowflake_id.max_clock_lag."))
    } else if is_beyond(status.lead_millis?) && !may_advance() {
        let problem =
            format!("the key {highest} is above the next ID, and you may not advance past it");
        Some(NO_RIGHT.of(table, problem, "Have EXECUTE on snowflake_advance granted."))
    } else {
        None
    }
}

/// Makes later IDs exceed `highest`. It draws an ID, and so holds back feeds, only if that is in doubt.
pub fn advance_past(session: &Session, highest: i64) {
    let (Status { layout, lead_millis, .. }, schema) =
        (status::status(), &session.extension.schema);
    let next = layout.zip(lead_millis).map(|(it, lead)| it.min_id(clock::now().plus(lead - 1)));
    let is_above = format!("SELECT {highest} >= {schema}.snowflake_nextval()");
    if next.is_none_or(|next| highest >= next.get()) && spi::select_freely::<bool>(&is_above)[0] {
        spi::execute(&format!("SELECT {schema}.snowflake_advance({highest}::bigint)"));
    }
}
