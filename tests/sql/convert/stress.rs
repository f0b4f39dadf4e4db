//! The tools beside seeded random DDL, vacuums and writers.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use fastrand::Rng;

use crate::support::db::sqlstate;
use crate::support::{Server, pause};

const TABLES: &str = "
    CREATE TABLE t# (id serial PRIMARY KEY, note text); CREATE INDEX i# ON t# (note);
    CREATE TABLE c# (t int REFERENCES t#); CREATE VIEW v# AS TABLE t#; INSERT INTO t# DEFAULT VALUES;
    CREATE FUNCTION f#() RETURNS void LANGUAGE plpgsql AS 'BEGIN PERFORM FROM t#; END';
    CREATE TABLE p# (id bigint PRIMARY KEY DEFAULT snowflake_nextval()) PARTITION BY RANGE (id);
    CREATE TABLE d# PARTITION OF p# DEFAULT";

/// None of these blocks a writer for longer than its own statement.
const OTHERS: [&str; 12] = [
    "BEGIN; GRANT SELECT ON ALL TABLES IN SCHEMA public TO PUBLIC; SELECT pg_sleep(0.05); COMMIT",
    "BEGIN; ALTER INDEX i# RENAME TO j#; SELECT pg_sleep(0.05); ALTER INDEX j# RENAME TO i#; COMMIT",
    "BEGIN; ALTER FUNCTION f# COST 5; SELECT pg_sleep(0.05); COMMIT",
    "BEGIN; COMMENT ON INDEX t#_pkey IS 'x'; SELECT pg_sleep(0.05); COMMIT",
    "CREATE OR REPLACE VIEW w# AS SELECT id + 1 AS n FROM v#",
    "DROP VIEW IF EXISTS w#",
    "CREATE OR REPLACE FUNCTION g#(t#) RETURNS void LANGUAGE plpgsql AS 'BEGIN PERFORM FROM c#; END'",
    "DROP FUNCTION IF EXISTS g#",
    "CREATE TABLE IF NOT EXISTS late# (t int REFERENCES t#)",
    "DROP TABLE IF EXISTS late#",
    "VACUUM t#, c#, d#",
    "ANALYZE t#, c#",
];

const TOOLS: [&str; 4] = [
    "SELECT count(*) FROM snowflake_convert_check('t#'), snowflake_keys, snowflake_references",
    "SELECT snowflake_convert('t#')",
    "SELECT snowflake_create_partitions('p#', '1 month', '2021-04-01', '2021-01-01')",
    "SELECT snowflake_drop_partitions('p#', '2021-02-01')",
];

#[test]
fn tools_beside_random_ddl_never_fail_and_make_no_writer_wait_long() {
    let server = Server::worker(1).ready();
    let mut db = server.db();
    for round in 0..8 {
        let named = |sql: &str| sql.replace('#', &round.to_string());
        db.run(&named(TABLES));
        let is_over = AtomicBool::new(false);
        std::thread::scope(|scope| {
            for seed in 0..2 {
                let (mut db, mut rng, is_over) =
                    (server.db(), Rng::with_seed(round * 2 + seed), &is_over);
                // They give up at once, so a writer waits only for a tool.
                db.run("SET lock_timeout = '20ms'");
                scope.spawn(move || {
                    while !is_over.load(SeqCst) {
                        _ = db.0.batch_execute(&named(OTHERS[rng.usize(..OTHERS.len())]));
                        db.run("ROLLBACK");
                        pause(rng.u64(..60));
                    }
                });
            }
            let writer = scope.spawn(|| {
                let mut db = server.db();
                db.run("SET lock_timeout = '5s'");
                while !is_over.load(SeqCst) {
                    for sql in [
                        "INSERT INTO t# DEFAULT VALUES",
                        "INSERT INTO c# VALUES (1)",
                        "INSERT INTO p# DEFAULT VALUES",
                    ] {
                        db.run(&named(sql));
                    }
                    pause(2);
                }
            });
            let errors = crate::support::in_parallel(2, |_| {
                let mut db = server.db();
                TOOLS.map(|tool| {
                    db.0.batch_execute(&named(tool))
                        .err()
                        .map(|it| format!("{} {it:?}", sqlstate(&it)))
                })
            });
            is_over.store(true, SeqCst);
            writer.join().unwrap();
            assert_eq!(errors.concat().into_iter().flatten().collect::<Vec<_>>(), [""; 0]);
        });
        db.expect(
            &named("SELECT pg_typeof(id), pg_typeof(t), (SELECT count(*) FROM pg_partition_tree('p#')) FROM v#, c# LIMIT 1"),
            "bigint|bigint|4",
        );
    }
}
