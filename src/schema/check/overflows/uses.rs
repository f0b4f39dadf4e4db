//! All that uses a key's holders, whether or not it must be made anew.

use super::bodies;
use super::flow::Flow;
use crate::pg::{Oid, catalog};
use crate::schema::catalog::graph::Graph;
use crate::schema::catalog::holders::Holder;
use crate::schema::catalog::links::distinct;
use crate::schema::catalog::parts::Parts;
use crate::schema::catalog::routines::Routine;
use crate::schema::check::statements::{self, Statement};
use crate::schema::finding::Finding;

pub struct Uses {
    /// The holders' tables, the views over them, and the hosts of what else reads them.
    hosts: Vec<Oid>,
    pub parts: Parts,
    /// Those that depend on one of these, as an SQL-standard body does.
    functions: Vec<Oid>,
    /// Those that name one of these, or are called by their triggers.
    pub routines: Vec<(Routine, Vec<Statement>)>,
}

impl Uses {
    /// It also looks for routines that name one of `others`.
    pub fn read(holders: &[Holder], others: &[Oid]) -> Self {
        let tables = distinct(holders.iter().map(|holder| holder.table));
        let graph = Graph::read(&tables, |_| true);
        let hosts = distinct(tables.iter().copied().chain(graph.hosts()));
        let functions =
            graph.dependencies.iter().filter(|it| it.catalog == catalog::FUNCTIONS).map(|it| it.id);

        let views = graph.views.iter().map(|(view, _)| *view);
        let named: Vec<_> = tables.iter().chain(others).copied().chain(views).collect();
        let routines =
            Routine::around(&named).into_iter().filter(|routine| !routine.is_of_extension);
        let routines =
            routines.map(|routine| (routine.clone(), statements::of(&routine))).collect();
        Self { parts: Parts::read(&hosts), hosts, functions: distinct(functions), routines }
    }

    /// What would fail once the holders have values like `sample`.
    pub fn too_narrow(&self, holders: &[Holder], sample: i64) -> Vec<Finding> {
        let mut flow = Flow::new(holders, &self.parts, sample, bodies::given);
        self.hosts
            .iter()
            .flat_map(|host| self.parts.of(*host))
            .for_each(|part| flow.through_part(part));
        self.functions.iter().for_each(|function| flow.through_function(*function));
        let bodies = self
            .routines
            .iter()
            .filter_map(|(routine, text)| bodies::narrowing(&mut flow, routine, text));
        let bodies: Vec<_> = bodies.collect();
        [flow.findings, bodies].concat()
    }
}
