//! The steps of an online script.
//!
//! A client may skip, repeat or cancel any step, so each reads the state anew and checks what it needs.

use super::family::Family;
use super::job::{Job, refuse_changed};
use super::leaf::{Hidden, Leaf, Progress, Step};
use super::{finish, obstacles, passes, swap};
use crate::pg::{Mode, Notes, Oid, TableCopy, catalog, hidden};
use crate::schema::catalog::{Column, Links};
use crate::schema::exec::{Locker, Session, locks, owner};

pub fn run(job: &mut Job, step: Step, columns: &[Column]) {
    let work = |job: &mut Job| match step {
        Step::Finish => finish::run(job, columns),
        Step::Remove => finish::remove(job, columns),
        _ => on_family(job, step, columns),
    };
    // Only its owner may keep others from widening a table.
    match job.transaction(|_| columns.first().filter(|first| owner::of(first.table).is_some())) {
        Some(first) => job.alone(first.table, work),
        None => work(job),
    }
}

fn on_family(job: &mut Job, step: Step, roots: &[Column]) {
    let family = job.transaction(|session| {
        let family = Family::of(&Links::read(), roots);
        family.tables.iter().for_each(|table| _ = owner::require(*table));
        let mut locker = Locker::yielding();
        family.tables.iter().for_each(|table| locker.await_grant((*table, Mode::AccessShare)));
        if matches!(step, Step::Prepare | Step::Index) {
            locks::read(|| obstacles::model(session, &Links::read(), &family));
        }
        family
    });
    match step {
        _ if family.columns.is_empty() => {}
        Step::Prepare => prepare(job, &family),
        Step::Swap => swap::run(job, roots),
        _ => family.leaves.iter().for_each(|leaf| on_leaf(job, step, leaf)),
    }
}

fn prepare(job: &mut Job, family: &Family) {
    let mut leaves = family.leaves.clone();
    leaves.retain(|leaf| job.transaction(|_| Leaf::widening(leaf).is_none()));
    if !leaves.is_empty() {
        swap::rehearse(job, &family.roots);
    }
    for (table, numbers) in leaves {
        let needs = |old: &Vec<Hidden>| {
            // Dropping a trigger locks its table exclusively.
            let mode = if old.is_empty() { Mode::ShareRowExclusive } else { Mode::AccessExclusive };
            [vec![(table, mode)], Hidden::locks(old)].concat()
        };
        let create = |session: &Session, old: Vec<Hidden>| {
            if !numbers.iter().all(|&number| Column { table, number }.is_small_integer()) {
                refuse_changed(table);
            }
            owner::require(table);
            old.iter().for_each(|it| hidden::drop(it.id));
            TableCopy::create(table, &numbers, &session.path.for_others());
            let root = family.roots[0].table;
            Progress { root, filled: 0, verified: 0, built: 0 }.write(Notes::create(table));
        };
        job.change(|_| Hidden::of(&[table]), needs, create);
    }
}

fn on_leaf(job: &mut Job, step: Step, wanted: &(Oid, Vec<i16>)) {
    let read = |_: &_| {
        Locker::yielding().await_grant((wanted.0, Mode::AccessShare));
        // A partition may have been dropped.
        catalog::kind_of(wanted.0)?;
        let leaf = Leaf::widening(wanted).filter(|leaf| leaf.steps()[0] >= step);
        Some(leaf.unwrap_or_else(|| refuse_changed(wanted.0)))
            .filter(|leaf| leaf.steps()[0] == step)
    };
    match (step, job.transaction(read)) {
        (_, None) => {}
        (Step::Fill, Some(leaf)) => passes::fill(job, leaf),
        (Step::Index, Some(leaf)) => passes::index(job, leaf),
        (Step::Verify, Some(leaf)) => passes::verify(job, leaf),
        (_, Some(leaf)) => passes::freeze(job, leaf),
    }
}
