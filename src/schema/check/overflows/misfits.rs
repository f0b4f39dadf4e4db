//! Tries constraints, indexes and partition bounds on IDs of the present moment.

use super::samples::Scalar;
use crate::pg::nodes::tree::Bound;
use crate::pg::{
    Caught, Record, StoredTree, Tree, catalog, literal, qualified_name as name, spi, wait,
};
use crate::schema::catalog::{Column, Holder, Part, PartKind, Partition, Parts, print};
use crate::schema::check::conditions::Condition;
use crate::schema::exec::{Session, owner};
use crate::schema::finding::{BREAKS, Finding, OBSTACLE, Severity};

/// Its columns, where 0 stands for an expression, and its expressions.
const PARTITION_KEY: &str = "
    SELECT partattrs::int2[] AS columns, partexprs AS expressions
    FROM pg_partitioned_table WHERE partrelid = $1 AND partstrat <> 'h'";

/// The column that gets a sample, and a condition's other columns with their values.
type Row<'a> = (Column, &'a [(Column, Option<Scalar>)]);
type Tried<T> = Option<Result<Vec<T>, Caught>>;

pub struct Misfits<'a> {
    pub holders: &'a [Holder],
    pub session: &'a Session,
    pub parts: &'a Parts,
    /// The lowest and the highest ID of the present tick.
    pub samples: [i64; 2],
}

impl Misfits<'_> {
    pub fn all(&self) -> Vec<Finding> {
        let mut found = Vec::new();
        for holder in self.holders.iter().filter(|holder| !holder.is_in_partition) {
            let domain = Condition::of_domain(holder.column()).filter(|_| !holder.is_inherited);
            found.extend(domain.and_then(|domain| self.judge(holder, holder.column(), &domain)));
            self.visit(holder, holder.column(), &mut found);
        }
        found
    }

    /// Follows new IDs down a partition tree.
    fn visit(&self, holder: &Holder, column: Column, found: &mut Vec<Finding>) {
        wait::check_depth();
        let generated = self.parts.of_kind(column.table, PartKind::Generated);
        let derived: Vec<_> = generated.filter(|part| part.reads(column.number)).collect();
        let is_reached = |part: &&Part| {
            part.reads(column.number) || derived.iter().any(|it| part.reads(it.columns[0]))
        };
        let parts = self.parts.of(column.table).iter().filter(|part| Condition::is_in(part));
        for part in parts.filter(|part| part.is_enforced()).filter(is_reached) {
            let condition = self.session.path.during(|| {
                Some(derived.iter().copied().fold(Condition::of_part(part)?, Condition::computing))
            });
            found.extend(condition.and_then(|condition| self.judge(holder, column, &condition)));
        }
        if catalog::kind_of(column.table) != Some('p') {
            return;
        }
        let partitions = Partition::of(column.table);
        let bounds: Vec<_> = partitions.iter().map(Partition::bound).collect();
        let reached = self.reached(column, &bounds);
        if !partitions.is_empty() && reached.iter().flatten().any(Vec::is_empty) {
            let (label, table) = (column.label(), name(column.table));
            let problem = format!("new IDs in {label} would not fit any partition of {table}");
            let hint = "Add a partition for them, or a default partition.";
            found.push(OBSTACLE.of(&label, problem, hint));
        }
        for (place, partition) in partitions.iter().enumerate() {
            let is_reached =
                reached.as_ref().is_none_or(|each| each.iter().any(|it| it.contains(&place)));
            if let Some(copy) = column.in_table(partition.id).filter(|_| is_reached) {
                self.visit(holder, copy, found);
            }
        }
    }

    /// For each sample, the places of the bounds that may take it. `None` if that cannot be told,
    /// as when the table is partitioned by something else. Only a key's first column is considered.
    fn reached(&self, column: Column, bounds: &[Bound]) -> Option<Vec<Vec<usize>>> {
        let (columns, tree): (Vec<i16>, Option<StoredTree>) =
            spi::one(PARTITION_KEY, &[column.table.into()])?;
        let reads_no_other = |tree: &Tree| tree.columns().iter().all(|it| *it == column.number);
        let values: Vec<i128> = match (&columns[..], &tree) {
            ([first, ..], _) if *first == column.number => self.samples.map(i128::from).into(),
            ([0], Some(tree)) if tree.read().iter().all(reads_no_other) => {
                let value = self.session.path.during(|| print::expression(tree, column.table));
                let values = self.evaluate::<String>((column, &[]), &self.samples, &value)?.ok()?;
                values.iter().map(|value| value.parse().ok()).collect::<Option<_>>()?
            }
            _ => return None,
        };
        let has_more_columns = columns.len() > 1;
        let takers = |value: i128| {
            let takes = |bound: &Bound| match bound {
                Bound::List(items) => items.iter().any(|item| item.integer() == Some(value)),
                Bound::Range(lower, upper) => {
                    let [lower, upper] =
                        [lower, upper].map(|end| end.as_ref().and_then(Tree::integer));
                    lower.is_none_or(|lower| lower <= value)
                        && upper.is_none_or(|upper| value < upper + i128::from(has_more_columns))
                }
                Bound::Default | Bound::Hash => false,
            };
            let mut places: Vec<_> =
                (0..bounds.len()).filter(|place| takes(&bounds[*place])).collect();
            if places.is_empty() || has_more_columns {
                places.extend(bounds.iter().position(|bound| matches!(bound, Bound::Default)));
            }
            places
        };
        Some(values.into_iter().map(takers).collect())
    }

    /// The other columns are NULL where they may be, and then have a value.
    fn judge(&self, holder: &Holder, column: Column, condition: &Condition) -> Option<Finding> {
        let others =
            condition.columns.iter().filter(|&&number| number > 0 && number != column.number);
        let others: Vec<_> = others.map(|&number| Column { number, ..column }).collect();
        // Another holder would have a new ID too.
        let is_holder = |other| self.holders.iter().any(|it| it.column() == other);
        let with = |is_filled: &dyn Fn(Column) -> bool| {
            let guess = |it: Column| {
                Scalar::guess(it.sql_type()).filter(|_| is_filled(it) && !is_holder(it))
            };
            let others: Vec<_> = others.iter().map(|&other| (other, guess(other))).collect();
            self.judge_with(holder, (column, &others), condition)
        };
        with(&|other| catalog::is_not_null(other.table, other.number))
            .or_else(|| with(&|_| true).filter(|_| !others.is_empty()))
    }

    fn judge_with(&self, holder: &Holder, row: Row, condition: &Condition) -> Option<Finding> {
        let ((column, others), test) = (row, format!("({}) IS NOT FALSE", condition.sql));
        let attempt = |samples: &[i64]| self.evaluate::<bool>(row, samples, &test);
        let (label, hint) = (column.label(), "Make it work for any bigint, or drop it.");
        let error = match attempt(&self.samples)? {
            Ok(verdicts) if !verdicts.contains(&false) => return None,
            outcome => outcome.err(),
        };
        let is_alone = condition.columns == [column.number];
        let takes_small_keys = attempt(&[1])?.is_ok_and(|verdicts| verdicts == [true]);
        if let Some(error) = error.as_ref().filter(|error| error.is("42501") && !takes_small_keys) {
            let (title, reason) = (&condition.title, &error.message);
            let problem = format!("new IDs in {label} could not be tried on {title}: {reason}");
            return Some(Severity::Note.of(&condition.object(), problem, hint));
        }
        if !is_alone && !takes_small_keys {
            return None;
        }
        // An inheritance child often holds only old rows. And the samples are in no table yet, as a
        // real ID would be.
        let is_guessed =
            others.iter().any(|it| it.1.is_some()) || !is_alone && !condition.is_strict;
        let may_pass = match error {
            _ if holder.is_inherited => true,
            Some(_) => condition.may_look_up && !takes_small_keys,
            None => condition.may_look_up || is_guessed,
        };
        let severity = if may_pass { BREAKS } else { OBSTACLE };
        let reason = error.map(|error| format!(": {}", error.message)).unwrap_or_default();
        let problem = format!("new IDs in {label} would not fit {}{reason}", condition.title);
        Some(severity.of(&condition.object(), problem, hint))
    }

    /// The value of an expression for each sample in `column`.
    fn evaluate<T: Record>(&self, (column, others): Row, samples: &[i64], value: &str) -> Tried<T> {
        let others = others.iter().map(|(other, guess)| {
            let value = guess.as_ref().map_or("NULL".into(), |guess| literal(&guess.text));
            format!(", {value}::{} AS {}", other.sql_type().base().qualified(), other.quoted())
        });
        let rows: Vec<_> = samples.iter().map(|sample| format!("({sample}::bigint)")).collect();
        let (others, rows, key) = (others.collect::<String>(), rows.join(", "), column.quoted());
        let rows = format!("SELECT *{others} FROM (VALUES {rows}) sample ({key}) OFFSET 0");
        let query = format!("SELECT {value} FROM ({rows}) sample");
        owner::try_as(column.table, |_| self.session.path.during(|| spi::select_freely(&query)))
    }
}
