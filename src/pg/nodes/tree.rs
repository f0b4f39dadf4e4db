//! Expressions and queries as plain data, with as much of them as the schema tools look at.

use pgrx::pg_sys::Oid;

use crate::pg::catalog::Type;

pub struct Tree {
    /// Invalid for what has no value, such as a clause.
    pub sql_type: Type,
    pub kind: Kind,
    pub parts: Vec<Tree>,
}

pub enum Kind {
    /// How many queries further out it is, the place of its source, and its number. 0 is the whole row.
    Column(usize, usize, i16),
    /// `None` if it is an array, or of a type that is not built in.
    Constant(Option<String>),
    Null,
    /// Of a function with an SQL-standard body, from 0.
    Parameter(usize),
    Call(Oid),
    /// A call of a function that returns a set.
    SetCall(Oid),
    /// The operator, and its function.
    Operator(Oid, Oid),
    /// Or a window function. Its parts are its arguments, its order and its filter.
    Aggregate(Oid),
    Cast,
    ImplicitCast,
    Field(i16),
    /// An element or a slice of an array.
    Subscript,
    Row,
    /// Its parts are a condition and a result for each arm, and then the last resort.
    Case,
    /// The later parts of these two may not be evaluated.
    And,
    Or,
    /// Its last part is the query, whose value it gives. EXISTS, IN and the like are [`Self::Other`].
    Subquery,
    Query(Box<Query>),
    /// COALESCE, IS NULL and the like.
    SeesNulls,
    Other,
}

pub struct Query {
    pub sources: Vec<Source>,
    pub with: Vec<(String, Tree)>,
    /// The select list, or what RETURNING gives.
    pub outputs: Vec<Tree>,
    /// The table that it writes to, and what it puts into which column.
    pub target: Option<Oid>,
    pub assignments: Vec<(i16, Tree)>,
    pub condition: Option<Tree>,
    /// Its other expressions.
    pub rest: Vec<Tree>,
    /// Whether its outputs stand for those of all its subqueries, as in a UNION.
    pub is_set_operation: bool,
}

/// An entry of a query's range table.
pub struct Source {
    pub kind: SourceKind,
    /// False for the target, and for a rule's OLD and NEW.
    pub is_in_from: bool,
    pub trees: Vec<Tree>,
}

pub enum SourceKind {
    Relation(Oid),
    /// Its one tree.
    Subquery,
    /// A query of WITH, and how many queries further out it is.
    With(String, usize),
    /// Each tree is a row, as in VALUES.
    Rows,
    /// Its one tree is its row.
    Join,
    /// Each tree is a call.
    Functions,
}

impl Tree {
    /// Visits it and all that is under it, inside queries too.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Self)) {
        crate::pg::sys::wait::check_depth();
        visit(self);
        self.parts.iter().for_each(|part| part.walk(visit));
        if let Kind::Query(query) = &self.kind {
            let sources = query.sources.iter().flat_map(|source| &source.trees);
            let named = query.with.iter().map(|(_, tree)| tree);
            let assigned = query.assignments.iter().map(|(_, tree)| tree);
            let others = query.outputs.iter().chain(&query.condition).chain(&query.rest);
            sources.chain(named).chain(assigned).chain(others).for_each(|tree| tree.walk(visit));
        }
    }

    pub fn any(&self, mut is_it: impl FnMut(&Self) -> bool) -> bool {
        let mut is_found = false;
        self.walk(&mut |tree| is_found = is_found || is_it(tree));
        is_found
    }

    /// The number of each column that it reads, as often as it does. For an expression on one table.
    pub fn columns(&self) -> Vec<i16> {
        let mut numbers = Vec::new();
        self.walk(&mut |tree| {
            if let Kind::Column(.., number) = tree.kind {
                numbers.push(number);
            }
        });
        numbers
    }

    pub fn function(&self) -> Option<Oid> {
        if let Kind::Call(it) | Kind::SetCall(it) = self.kind { Some(it) } else { None }
    }

    /// Its value, if it is a constant and a whole number.
    pub fn integer(&self) -> Option<i128> {
        if let Kind::Constant(Some(text)) = &self.kind { text.parse().ok() } else { None }
    }

    /// Empty unless it is a query.
    pub fn outputs(&self) -> &[Self] {
        if let Kind::Query(query) = &self.kind { &query.outputs } else { &[] }
    }

    pub fn without_implicit_casts(&self) -> &Self {
        match (&self.kind, self.parts.first()) {
            (Kind::ImplicitCast, Some(value)) => value.without_implicit_casts(),
            _ => self,
        }
    }
}

/// What a partition takes, by the first column of the key. Values are constants.
pub enum Bound {
    Default,
    Hash,
    List(Vec<Tree>),
    /// `None` is an open end.
    Range(Option<Tree>, Option<Tree>),
}
