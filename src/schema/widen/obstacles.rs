//! What keeps a table from being widened online, although a rewrite could widen it.

use super::positions;
use super::table::{Constraint, Table};
use super::work::common_obstacles;
use crate::pg::Oid;
use crate::pg::catalog::{self, qualified_name as name};
use crate::pg::spi::{self, record};
use crate::pg::sys::text::quote;
use crate::pg::xact::role;
use crate::schema::catalog::links::Links;
use crate::schema::catalog::parts::{Part, PartKind};
use crate::schema::check::blockers::rebuilds;
use crate::schema::finding::{Finding, OBSTACLE};

const HINT: &str =
    "Change that, or pass online => false, which blocks the tables while it rewrites them.";
const MAX_COLUMNS: usize = 1600;

record! {
    struct Facts {
        is_heap: bool,
        is_temporary: bool,
        column_count: u32,
        has_exclusion: bool,
        /// A primary key or an index that a subscriber finds rows by.
        has_key: bool,
        is_subscribed: bool,
        may_create_index: bool,
        labelled_columns: Vec<i16>,
    }

    struct Ends {
        is_from_partitioned: bool,
        is_callers: bool,
        may_refer: bool,
        is_target_hidden: bool,
    }
}

const FACTS: &str = "
    SELECT relam = (SELECT oid FROM pg_am WHERE amname = 'heap') AS is_heap, relpersistence = 't' AS is_temporary,
        relnatts AS column_count,
        EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisexclusion) AS has_exclusion,
        EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indimmediate
                AND (indisreplident OR indisprimary AND relreplident = 'd')) AS has_key,
        EXISTS (SELECT FROM pg_subscription_rel WHERE srrelid = c.oid) AND NOT EXISTS (
            SELECT FROM pg_index WHERE indrelid = c.oid AND indimmediate AND (indisreplident OR indisprimary)
        ) AS is_subscribed,
        has_schema_privilege(relnamespace, 'CREATE') AS may_create_index,
        ARRAY(SELECT objsubid FROM pg_seclabel WHERE (objoid, classoid) = (c.oid, c.tableoid)) AS labelled_columns
    FROM pg_class c WHERE oid = $1";

/// With whether it takes the table by its schema or as one of all, which overrides a column list.
const PUBLICATIONS: &str = "
    SELECT pubname, EXISTS (
        SELECT FROM pg_depend WHERE (classid, objid) IN (
            SELECT classid, objid FROM pg_depend WHERE (refclassid, refobjid) = (p.tableoid, p.oid))
        AND (refclassid, refobjid) = ('pg_namespace'::regclass, $2))
    FROM pg_publication p WHERE $1 IN (SELECT relid FROM pg_get_publication_tables(pubname::text))";

const ENDS: &str = "
    SELECT own.relkind = 'p' AND current_setting('server_version_num')::int < 180000 AS is_from_partitioned,
        pg_has_role(own.relowner, 'USAGE') AS is_callers,
        (SELECT bool_and(has_column_privilege(confrelid, number, 'REFERENCES')) FROM unnest(confkey) number) AS may_refer,
        target.relforcerowsecurity AND row_security_active(confrelid) AS is_target_hidden
    FROM pg_constraint k JOIN pg_class own ON own.oid = conrelid JOIN pg_class target ON target.oid = confrelid
    WHERE k.oid = $1";

pub fn all(table: &Table, links: &Links) -> Vec<Finding> {
    let Some(facts) = spi::select::<Facts>(FACTS, &[table.id.into()]).pop() else {
        return Vec::new();
    };
    let problems = [
        of_table(table, links, &facts),
        of_columns(table, &facts),
        publications(table, &facts),
        foreign_keys(table),
        positions::users(table.id)
            .into_iter()
            .map(|it| {
                (it, format!("takes the columns of {} by position, or all at once", table.name()))
            })
            .collect(),
    ];
    let own = problems
        .concat()
        .into_iter()
        .map(|(object, problem)| OBSTACLE.that(&object, &problem, HINT));
    let users =
        table.sequences.iter().filter(|sequence| sequence.is_identity).flat_map(rebuilds::users_of);
    let own = own.chain(users.map(|found| Finding { hint: HINT.into(), ..found }));
    common_obstacles(&table.model).into_iter().chain(own).collect()
}

/// Objects, and what is said of each.
type Problems = Vec<(String, String)>;

fn those<const N: usize>(object: &str, problems: [(bool, &str); N]) -> Problems {
    problems
        .into_iter()
        .filter(|(applies, _)| *applies)
        .map(|(_, problem)| (object.into(), problem.into()))
        .collect()
}

fn of_table(table: &Table, links: &Links, facts: &Facts) -> Problems {
    let has_kin = !links.parents(table.id).is_empty() || !links.children(table.id).is_empty();
    let has_kin = has_kin || catalog::kind_of(table.id) != Some('r');
    let missing = table.columns.iter().filter(|column| column.proof.is_none()).count();
    let makes_relations =
        !table.indexes.is_empty() || table.sequences.iter().any(|sequence| sequence.is_identity);
    let is_reparsed = |part: &&Part| match part.kind {
        PartKind::Index => table.indexes.iter().any(|(_, index)| index.id == part.id),
        kind => kind == PartKind::Statistics,
    };
    let reparsed: Vec<_> = table.parts.iter().filter(is_reparsed).collect();
    let is_others = catalog::owner_of(table.id) != Some(role::current());
    let problems = [
        (has_kin, "is partitioned, or takes part in inheritance"),
        (!has_kin && !facts.is_heap, "is not a heap table"),
        (facts.is_temporary, "is temporary"),
        (facts.has_exclusion, "has an exclusion constraint"),
        (
            facts.is_subscribed,
            "is subscribed, and has neither a primary key nor a replica identity index",
        ),
        (
            facts.column_count as usize + missing > MAX_COLUMNS,
            "has no room for more columns, counting dropped ones",
        ),
        (
            table.trigger_name().is_none(),
            "has a trigger whose name leaves no room for one that sorts after it",
        ),
        (
            makes_relations && !facts.may_create_index,
            "is in a schema where you may not create indexes",
        ),
        (
            is_others && rebuilds::has_domain_literal(&reparsed),
            "has a literal that would run its owner's domain constraint with your rights",
        ),
    ];
    those(&table.name(), problems)
}

fn of_columns(table: &Table, facts: &Facts) -> Problems {
    let grants = table.details.get(&table.id).map_or(&[][..], |details| &details.grants);
    let mut found = Problems::new();
    for holder in &table.model.narrow {
        let problems = [
            (holder.is_numeric(), "is numeric"),
            (facts.labelled_columns.contains(&holder.number), "has a security label"),
            (
                grants
                    .iter()
                    .any(|grant| grant.column == holder.number && !grant.can_act_as_grantor),
                "has a grant from a role that you cannot act as",
            ),
        ];
        found.extend(those(&holder.column().label(), problems));
    }
    for sequence in table.sequences.iter().filter(|sequence| sequence.is_identity) {
        let owner = catalog::owner_of(sequence.id).unwrap_or_default();
        let problem = rebuilds::of_object((catalog::RELATIONS, sequence.id), owner, &[]);
        found.extend(
            problem.map(|problem| (format!("sequence {}", name(sequence.id)), problem.into())),
        );
    }
    let deferrable = table.model.indexes.iter().filter(|index| index.is_deferrable);
    found.extend(deferrable.map(|it| {
        (format!("constraint {} on {}", quote(&it.name), table.name()), "is deferrable".into())
    }));
    found.extend(table.untwinned.iter().map(|part| {
        (part.object(), "reads the whole row, or cannot be moved to a new column".into())
    }));
    let others = table.model.statistics.iter().filter(|object| !object.is_callers);
    found.extend(others.map(|object| {
        (format!("statistics object {}", object.name), "belongs to another role".into())
    }));
    found
}

/// A subscriber halts at a column that it does not have.
fn publications(table: &Table, facts: &Facts) -> Problems {
    let shadows: Vec<_> = table.shadows().map(|shadow| shadow.number).collect();
    let hides_shadows = |publication: &str| {
        let mut entries = table
            .parts
            .iter()
            .filter(|part| part.kind == PartKind::Publication && part.name == publication);
        entries.any(|entry| {
            !entry.columns.is_empty()
                && !entry.columns.iter().any(|number| shadows.contains(number))
        })
    };
    let all = spi::select::<(String, bool)>(
        PUBLICATIONS,
        &[table.id.into(), catalog::schema_of(table.id).into()],
    );
    let exposed = all.into_iter().filter(|(publication, is_by_schema)| {
        *is_by_schema || !facts.has_key || !hides_shadows(publication)
    });
    let problem = |(publication, _): (String, _)| {
        format!(
            "is in publication {} without both a column list and a replica identity",
            quote(&publication)
        )
    };
    exposed.map(|publication| (table.name(), problem(publication))).collect()
}

fn foreign_keys(table: &Table) -> Problems {
    let originals = table.model.foreign_keys.iter().filter(|key| key.parent == Oid::INVALID);
    let of_key = |key: Constraint| {
        let ends: Ends = spi::select(ENDS, &[key.id.into()]).pop()?;
        let problems = [
            (
                ends.is_from_partitioned,
                "is from a partitioned table, and cannot be added as NOT VALID before PostgreSQL 18",
            ),
            (!ends.is_callers, "must be made anew, and belongs to another role"),
            (!ends.may_refer, "must be made anew, and you may not refer to its target"),
            (
                ends.is_target_hidden,
                "refers to a table with forced row security, so its validation would miss rows",
            ),
        ];
        Some(those(&format!("foreign key {} on {}", key.name, name(key.table)), problems))
    };
    Constraint::read(&originals.map(|key| key.id).collect::<Vec<_>>())
        .into_iter()
        .filter_map(of_key)
        .flatten()
        .collect()
}
