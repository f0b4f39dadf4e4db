//! Every catalog query, and the typed model that they fill. It decides nothing.

pub mod attachments;
pub mod constraints;
pub mod graph;
pub mod holders;
pub mod indexes;
pub mod keys;
pub mod lexer;
pub mod links;
pub mod model;
pub mod narrow;
pub mod partitions;
pub mod parts;
pub mod print;
pub mod relations;
pub mod routines;
pub mod sequences;
pub mod uses;

pub(crate) use self::attachments::Attachment;
pub(crate) use self::constraints::QuietTrigger;
pub(crate) use self::graph::{Dependency, Graph};
pub(crate) use self::holders::Holder;
pub(crate) use self::keys::Extension;
pub(crate) use self::lexer::Token;
pub(crate) use self::links::{Column, ForeignKey, Links, closure, depths, distinct, grouped};
pub(crate) use self::model::{Model, View};
pub(crate) use self::narrow::Narrow;
pub(crate) use self::partitions::Partition;
pub(crate) use self::parts::{Part, PartKind, Parts, describe_view, view_keyword};
pub(crate) use self::print::CallersPath;
pub(crate) use self::relations::{Details, storage_of};
pub(crate) use self::routines::{MAX_SOURCE_BYTES, Routine, Wanted};
pub(crate) use self::sequences::{Caller, Sequence, User, arguments_of, is_call_of};
pub(crate) use self::uses::Uses;
