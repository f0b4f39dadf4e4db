//! PostgreSQL as a store: one row for each entry, and one transaction for each call.
//!
//! Behind a pooler, each transaction may run in another session, which other clients
//! share. So a call sets all that it needs for its own transaction, and nothing else.
//! It is sent as one simple query with quoted values, which takes one round trip.

#[allow(unsafe_code, reason = "it wraps a C library")]
mod libpq;
mod options;

use std::rc::Rc;

pub use self::libpq::Client;
use self::libpq::{Refusal, Rows};
pub use self::options::Options;
use super::{Entry, Key, Store, Version};
use crate::coordinator::driver::Driver;
use crate::coordinator::failure::{Failure, Result};

const TABLE: &str = "snowflake_coordinator.entries";

/// Warnings must arrive, since one of them tells of a commit that is not replicated.
const PREAMBLE: &str = "SET TRANSACTION ISOLATION LEVEL READ COMMITTED;\
    SET LOCAL search_path = pg_catalog, pg_temp;\
    SET LOCAL synchronous_commit = on;\
    SET LOCAL client_min_messages = warning;\
    SET LOCAL lock_timeout = '1s';";

/// The lock keeps servers that start together from racing to make the table. A
/// role that finds it made needs no right to create anything.
const SET_UP: &str = "
    DO $$ BEGIN
        IF to_regclass('snowflake_coordinator.entries') IS NOT NULL THEN RETURN; END IF;
        PERFORM pg_advisory_xact_lock(hashtextextended('snowflake_coordinator', 0));
        IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = 'snowflake_coordinator') THEN
            CREATE SCHEMA snowflake_coordinator;
        END IF;
        CREATE TABLE IF NOT EXISTS snowflake_coordinator.entries (
            namespace text,
            kind text,
            name text,
            number bigint NOT NULL,
            note text NOT NULL,
            version bigint NOT NULL,
            PRIMARY KEY (namespace, kind, name)
        );
    END $$";

const HAZARDS: &str = "
    SELECT 'fsync is off' WHERE current_setting('fsync') = 'off'
    UNION ALL
    SELECT 'the table is unlogged' FROM pg_class
    WHERE oid = 'snowflake_coordinator.entries'::regclass AND relpersistence <> 'p'";

/// SQLSTATEs, or their classes, that may concern one row or one command only: bad data,
/// a constraint, a deadlock, a view's check, a limit, a trigger, a lock, a privilege.
const OWN_ERRORS: [&str; 8] = ["22", "23", "40", "44", "54", "P0", "55P03", "42501"];

pub struct Postgres {
    client: Client,
    namespace: String,
}

impl Postgres {
    pub fn connect(options: &Options, turn: usize, driver: Rc<Driver>) -> Result<Self> {
        let client = Client::connect(&options.for_turn(turn, &driver)?, driver)?;
        let set_up = client.run(&format!("{PREAMBLE}{SET_UP}"))?;
        set_up.map_err(|refusal| Failure::unreachable(&refusal.message))?;
        Ok(Self { client, namespace: options.namespace.clone() })
    }

    fn run(&self, statement: &str) -> Result<Rows> {
        self.client.run(&format!("{PREAMBLE}{statement}"))?.map_err(failure)
    }

    /// The values of the primary key, as SQL.
    fn values(&self, key: Key) -> Result<String> {
        let (namespace, name) =
            (self.client.quote(&self.namespace)?, self.client.quote(&key.name())?);
        Ok(format!("{namespace}, '{}', {name}", key.kind()))
    }

    /// The condition that finds the row of `key`.
    fn finds(&self, key: Key) -> Result<String> {
        Ok(format!("(namespace, kind, name) = ({})", self.values(key)?))
    }
}

fn failure(Refusal { sqlstate, message }: Refusal) -> Failure {
    let is_own = OWN_ERRORS.iter().any(|own| sqlstate.starts_with(own));
    if is_own { Failure::rejected(&message) } else { Failure::unreachable(&message) }
}

impl Store for Postgres {
    fn read(&mut self, key: Key) -> Result<Option<(Entry, Version)>> {
        let found = self.finds(key)?;
        let rows = self.run(&format!("SELECT number, note, version FROM {TABLE} WHERE {found}"))?;
        let parse = |row: &[String]| {
            let [number, note, version] = row else { return None };
            let entry = Entry { number: number.parse().ok()?, note: note.clone() };
            Some((entry, Version(version.parse().ok()?)))
        };
        rows.first().map(|row| parse(row).ok_or_else(|| key.unreadable())).transpose()
    }

    fn compare_and_set(&mut self, key: Key, old: Option<Version>, entry: &Entry) -> Result<bool> {
        let (number, note) = (entry.number, self.client.quote(&entry.note)?);
        let write = match old {
            None => format!(
                "INSERT INTO {TABLE} VALUES ({}, {number}, {note}, 1) ON CONFLICT DO NOTHING",
                self.values(key)?
            ),
            Some(Version(version)) => format!(
                "UPDATE {TABLE} SET number = {number}, note = {note}, version = version + 1 \
                 WHERE {} AND version = {version}",
                self.finds(key)?
            ),
        };
        Ok(!self.run(&format!("{write} RETURNING version"))?.is_empty())
    }

    fn add(&mut self, key: Key, amount: i64, least: &Entry) -> Result<Option<i64>> {
        let (found, note) = (self.finds(key)?, self.client.quote(&least.note)?);
        let (lowest, highest) = (least.number, i64::MAX - amount);
        let rows = self.run(&format!(
            "UPDATE {TABLE} SET number = number + {amount} \
             WHERE {found} AND note = {note} AND number BETWEEN {lowest} AND {highest} RETURNING number"
        ))?;
        rows.concat().first().map(|sum| sum.parse().map_err(|_| key.unreadable())).transpose()
    }

    fn remove(&mut self, key: Key) -> Result<bool> {
        let found = self.finds(key)?;
        Ok(!self.run(&format!("DELETE FROM {TABLE} WHERE {found} RETURNING version"))?.is_empty())
    }

    fn check(&mut self) -> Result<()> {
        Failure::unless_durable(&self.run(HAZARDS)?.concat())
    }
}
