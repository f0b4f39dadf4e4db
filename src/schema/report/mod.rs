//! Findings about a model: what blocks a change, and what the change would break.

mod bodies;
mod conditions;
pub mod connections;
mod flow;
pub mod misfits;
pub mod obstacles;
pub mod rebuilds;
pub mod references;
mod samples;
mod scope;
pub mod sequences;
pub mod statements;
pub mod unparsable;
pub mod uses;
mod values;
mod walk;
