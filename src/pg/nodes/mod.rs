//! Reading, walking and building the trees of expressions and queries.

pub mod index_keys;
pub mod node;
pub mod retyped;
pub mod stored_tree;
pub mod tree;

pub(super) use self::node::{Builder, Node};
