//! Runs the ordinary DDL while a family's tables have empty files, and then gives them their copies'.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use super::family::Family;
use super::job::{Job, refuse_changed};
use super::leaf::{Hidden, Leaf, Step};
use super::obstacles;
use crate::pg::{
    Lock, Notes, Oid, catalog, exchange, lock, qualified_name as name, spi, subtransaction, twins,
    utility, warning,
};
use crate::schema::catalog::{Column, Links, Model, distinct, print};
use crate::schema::check::StalePlans;
use crate::schema::ddl::{self, restore};
use crate::schema::exec::{Session, locks};

/// Pairs indexes by what decides their bytes. Names will not do: ALTER TABLE changes those of partitions.
const PAIRS: &str = "
    WITH shapes AS (
        SELECT oid, oid = ANY ($1) AS is_own, shape,
            row_number() OVER (PARTITION BY oid = ANY ($1), shape ORDER BY reltablespace, reloptions) AS place
        FROM pg_index JOIN pg_class ON oid = indexrelid, LATERAL (SELECT (
            relam, indnkeyatts, indkey, indclass, indcollation, indoption,
            pg_get_expr(indexprs, indrelid), pg_get_expr(indpred, indrelid),
            ARRAY(SELECT attoptions::text FROM pg_attribute WHERE attrelid = indexrelid ORDER BY attnum))::text) s (shape)
        WHERE indexrelid = ANY ($1 || $2))
    SELECT own.oid, twin.oid FROM shapes own JOIN shapes twin USING (shape, place) WHERE own.is_own AND NOT twin.is_own";

struct Swap {
    family: Family,
    model: Model,
    /// The tables whose writes could break a foreign key while the family is empty.
    neighbours: Vec<Oid>,
    hidden: Vec<Hidden>,
}

/// Undoes all that it does, so that whatever would stop the swap comes before the work.
pub fn rehearse(job: &mut Job, roots: &[Column]) {
    job.change(|session| Swap::read(session, roots), Swap::locks, |session, swap| {
        let began = Instant::now();
        subtransaction::undone(|| swap.alter(session, || ()));
        if began.elapsed() > Duration::from_secs(1) {
            let (table, seconds) = (name(roots[0].table), began.elapsed().as_secs_f64());
            warning(format!("the swap will block {table} for about {seconds:.1} s"))
                .hint("That grows with the number of its partitions and views. Choose a quiet time.")
                .warn();
        }
    });
}

pub fn run(job: &mut Job, roots: &[Column]) {
    // Reading functions' text is slow.
    let find = |session: &Session| StalePlans::of(&Swap::read(session, roots).model);
    let stale = job.transaction(|session| locks::look(|| Some(find(session))));
    let read = |session: &Session| {
        let swap = Swap::read(session, roots);
        let ready = |wanted| Leaf::widening(wanted).filter(|leaf| leaf.steps() == [Step::Swap]);
        let leaves =
            swap.family.leaves.iter().map(|it| ready(it).unwrap_or_else(|| refuse_changed(it.0)));
        (leaves.collect::<Vec<_>>(), swap)
    };
    let swap = |session: &Session, (leaves, swap): (Vec<Leaf>, Swap)| {
        let due = swap.due_views();
        swap.alter(session, || leaves.iter().for_each(adopt));
        session.run(&stale.statements());
        let due = due.iter().filter_map(|(schema, view)| catalog::relation_in(schema, view));
        due.for_each(|view| _ = Notes::create(view));
    };
    job.change(read, |(_, swap)| swap.locks(), swap);
}

fn adopt(leaf: &Leaf) {
    let table = leaf.copy.table;
    let built = leaf.twins.iter().filter(|twin| twin.is_valid && twin.original.is_some());
    let built: Vec<_> = built.map(|twin| twin.id).collect();
    let pairs = spi::select(PAIRS, &[(&twins::indexes_of(table)).into(), (&built).into()]);
    if !exchange::adopt(leaf.copy, &pairs) {
        let problem = "is not like its copy after ALTER TABLE, which has changed an index or fired an event trigger";
        obstacles::refuse(&name(table), problem);
    }
}

impl Swap {
    fn read(session: &Session, roots: &[Column]) -> Self {
        spi::at_one_moment(|| {
            let links = Links::read();
            let family = Family::of(&links, roots);
            let model = obstacles::model(session, &links, &family);
            let keys = family.tables.iter().flat_map(|table| links.foreign_keys_of(*table));
            let ends = keys.flat_map(|key| [key.table, key.target]);
            let neighbours = distinct(family.tables.iter().copied().chain(ends));
            Self { hidden: Hidden::of(&model.relations()), family, model, neighbours }
        })
    }

    fn locks(&self) -> Vec<Lock> {
        locks::require_room(2 * self.model.lock_count());
        [self.model.locks.clone(), Hidden::locks(&self.hidden)].concat()
    }

    /// The schemas and names of the materialized views that must get rows again.
    fn due_views(&self) -> Vec<(String, String)> {
        let noted: HashSet<_> = self.hidden.iter().map(|it| it.host).collect();
        let still_due = self.model.views.iter().map(|view| view.id).filter(|it| noted.contains(it));
        let due = distinct(ddl::populated(&self.model).chain(still_due)).into_iter();
        due.map(|view| (catalog::schema_name_of(view), catalog::name_of(view))).collect()
    }

    /// `refill` is called when the empty tables are as they should be in all else.
    fn alter(&self, session: &Session, refill: impl FnOnce()) {
        let model = &self.model;
        // They hold now, no value changes, and we have the locks of both ends. So they need no scan.
        let (mut drops, mut additions, mut mending) = (Vec::new(), Vec::new(), Vec::new());
        for key in model.foreign_keys.iter().filter(|key| key.parent == Oid::INVALID) {
            let (table, own) = (name(key.table), format!("CONSTRAINT {}", key.quoted()));
            drops.push(format!("ALTER TABLE {table} DROP {own}"));
            additions.push(format!("ALTER TABLE {table} ADD {own} {}", print::constraint(key.id)));
            let comment = spi::one("SELECT obj_description($1, 'pg_constraint')", &[key.id.into()]);
            mending.extend(restore::comment(&format!("{own} ON {table}"), &comment.flatten()));
        }
        mending.extend(ddl::mend(model));
        let (retyping, remaking, role) =
            (ddl::retype(model), ddl::remake(model), obstacles::altering_role(model));

        session.run(&[ddl::clear(model), drops].concat());
        session.as_caller(|| self.family.leaves.iter().for_each(|it| exchange::set_aside(it.0)));
        session.run_as(role.unwrap_or_else(|| refuse_changed(self.family.tables[0])), &retyping);
        session.as_caller(|| additions.iter().for_each(|key| utility::add_proven_key(key)));
        session.run(&mending);
        // The lock also betrays an UPDATE or a DELETE that found no row.
        if let Some(table) = self.neighbours.iter().find(|it| lock::is_held_for_writing(**it)) {
            obstacles::refuse(&name(*table), "is written by an event trigger during the swap");
        }
        refill();
        session.run(&remaking);
    }
}
