//! `snowflake_widen_script` and `snowflake_widen_abort_script`.

pub mod cuts;
pub mod ddl;
mod ledger;
mod obstacles;
mod operator;
mod replication;
mod result;
mod rights;
mod snapshots;

use crate::support::process::output;
use crate::support::{Db, Server};

const KEYS: &str =
    r#"ARRAY['customers.id', 'Tenants.ID', '"O dd"."Or.ders"."I""d"', 'public.versions.item_id']"#;

/// All that a widening adds.
const OURS: &str = "
    SELECT relname FROM pg_class WHERE relrewrite <> 0 OR relname ~ '^snowflake_(copy|notes|ctid|twin)_'
    UNION ALL SELECT tgname FROM pg_trigger WHERE tgname ~ '^snowflake_' ORDER BY 1";

const AMCHECK: &str = "
    SELECT bt_index_parent_check(c.oid, true) FROM pg_class c JOIN pg_am a ON a.oid = relam
    WHERE c.oid > 16384 AND amname = 'btree' AND relkind = 'i' AND relname !~ '^snowflake_';
    DO $$ BEGIN ASSERT NOT EXISTS (SELECT FROM (SELECT oid FROM pg_class WHERE oid > 16384 AND relkind = 'r' OFFSET 0) c, verify_heapam(oid, check_toast => true)); END $$";

const SCRIPT: &str = "SELECT snowflake_widen_script('{t.id}')";

fn online() -> String {
    format!("SELECT snowflake_widen_script({KEYS})")
}

fn offline() -> String {
    format!("SELECT snowflake_widen_script({KEYS}, online => false)")
}

fn abort() -> String {
    format!("SELECT snowflake_widen_abort_script({KEYS})")
}

/// A server whose database `original` has the test schema, to be copied for each run.
pub struct Fixture(pub Server);

impl Fixture {
    pub fn new() -> Self {
        let server =
            Server::worker(1).with("wal_level", "logical").with("autovacuum", "off").started();
        server.db().run("CREATE ROLE keeper LOGIN; CREATE ROLE clerk LOGIN");
        server.database("original").run("CREATE EXTENSION amcheck; GRANT CREATE ON SCHEMA public TO keeper; GRANT CREATE ON DATABASE original TO keeper").run(include_str!("schema.sql"));
        Self(server)
    }

    /// A new copy in the database `work`, and its owner's connection.
    fn fresh(&self) -> Db {
        self.0
            .db()
            .run("DROP DATABASE IF EXISTS work WITH (FORCE)")
            .run("CREATE DATABASE work TEMPLATE original");
        self.keeper()
    }

    fn keeper(&self) -> Db {
        self.0.connect("keeper", "work")
    }

    fn admin(&self) -> Db {
        self.0.connect("postgres", "work")
    }

    /// What a rewrite makes of the schema, after `change`.
    fn expected(&self, change: &str) -> Vec<String> {
        self.fresh().run(change).gexec(&offline());
        self.state()
    }

    /// The schema, and then all rows and sequences.
    fn state(&self) -> Vec<String> {
        let dump = output(self.0.client("pg_dump").args(["--schema-only", "work"]));
        let dump: Vec<_> = dump.lines().filter(|line| !line.starts_with(['\\', '-'])).collect();
        let mut state: Vec<_> =
            dump.join("\n").split(";\n").map(|it| it.trim().to_owned()).collect();

        let mut db = self.admin();
        let relations = "SELECT oid::regclass FROM pg_class WHERE oid > 16384 AND relkind IN ('r', 'm') AND relispopulated ORDER BY relname";
        for table in db.lines(relations) {
            state.push(db.text(&format!("SELECT $${table}$$, count(*), md5(string_agg(to_jsonb(t)::text, '' ORDER BY to_jsonb(t))) FROM {table} t")));
        }
        state.extend(db.lines("SELECT sequencename, last_value FROM pg_sequences WHERE schemaname <> 'snowflake_internal' ORDER BY 1"));
        db.run(AMCHECK);
        // A dump leaves these out.
        state.extend(db.lines("SELECT indexrelid::regclass FROM pg_index WHERE NOT indisvalid"));
        state.extend(db.lines(OURS));
        state
    }

    #[track_caller]
    fn assert_state(&self, expected: &[String], case: &str) {
        let state = self.state();
        let lacking = |a: &[String], b: &[String]| {
            a.iter().filter(|line| !b.contains(line)).cloned().collect::<Vec<_>>()
        };
        assert!(
            state == expected,
            "{case}: first at {:?}, missing {:#?}, extra {:#?}",
            state.iter().zip(expected).find(|(a, b)| a != b),
            lacking(expected, &state),
            lacking(&state, expected)
        );
    }
}

/// Runs statements as psql does, and returns the SQLSTATEs of those that fail.
fn run_on(db: &mut Db, statements: &[String]) -> Vec<String> {
    let errors = statements.iter().filter_map(|statement| db.0.simple_query(statement).err());
    errors.map(|error| crate::support::db::sqlstate(&error).to_owned()).collect()
}

/// The place of a table's step in a script.
fn place(script: &[String], step: &str, table: &str) -> usize {
    script
        .iter()
        .position(|line| line.contains(&format!("'{step}'")) && line.contains(table))
        .unwrap()
}

/// Runs the script for `t.id` up to a step, and returns the rest.
fn run_until(db: &mut Db, step: &str) -> Vec<String> {
    let mut script = db.lines(SCRIPT);
    let rest = script.split_off(place(&script, step, ".t.id"));
    script.iter().for_each(|statement| _ = db.run(statement));
    rest
}
