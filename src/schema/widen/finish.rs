//! What is left to do after a swap, and removing the copies that will have none.

use std::collections::{HashMap, HashSet};

use super::job::Job;
use super::leaf::{Hidden, Leaf, Progress};
use super::work::Work;
use crate::pg::{Mode, Notes, Oid, catalog, hidden, qualified_name as name, spi};
use crate::schema::catalog::{Column, Graph, grouped};
use crate::schema::ddl::views;
use crate::schema::exec::{Locker, Session, locks, owner};

/// What an earlier script for some keys has left.
pub struct Left {
    /// The tables that have a copy.
    pub copied: Vec<Oid>,
    /// Those of them that no swap can come for: one that was rewritten, or a detached partition.
    pub strays: Vec<Oid>,
    /// In order, the relations to analyze or refresh. A partitioned table comes with its partitions.
    pub due: Vec<(Oid, Vec<Oid>)>,
}

impl Left {
    pub fn read(work: &Work) -> Self {
        let all = Hidden::all();
        let notes = all.iter().filter(|it| !it.is_copy).map(|it| (it.host, Notes(it.id)));
        let mut notes: HashMap<_, _> = notes.collect();
        let tables: HashSet<_> = work.tables.iter().copied().collect();
        let narrow: HashSet<_> =
            work.holders.iter().filter(|it| it.is_narrow()).map(|it| it.table).collect();

        let (mut copied, mut strays) = (Vec::new(), Vec::new());
        for table in all.iter().filter(|it| it.is_copy).map(|copy| copy.host) {
            let (own, is_holder) = (notes.remove(&table), tables.contains(&table));
            let root = own.and_then(Progress::read).map(|progress| progress.root);
            if is_holder || root.is_some_and(|root| tables.contains(&root)) {
                copied.push(table);
                let is_stray =
                    !is_holder || !narrow.contains(&table) && Leaf::read(table).is_none();
                strays.extend(is_stray.then_some(table));
            }
        }

        let query = "SELECT coalesce(pg_partition_root($1)::oid, $1)";
        let with_root = |&table: &Oid| (spi::one(query, &[table.into()]).unwrap_or(table), table);
        let swapped =
            Vec::from_iter(work.tables.iter().filter(|it| notes.contains_key(it)).map(with_root));
        let mut due = Vec::from_iter(grouped(swapped.iter().copied()));
        due.sort_by_key(|(root, _)| root.to_u32());
        if notes.len() > swapped.len() {
            let views = Graph::read(&work.tables, |_| true).views.into_iter().map(|(view, _)| view);
            due.extend(views.filter(|it| notes.contains_key(it)).map(|view| (view, vec![view])));
        }
        Self { copied, strays, due }
    }

    fn of(job: &mut Job, keys: &[Column]) -> Self {
        job.transaction(|_| locks::read(|| Self::read(&Work::read(keys))))
    }
}

pub fn run(job: &mut Job, keys: &[Column]) {
    let read = |_: &_| spi::at_one_moment(|| Work::read(keys).with_ready_sequences());
    let widen = |session: &Session, work: Work| session.run(&work.sequence_statements());
    job.change(read, Work::sequence_locks, widen);
    let left = Left::of(job, keys);
    for (relation, hosts) in left.due {
        job.transaction(|session| {
            let notes = Hidden::of(&hosts);
            // Another script may have been here, or have begun anew.
            if notes.is_empty() || notes.iter().any(|it| it.is_copy) {
                return;
            }
            let mut locker = Locker::yielding();
            for &host in &hosts {
                owner::require(host);
                locker.await_grant((host, Mode::ShareUpdateExclusive));
            }
            match catalog::kind_of(relation) {
                Some('m') => session.run(&views::refresh(relation)),
                _ => session.run(&[format!("ANALYZE {}", name(relation))]),
            }
            let unchanged = Hidden::of(&hosts).into_iter().filter(|it| notes.contains(it));
            unchanged.for_each(|it| hidden::drop(it.id));
        });
    }
    left.strays.into_iter().for_each(|table| remove_copy(job, table));
}

pub fn remove(job: &mut Job, keys: &[Column]) {
    Left::of(job, keys).copied.into_iter().for_each(|table| remove_copy(job, table));
}

fn remove_copy(job: &mut Job, table: Oid) {
    let read = |_: &_| {
        let all = Hidden::of(&[table]);
        all.iter().for_each(|it| _ = owner::require(it.host));
        all
    };
    let needs =
        |all: &Vec<Hidden>| [vec![(table, Mode::AccessExclusive)], Hidden::locks(all)].concat();
    job.change(read, needs, |_, all| all.iter().for_each(|it| hidden::drop(it.id)));
}
