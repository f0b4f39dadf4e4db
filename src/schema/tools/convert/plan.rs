//! What a conversion will do.

use crate::pg::catalog::qualified_name as name;
use crate::pg::xact::lock::{Lock, Mode};
use crate::pg::{Oid, spi};
use crate::schema::catalog::Model;
use crate::schema::catalog::holders::{Holder, Sequence};
use crate::schema::catalog::links::{Column, Links, closure, distinct};
use crate::schema::catalog::parts::{PartKind, Parts};
use crate::schema::ddl;
use crate::schema::exec::session::Session;

const IS_RAILS: &str =
    "SELECT EXISTS (SELECT FROM pg_class WHERE (relname, relkind) = ('ar_internal_metadata', 'r'))";

#[derive(PartialEq)]
pub struct Plan {
    pub model: Model,
    /// Those of all holders' tables. The model lacks a wide one's, yet the report rests on them.
    parts: Parts,
    /// The key's table, and all that inherit from it.
    pub heirs: Vec<Oid>,
    /// Those that the key owns or draws from.
    pub sequences: Vec<Sequence>,
    /// The function that is to be the key's default. `None` if it has one of ours.
    pub generator: Option<&'static str>,
}

impl Plan {
    pub fn read(session: &Session, key: Column) -> (Self, Links) {
        spi::at_one_moment(|| {
            let links = Links::read();
            let model = Model::read(&session.path, &links, &links.holders(&[key]));
            let parts = Parts::read(&distinct(model.holders.iter().map(|holder| holder.table)));
            let default = parts.of_column(key.table, key.number, PartKind::Default);
            let generator = match default.and_then(|part| part.body.as_ref()) {
                Some(default) if session.extension.is_generator(default) => None,
                // Rails takes any default that contains "nextval" for a sequence.
                _ if spi::select::<bool>(IS_RAILS, &[]) == [true] => Some("snowflake_next_id()"),
                _ => Some("snowflake_nextval()"),
            };
            let heirs = closure([key.table], |table| links.children(table).to_vec());
            (Self { model, parts, heirs, sequences: Sequence::read(&[key]), generator }, links)
        })
    }

    pub fn key(&self) -> &Holder {
        self.model.holders.first().expect("the key is a holder")
    }

    pub fn is_done(&self) -> bool {
        self.model.narrow.is_empty()
            && self.generator.is_none()
            && self.widened_sequences().next().is_none()
    }

    /// Frameworks set the sequence to the highest key when they load data.
    fn widened_sequences(&self) -> impl Iterator<Item = &Sequence> {
        self.sequences.iter().filter(|it| !it.is_identity && it.is_callers && it.max < i64::MAX)
    }

    pub fn locks(&self) -> Vec<Lock> {
        let identities = self.sequences.iter().filter(|sequence| sequence.is_identity);
        let sequences = identities.chain(self.widened_sequences()).map(|sequence| sequence.id);
        let exclusive = |relation| (relation, Mode::AccessExclusive);
        let heirs = self.heirs.iter().copied().map(exclusive);
        heirs.chain(self.model.locks.iter().copied()).chain(sequences.map(exclusive)).collect()
    }

    pub fn statements(&self, session: &Session) -> Vec<String> {
        let (model, key) = (&self.model, self.key());
        let alter =
            format!("ALTER TABLE {} ALTER COLUMN {}", name(key.table), key.column().quoted());
        let default = self
            .generator
            .map(|call| format!("{alter} SET DEFAULT {}.{call}", session.extension.schema));
        let widen = |it: &Sequence| {
            format!("ALTER SEQUENCE {} AS bigint MAXVALUE {}", name(it.id), i64::MAX)
        };
        let steps = [
            ddl::clear(model),
            Vec::from_iter(key.identity.map(|_| format!("{alter} DROP IDENTITY"))),
            ddl::retype(model),
            Vec::from_iter(default),
            self.widened_sequences().map(widen).collect(),
            ddl::finish(model),
        ];
        steps.concat()
    }
}
