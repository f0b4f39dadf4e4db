//! What a widening means for connections that are open, and for subscribers.
//!
//! PL/pgSQL keeps a plan for each record's field, such as `NEW.id`, by the field's type. After a
//! widening that plan fails with 42804, until the function is compiled again.

use std::collections::BTreeMap;

use crate::pg::sys::text::quote;
use crate::pg::{Oid, spi};
use crate::schema::catalog::Model;
use crate::schema::catalog::routines::Routine;
use crate::schema::finding::{Certainty, Finding, Severity};

const PUBLISHED: &str = "
    SELECT pubname, relid FROM pg_publication, pg_get_publication_tables(pubname::text) WHERE relid = ANY ($1)";

/// The PL/pgSQL functions that may keep plans for the old types.
pub struct StalePlans(Vec<Routine>);

impl StalePlans {
    pub fn of(model: &Model) -> Self {
        let relations: Vec<_> =
            model.tables().into_iter().chain(model.views.iter().map(|view| view.id)).collect();
        Self(
            Routine::around(&relations)
                .into_iter()
                .filter(|routine| routine.language == "plpgsql")
                .collect(),
        )
    }

    /// Any change of a function makes all connections compile it again.
    pub fn statements(&self) -> Vec<String> {
        let own = self.0.iter().filter(|routine| routine.is_callers);
        own.map(|routine| routine.idle_change.clone()).collect()
    }

    pub fn findings(&self) -> Vec<Finding> {
        let finding = |routine: &Routine| {
            let problem =
                "belongs to another role, and may fail with 42804 in connections that are open";
            let hint =
                format!("Afterwards reconnect, or have its owner run {}.", routine.idle_change);
            Severity::Breaks(Certainty::Likely).that(&routine.object(), problem, hint)
        };
        self.0.iter().filter(|routine| !routine.is_callers).map(finding).collect()
    }
}

pub fn subscribers(model: &Model) -> Vec<Finding> {
    let mut labels = BTreeMap::<String, Vec<String>>::new();
    let mut by_table = std::collections::HashMap::<_, Vec<_>>::new();
    for holder in model.narrow.iter().filter(|holder| !holder.is_numeric()) {
        by_table.entry(holder.table).or_default().push(holder.column());
    }
    let tables: Vec<_> = by_table.keys().copied().collect();
    for (publication, table) in spi::select::<(String, Oid)>(PUBLISHED, &[tables.as_slice().into()])
    {
        labels
            .entry(publication)
            .or_default()
            .extend(by_table[&table].iter().map(|column| column.label()));
    }
    let finding = |(publication, mut labels): (String, Vec<_>)| {
        labels.sort();
        let object = format!("publication {}", quote(&publication));
        let problem = format!(
            "the subscribers of {object} halt at the first big key, unless they have widened {}",
            labels.join(", ")
        );
        Severity::Breaks(Certainty::Shown).of(
            &object,
            problem,
            "Widen those columns on each subscriber first.",
        )
    };
    labels.into_iter().map(finding).collect()
}
