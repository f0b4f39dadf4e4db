//! Parses each definition that is recreated as if the columns were `bigint` already.

use crate::pg::nodes::retyped::Retyped;
use crate::pg::{Oid, Tree, qualified_name as name, retyped, text, types};
use crate::schema::catalog::{Column, Model, PartKind, describe_view, print};
use crate::schema::check::conditions::Condition;
use crate::schema::exec::owner;
use crate::schema::finding::{self, Finding, OBSTACLE};

/// The columns that count as changed, with those of the views that have been tried. One trial can
/// take the models of several steps in turn.
#[derive(Default)]
pub struct Trial {
    retyped: Retyped,
    pub findings: Vec<Finding>,
}

impl Trial {
    pub fn of(model: &Model) -> Vec<Finding> {
        let mut trial = Self::default();
        trial.add(model);
        trial.findings
    }

    pub fn add(&mut self, model: &Model) {
        let narrow = model.narrow.iter().map(|it| (it.table, it.number));
        self.retyped.extend(narrow.map(|column| (column, types::BIGINT.oid)));
        for view in model.views.iter().map(|view| view.id) {
            let query = self.parse(view, || describe_view(view), &print::view(view));
            for (number, output) in (1..).zip(query.iter().flat_map(Tree::outputs)) {
                if (Column { table: view, number }).sql_type().oid != output.sql_type.oid {
                    self.retyped.insert((view, number), output.sql_type.oid);
                }
            }
        }
        for part in model.attachments.iter().map(|attachment| &attachment.part) {
            let statement = match part.kind {
                PartKind::Trigger => print::trigger(part.id),
                PartKind::Rule => print::rule(part.id),
                _ => {
                    let clauses = [part.print_condition(), part.print_body()].into_iter().flatten();
                    let list = Vec::from_iter(clauses).join(", ");
                    format!("SELECT {list} FROM {}", name(part.host))
                }
            };
            self.parse(part.host, || part.object(), &statement);
        }
        let parts = model.relations().into_iter().flat_map(|host| model.parts.of(host));
        for condition in parts.filter_map(Condition::of_part) {
            let query = format!("SELECT {} FROM {}", condition.sql, name(condition.table));
            self.parse(condition.table, || condition.object(), &query);
        }
    }

    fn parse(&mut self, host: Oid, object: impl Fn() -> String, statement: &str) -> Vec<Tree> {
        let statement = text::encode(statement);
        match owner::try_as(host, |open| retyped::analyze(open, &statement, &self.retyped)) {
            Some(Ok(trees)) => return trees,
            Some(Err(error)) if error.is("54") => {
                self.findings.push(finding::not_examined(&object(), "it is too complex"));
            }
            // If its owner could not make it now, the caller still may.
            Some(Err(error)) if !error.is("42501") => {
                let problem = format!("would not fit bigint: {}", error.message);
                let hint = "Make it work for bigint, or drop it.";
                self.findings.push(OBSTACLE.that(&object(), &problem, hint));
            }
            _ => {}
        }
        Vec::new()
    }
}
