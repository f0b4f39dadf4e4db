//! What a widening means for connections that are open, and for subscribers.
//!
//! PL/pgSQL keeps a plan for each record's field, such as `NEW.id`, by the field's type. After a
//! widening that plan fails with 42804, until the function is compiled again.

use std::collections::BTreeSet;

use crate::pg::{Oid, quote, spi};
use crate::schema::catalog::{Model, Routine, grouped};
use crate::schema::finding::{BREAKS, Finding, MAY_BREAK};

const PUBLISHED: &str = "
    SELECT pubname, relid FROM pg_publication, pg_get_publication_tables(pubname::text) WHERE relid = ANY ($1)";

/// The PL/pgSQL functions that may keep plans for the old types.
#[derive(Default)]
pub struct StalePlans(Vec<Routine>);

impl StalePlans {
    pub fn of(model: &Model) -> Self {
        let around = Routine::around(&model.relations()).into_iter();
        Self(around.filter(|routine| routine.language == "plpgsql").collect())
    }

    /// Any change of a function makes all connections compile it again. No lock keeps the functions
    /// as they were found, so this reads them again.
    pub fn statements(&self) -> Vec<String> {
        let now = Routine::read(&Vec::from_iter(self.0.iter().map(|it| it.id))).into_iter();
        now.filter(|routine| routine.is_callers).map(|routine| routine.idle_change).collect()
    }

    pub fn findings(&self) -> Vec<Finding> {
        let finding = |routine: &Routine| {
            let problem = "belongs to another role, and may fail with 42804 in open connections";
            let hint =
                format!("Afterwards reconnect, or have its owner run {}.", routine.idle_change);
            MAY_BREAK.that(&routine.object(), problem, hint)
        };
        self.0.iter().filter(|routine| !routine.is_callers).map(finding).collect()
    }
}

pub fn subscribers(model: &Model) -> Vec<Finding> {
    let integers = model.narrow.iter().filter(|holder| !holder.is_numeric());
    let by_table = grouped(integers.map(|holder| (holder.table, holder.column())));
    let tables: Vec<_> = by_table.keys().copied().collect();
    let finding = |(publication, tables): (String, Vec<Oid>)| {
        let columns = tables.iter().flat_map(|table| &by_table[table]);
        let labels = Vec::from_iter(BTreeSet::from_iter(columns.map(|it| it.label()))).join(", ");
        let object = format!("publication {}", quote(&publication));
        let problem =
            format!("the subscribers of {object} halt at a big key, unless they widen {labels}");
        BREAKS.of(&object, problem, "Widen those columns on each subscriber first.")
    };
    grouped(spi::select_for(PUBLISHED, &tables)).into_iter().map(finding).collect()
}
