//! `snowflake_create_partitions`.

use std::collections::HashSet;
use std::ops::Range;

use super::periods::Period;
use super::table::{Plan, Step, Table, linked, locks};
use crate::id::Layout;
use crate::pg::{
    Mode, Oid, catalog, qualified_name as name, quote, role, spi, text, wait, warning,
};
use crate::schema::catalog::{Details, Links, storage_of};
use crate::schema::ddl::indexes::rename_parts;
use crate::schema::ddl::restore;

const REPLICA_IDENTITY: &str = "
    SELECT relreplident AS kind, indexrelid AS index
    FROM pg_class LEFT JOIN pg_index ON indrelid = oid AND indisreplident WHERE oid = $1";

const COPIED: &str = "INCLUDING DEFAULTS INCLUDING CONSTRAINTS INCLUDING GENERATED INCLUDING STORAGE INCLUDING COMPRESSION";

/// A check on the default partition, for the time of one call.
const NO_ROWS: &str = "snowflake_no_rows_of_new_partitions";

/// CREATE TABLE ... PARTITION OF would lock the whole table. ATTACH PARTITION does not.
///
/// Unless it `looks` for them, it takes the default partition to hold no rows of the periods. If it
/// does hold some, the statements fail with 23514.
pub fn plan(id: Oid, layout: &Layout, periods: &[Period], looks: bool) -> Plan {
    let (table, mut plan) = (Table::owned(id), Plan::default());
    let gaps = gaps(&table, layout, periods);
    let occupied = if looks { occupied(&table, &gaps) } else { HashSet::new() };
    let (mut maker, mut spans) = (Maker::new(&table), Vec::<Range<i128>>::new());
    for (place, (suffix, ids)) in gaps.iter().enumerate() {
        wait::check_for_interrupts();
        if let Some(default) = table.default.filter(|_| occupied.contains(&place)) {
            let (table, default) = (table.name(), name(default));
            let problem = format!(
                "the period {suffix} of {table} is skipped: the default partition {default} holds rows of it"
            );
            let hint =
                "Those rows can stay where they are. Later periods still get their partitions.";
            plan.warnings.push(warning(problem).hint(hint));
            continue;
        }
        plan.steps.extend(maker.steps(suffix, ids));
        match spans.last_mut() {
            Some(span) if span.end == ids.start => span.end = ids.end,
            _ => spans.push(ids.clone()),
        }
    }
    if plan.steps.is_empty() {
        return plan;
    }

    // Each ATTACH would scan the default partition. With this check, none does.
    let count = gaps.len() - occupied.len();
    let scanned = table.default.filter(|it| count > 1 && catalog::kind_of(*it) != Some('f'));
    if let Some(alter) = scanned.map(|default| format!("ALTER TABLE {}", name(default))) {
        let key = table.key.quoted();
        let outside = |Range { start, end }: &Range<i128>| {
            format!("({key} OPERATOR(pg_catalog.<) {start} OR {key} OPERATOR(pg_catalog.>=) {end})")
        };
        let test = Vec::from_iter(spans.iter().map(outside)).join(" AND ");
        let check = format!("{alter} ADD CONSTRAINT {NO_ROWS} CHECK ({test})");
        plan.steps.insert(0, Step::AsCaller(check));
        plan.steps.push(Step::AsCaller(format!("{alter} DROP CONSTRAINT {NO_ROWS}")));
    }
    let links = Links::read();
    plan.locks.extend(locks(&links, table.default, Mode::AccessExclusive));
    plan.locks.extend(locks(&links, linked(&links, id), Mode::ShareRowExclusive));
    // Makes callers take turns, and blocks no insert.
    plan.locks.push((id, Mode::ShareUpdateExclusive));
    // A new partition has a TOAST table with an index, and one index for each of its parent's.
    plan.lock_count = plan.locks.len() + count * (3 + storage_of(&[id]).len());
    plan
}

/// The parts of the periods that no partition covers, in order.
fn gaps<'a>(table: &Table, layout: &Layout, periods: &'a [Period]) -> Vec<(&'a str, Range<i128>)> {
    let mut found = Vec::new();
    for period in periods {
        let [mut start, end] = [period.time.start, period.time.end]
            .map(|time| i128::from(layout.min_id(time.millis()).get()));
        let later = &table.ranges[table.ranges.partition_point(|(_, ids)| ids.end <= start)..];
        let covered = later.iter().map(|(_, ids)| ids.clone()).take_while(|ids| ids.start < end);
        for ids in covered.chain(std::iter::once(end..end)) {
            found.extend((start < ids.start).then_some((period.suffix.as_str(), start..ids.start)));
            start = ids.end;
        }
    }
    found
}

/// The places of the gaps that the default partition holds rows of. It is scanned once.
fn occupied(table: &Table, gaps: &[(&str, Range<i128>)]) -> HashSet<usize> {
    let Some(default) = table.default.filter(|_| !gaps.is_empty()) else { return HashSet::new() };
    let (start, end) = (gaps[0].1.start, gaps[gaps.len() - 1].1.end);
    let ends: Vec<_> = gaps.iter().map(|(_, ids)| format!("{},{}", ids.start, ids.end)).collect();
    let bucket = format!("DISTINCT width_bucket(key, '{{{}}}'::bigint[])", ends.join(","));
    let buckets: Vec<u32> =
        table.scan(default, &bucket, &format!("key >= {start} AND key < {end}"));
    buckets.into_iter().filter(|bucket| bucket % 2 == 1).map(|bucket| bucket as usize / 2).collect()
}

/// Writes the statements for new partitions of one table.
struct Maker {
    parent: Oid,
    /// What follows a partition's name in CREATE TABLE.
    definition: String,
    /// `None` if it is the caller.
    owner: Option<String>,
    /// The kind of the replica identity, and its index.
    identity: Option<(char, Option<Oid>)>,
    planned: HashSet<String>,
}

impl Maker {
    fn new(table: &Table) -> Self {
        let parent = table.key.table;
        let newest = table.ranges.iter().rfind(|(it, _)| it.kind == 'r').map(|(it, _)| it.id);
        let details = Details::read(&Vec::from_iter(newest.into_iter().chain([parent])));
        let [own, newest] = [Some(parent), newest].map(|id| Some(&details.get(&id?)?.relation));
        let method = own.and_then(|it| it.access_method.as_ref());
        let storage = restore::storage(method, newest.and_then(|it| it.options.as_ref()));
        let space = own.and_then(|it| Some(format!(" TABLESPACE {}", it.tablespace.as_ref()?)));
        let is_callers = catalog::owner_of(parent) == Some(role::current());
        Self {
            parent,
            definition: format!(
                "(LIKE {} {COPIED}){storage}{}",
                table.name(),
                space.unwrap_or_default()
            ),
            owner: own.filter(|_| !is_callers).map(|it| it.owner.clone()),
            identity: spi::one(REPLICA_IDENTITY, &[parent.into()]),
            planned: HashSet::new(),
        }
    }

    fn steps(&mut self, suffix: &str, ids: &Range<i128>) -> Vec<Step> {
        let own_name = self.free_name(suffix);
        let partition = catalog::name_beside(self.parent, &own_name);
        let alter = |change| Step::AsCaller(format!("ALTER TABLE {partition} {change}"));
        let create = Step::AsCaller(format!("CREATE TABLE {partition} {}", self.definition));
        let mut statements = vec![create];
        statements.extend(self.owner.as_ref().map(|owner| alter(format!("OWNER TO {owner}"))));
        let (parent, Range { start, end }) = (name(self.parent), ids);
        statements.push(Step::AsOwner(format!(
            "ALTER TABLE {parent} ATTACH PARTITION {partition} FOR VALUES FROM ({start}) TO ({end})"
        )));

        let identity = match self.identity {
            Some(('f', _)) => "FULL".into(),
            Some(('n', _)) => "NOTHING".into(),
            Some(('i', Some(index))) => {
                let index_name = self.free_name(&format!("{suffix}_identity"));
                let wanted = catalog::name_beside(self.parent, &index_name);
                let renaming = rename_parts(&[[name(index), partition.clone(), wanted]]);
                statements.extend(renaming.map(Step::AsCaller));
                format!("USING INDEX {}", quote(&index_name))
            }
            _ => return statements,
        };
        statements.push(alter(format!("REPLICA IDENTITY {identity}")));
        statements
    }

    /// A name that is taken gets a number. The table's own name is cut to make room.
    fn free_name(&mut self, suffix: &str) -> String {
        let (stem, schema) = (catalog::name_of(self.parent), catalog::schema_of(self.parent));
        let numbered = (2..).map(|number| format!("_{suffix}_{number}"));
        let endings = [format!("_{suffix}")].into_iter().chain(numbered);
        let is_free =
            |it: &String| !catalog::is_name_taken(schema, it) && self.planned.insert(it.clone());
        endings.map(|it| text::name_from(&stem, &it)).find(is_free).expect("numbers do not end")
    }
}
