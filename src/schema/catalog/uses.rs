//! All that uses a key's holders, whether or not it must be recreated.

use super::graph::Graph;
use super::holders::Holder;
use super::links::distinct;
use super::parts::Parts;
use super::routines::Routine;
use crate::pg::{Oid, catalog};

pub struct Uses {
    /// The holders' tables, and the views over them.
    pub relations: Vec<Oid>,
    /// Those, and the hosts of what else reads them.
    pub hosts: Vec<Oid>,
    pub parts: Parts,
    /// The functions that depend on one of the relations, as an SQL-standard body does.
    pub functions: Vec<Oid>,
    /// Those that name one of the relations, or are called by their triggers.
    pub routines: Vec<Routine>,
}

impl Uses {
    /// It also looks for routines that name one of `others`.
    pub fn read(holders: &[Holder], others: &[Oid]) -> Self {
        let tables = distinct(holders.iter().map(|holder| holder.table));
        let graph = Graph::read(&tables, |_| true);
        let hosts = distinct(tables.iter().copied().chain(graph.hosts()));
        let functions = graph.dependencies.iter().filter(|it| it.catalog == catalog::FUNCTIONS);
        let functions = distinct(functions.map(|it| it.id));
        let relations: Vec<_> =
            tables.into_iter().chain(graph.views.iter().map(|(view, _)| *view)).collect();
        let mut routines = Routine::around(&[&relations, others].concat());
        routines.retain(|routine| !routine.is_of_extension);
        Self { parts: Parts::read(&hosts), relations, hosts, functions, routines }
    }
}
