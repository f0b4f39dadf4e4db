//! What a conversion will do.

use std::collections::HashSet;

use crate::pg::{Lock, Mode, Oid, qualified_name as name, spi};
use crate::schema::catalog::{
    Column, Holder, Links, Model, PartKind, Parts, Sequence, User, closure, distinct,
};
use crate::schema::ddl;
use crate::schema::exec::Session;

const IS_RAILS: &str =
    "SELECT EXISTS (SELECT FROM pg_class WHERE (relname, relkind) = ('ar_internal_metadata', 'r'))";

#[derive(PartialEq)]
pub struct Plan {
    pub model: Model,
    /// Those of all holders' tables. The model lacks a wide one's, yet the report rests on them.
    parts: Parts,
    /// The key, and its copies in all tables that inherit it.
    pub keys: Vec<Column>,
    /// Those that they own or draw from.
    pub sequences: Vec<Sequence>,
    pub users: Vec<User>,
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
                _ if spi::one(IS_RAILS, &[]) == Some(true) => Some("snowflake_next_id()"),
                _ => Some("snowflake_nextval()"),
            };
            let descendants = closure([key.table], |table| links.children(table).to_vec());
            let keys: Vec<_> = descendants.into_iter().filter_map(|it| key.in_table(it)).collect();
            let mut sequences = Sequence::read(&keys);
            sequences.sort_by_key(|sequence| (sequence.id.to_u32(), !sequence.is_owned));
            sequences.dedup_by_key(|sequence| sequence.id);
            (Self { model, parts, keys, users: User::of(&sequences), sequences, generator }, links)
        })
    }

    pub fn key(&self) -> &Holder {
        self.model.holders.first().expect("the key is a holder")
    }

    pub fn is_done(&self) -> bool {
        self.model.narrow.is_empty() && self.generator.is_none()
    }

    /// An application's `nextval` or `currval` on the old sequence must fail, and not give another
    /// row's key. `needed` are the sequences that something in the database would miss.
    pub fn is_dropped(&self, sequence: &Sequence, needed: &HashSet<Oid>) -> bool {
        self.generator.is_some()
            && (sequence.is_identity || sequence.is_callers && !needed.contains(&sequence.id))
    }

    /// One that stays is widened, since frameworks set it to the highest key when they load data.
    fn change_of(&self, sequence: &Sequence, needed: &HashSet<Oid>) -> Option<String> {
        let own = name(sequence.id);
        if sequence.is_identity {
            None
        } else if self.is_dropped(sequence, needed) {
            Some(format!("DROP SEQUENCE {own}"))
        } else {
            (sequence.is_callers && sequence.max < i64::MAX)
                .then(|| format!("ALTER SEQUENCE {own} AS bigint MAXVALUE {}", i64::MAX))
        }
    }

    pub fn locks(&self, needed: &HashSet<Oid>) -> Vec<Lock> {
        let changes = |it: &&Sequence| it.is_identity || self.change_of(it, needed).is_some();
        let exclusive = |relation| (relation, Mode::AccessExclusive);
        let sequences = self.sequences.iter().filter(changes).map(|it| exclusive(it.id));
        let tables = self.keys.iter().map(|key| exclusive(key.table));
        tables.chain(self.model.locks.iter().copied()).chain(sequences).collect()
    }

    pub fn statements(&self, session: &Session, needed: &HashSet<Oid>) -> Vec<String> {
        let alter =
            |key: Column| format!("ALTER TABLE {} ALTER COLUMN {}", name(key.table), key.quoted());
        let identities =
            self.sequences.iter().filter(|it| it.is_identity && self.generator.is_some());
        let schema = &session.extension.schema;
        let default = |call| format!("{} SET DEFAULT {schema}.{call}", alter(self.keys[0]));
        let steps = [
            ddl::clear(&self.model),
            identities.map(|it| format!("{} DROP IDENTITY", alter(it.column()))).collect(),
            ddl::retype(&self.model),
            Vec::from_iter(self.generator.map(default)),
            self.sequences.iter().filter_map(|it| self.change_of(it, needed)).collect(),
            ddl::finish(&self.model),
        ];
        steps.concat()
    }
}
