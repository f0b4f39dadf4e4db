//! Converting under load.

use std::process::{Child, Stdio};

use crate::support::{Server, assert_contains};

const TABLES: &str = "
    DROP TABLE IF EXISTS customers, orders CASCADE;
    CREATE TABLE customers (id serial PRIMARY KEY, name text);
    CREATE TABLE orders (id bigserial PRIMARY KEY, customer_id integer NOT NULL REFERENCES customers);
    CREATE INDEX ON orders (customer_id);
    INSERT INTO customers (name) SELECT 'n' FROM generate_series(1, 25000);
    INSERT INTO orders (customer_id) SELECT id FROM customers";

const PARENT_FIRST: &str = "BEGIN;
    INSERT INTO customers DEFAULT VALUES RETURNING id \\gset
    INSERT INTO orders (customer_id) VALUES (:id);
    END;";
const CHILD_FIRST: &str = "INSERT INTO orders (customer_id) VALUES (1);";
const THROUGH_A_VIEW: &str = "SELECT * FROM sales LIMIT 1;";

/// pgbench, with each transaction chosen from `scripts`.
struct Load(Child);

impl Load {
    fn start(server: &Server, scripts: &[&str]) -> Self {
        let mut pgbench = server.client("pgbench");
        pgbench.args(["-n", "-c4", "-T600"]).stdout(Stdio::null());
        for (n, script) in scripts.iter().enumerate() {
            pgbench.args(["-f", &server.file(&format!("{n}.sql"), script)]);
        }
        let load = Self(pgbench.spawn().unwrap());
        load.assert_goes_on(server);
        load
    }

    /// A client of pgbench stops at its first error.
    fn assert_goes_on(&self, server: &Server) {
        let mut db = server.db();
        let before: i64 = db.get("SELECT max(id) FROM orders");
        db.wait_for(&format!("SELECT max(id) > {before} + 50 FROM orders"));
        db.expect("SELECT count(*) FROM pg_stat_activity WHERE application_name = 'pgbench'", "4");
        assert!(!server.log().contains("ERROR"));
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

#[test]
fn no_order_of_writers_deadlocks_with_a_conversion() {
    let server = Server::worker(1).ready();
    let mut db = server.db();
    for scripts in
        [&[PARENT_FIRST][..], &[CHILD_FIRST], &[PARENT_FIRST, CHILD_FIRST, THROUGH_A_VIEW]]
    {
        for lock_timeout in ["0", "60s"] {
            db.run(TABLES).run("CREATE VIEW sales AS SELECT customer_id FROM orders");
            let load = Load::start(&server, scripts);
            db.run(&format!(
                "SET lock_timeout = '{lock_timeout}'; SELECT snowflake_convert('customers')"
            ));
            load.assert_goes_on(&server);
            drop(load);
            db.wait_for(
                "SELECT count(*) = 0 FROM pg_stat_activity WHERE application_name = 'pgbench'",
            );
        }
    }
}

#[test]
fn it_holds_no_table_while_it_waits_and_lock_timeout_bounds_the_wait() {
    let server = Server::worker(1).ready();
    let (mut db, mut writer) = (server.db(), server.db());
    let convert = "SELECT snowflake_convert('customers')";
    let pid = db.run(TABLES).pid();
    writer.run("BEGIN; LOCK orders IN ROW EXCLUSIVE MODE");
    assert_contains(
        &db.refuses(&format!("SET lock_timeout = '300ms'; {convert}"), "55P03"),
        "public.orders",
    );

    std::thread::scope(|scope| {
        scope.spawn(|| _ = db.run(convert));
        server.db().wait_for(&format!(
            "SELECT waitstart < clock_timestamp() - interval '200ms' FROM pg_locks WHERE pid = {pid} AND NOT granted"
        ));
        writer.run("LOCK customers NOWAIT; COMMIT");
    });
}

/// Each tool, with the table that a long reader keeps it from locking.
const TOOLS: [(&str, &str); 5] = [
    ("SELECT snowflake_convert('customers')", "orders"),
    (
        "SELECT snowflake_create_partitions('events', '1 year', '2025-06-01', '2023-01-01')",
        "events",
    ),
    ("SELECT snowflake_drop_partitions('events', '2024-01-02')", "events"),
    ("SELECT snowflake_detach_partitions('events', '2025-01-02')", "events"),
    ("CALL snowflake_internal.widen('prepare', '{small.id}')", "small"),
];

#[test]
fn no_writer_queues_behind_a_tool_that_waits_for_a_reader() {
    let server = Server::worker(1).ready();
    let (mut db, mut reader, mut writer) = (server.db(), server.db(), server.db());
    let pid = db.run(TABLES).pid();
    db.run(
        "ALTER TABLE orders ALTER customer_id SET DEFAULT 1; CREATE TABLE small (id serial);
         CREATE TABLE events (id bigint DEFAULT snowflake_nextval()) PARTITION BY RANGE (id);
         CREATE TABLE rest PARTITION OF events DEFAULT",
    );
    writer.run("SET lock_timeout = '10s'");
    for (call, table) in TOOLS {
        reader.run(&format!("BEGIN; TABLE {table} LIMIT 1"));
        std::thread::scope(|scope| {
            scope.spawn(|| _ = db.run(call));
            writer.wait_for(&format!(
                "SELECT wait_event = 'virtualxid' FROM pg_stat_activity WHERE pid = {pid}"
            ));
            writer.run(&format!(
                "BEGIN; INSERT INTO {table} DEFAULT VALUES; ANALYZE {table}; COMMIT"
            ));
            // The tool has drawn no ID, so it holds back no feed.
            writer.expect("SELECT count(*) FROM snowflake_writers", "0");
            reader.run("COMMIT");
        });
    }
}

#[test]
fn autovacuum_gives_way() {
    let server =
        Server::worker(1).with("autovacuum_naptime", "1").with("deadlock_timeout", "200ms").ready();
    server.db().run(
        "CREATE TABLE t (id bigserial PRIMARY KEY) WITH (autovacuum_vacuum_cost_delay = 100, autovacuum_vacuum_cost_limit = 1);
         INSERT INTO t SELECT generate_series(1, 200000)",
    );
    let mut db = server.db();
    db.wait_for("SELECT true FROM pg_stat_progress_vacuum WHERE relid = 't'::regclass");
    db.run("SET lock_timeout = '20s'; SELECT snowflake_convert('t')");
    assert_contains(&server.log(), "canceling autovacuum task");
}

#[test]
fn what_is_added_while_it_waits_is_converted_too() {
    let server = Server::worker(1).ready();
    let (mut db, mut other) = (server.db(), server.db());
    let pid = db.run(TABLES).pid();
    other.run(
        "BEGIN; CREATE TABLE late (customer int REFERENCES customers); CREATE VIEW v AS TABLE late",
    );
    std::thread::scope(|scope| {
        scope.spawn(|| _ = db.run("SELECT snowflake_convert('customers')"));
        server.db().wait_for(&format!(
            "SELECT wait_event_type = 'Lock' FROM pg_stat_activity WHERE pid = {pid}"
        ));
        other.run("COMMIT");
    });
    db.expect("SELECT pg_typeof(max(customer)) FROM v", "bigint");
}

/// Runs `tool` while another transaction has done `first`, checks that a writer of `t` goes on, and
/// commits that transaction after `then`. Returns the tool's SQLSTATE.
fn beside(server: &Server, first: &str, tool: &str, then: &str) -> Option<String> {
    let (mut db, mut other) = (server.db(), server.db());
    let pid = db.pid();
    other.run("BEGIN").run(first);
    std::thread::scope(|scope| {
        let tool = scope.spawn(|| db.0.batch_execute(tool).err());
        server.db().wait_for(&format!(
            "SELECT wait_event_type IN ('Lock', 'Extension') FROM pg_stat_activity WHERE pid = {pid}"
        ));
        server.db().run("SET lock_timeout = '20s'; INSERT INTO t DEFAULT VALUES");
        other.run(then).run("COMMIT");
        tool.join().unwrap().map(|error| crate::support::db::sqlstate(&error).to_owned())
    })
}

const CONVERT: &str = "SELECT snowflake_convert('t')";

#[test]
fn an_obstacle_that_is_added_to_a_wide_key_while_it_waits_is_found() {
    let server = Server::worker(1).ready();
    server.db().run("CREATE TABLE t (id bigserial PRIMARY KEY)");
    let outcome = beside(&server, "TABLE t", CONVERT, "ALTER TABLE t ADD CHECK (id < 1000)");
    assert_eq!(outcome.as_deref(), Some("0A000"));
}

#[test]
fn a_function_that_is_dropped_or_changed_while_it_waits_stays_so() {
    let server = Server::worker(1).ready();
    server.db().run(
        "CREATE TABLE t (id serial PRIMARY KEY);
         CREATE FUNCTION f() RETURNS void LANGUAGE plpgsql AS 'BEGIN PERFORM FROM t; END';
         CREATE FUNCTION g() RETURNS void LANGUAGE plpgsql AS 'BEGIN PERFORM FROM t; END'",
    );
    let changes = "DROP FUNCTION f; ALTER FUNCTION g COST 7";
    assert_eq!(beside(&server, "TABLE t", CONVERT, changes), None);
    server.db().expect("SELECT procost FROM pg_proc WHERE proname = 'g'", "7");
}

#[test]
fn it_blocks_no_writer_while_it_waits_for_a_shared_function_or_a_table_behind_a_view() {
    let server = Server::worker(1).ready();
    let rewrite = "DO $x$ BEGIN EXECUTE snowflake_widen_script('{t.id}', false); END $x$";
    for (first, tool) in [
        ("SELECT snowflake_convert('u')", CONVERT),
        ("SELECT snowflake_convert('u')", rewrite),
        ("LOCK far", CONVERT),
    ] {
        server.db().run(
            "DROP TABLE IF EXISTS t, u, far CASCADE; CREATE TABLE t (id serial PRIMARY KEY); CREATE TABLE u (id serial PRIMARY KEY);
             CREATE OR REPLACE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
             CREATE TRIGGER it BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION touch();
             CREATE TRIGGER it BEFORE INSERT ON u FOR EACH ROW EXECUTE FUNCTION touch();
             CREATE TABLE far (n int); CREATE VIEW near AS TABLE far; CREATE MATERIALIZED VIEW m AS SELECT id, n FROM t, near",
        );
        assert_eq!(beside(&server, first, tool, ""), None, "{first}");
    }
}

#[test]
fn it_blocks_no_writer_while_it_waits_for_anothers_ddl() {
    let server = Server::worker(1).ready();
    let rewrite = "DO $x$ BEGIN EXECUTE snowflake_widen_script('{t.id}', false); END $x$";
    for first in [
        "GRANT SELECT ON ALL TABLES IN SCHEMA public TO PUBLIC",
        "ALTER INDEX i RENAME TO j",
        "DROP VIEW v",
        CONVERT,
    ] {
        for tool in [CONVERT, rewrite] {
            server.db().run(
                "DROP TABLE IF EXISTS t CASCADE; CREATE TABLE t (id serial PRIMARY KEY, n int);
                 CREATE INDEX i ON t (n); CREATE VIEW v AS TABLE t",
            );
            let outcome = if first == CONVERT {
                crate::support::in_parallel(2, |n| {
                    server.db().0.batch_execute([CONVERT, tool][n]).err()
                })
                .into_iter()
                .flatten()
                .next()
                .map(|error| crate::support::db::sqlstate(&error).to_owned())
            } else {
                beside(&server, first, tool, "")
            };
            // A script can become out of date.
            assert!(
                outcome.is_none() || tool == rewrite && outcome.as_deref() == Some("55000"),
                "{first}: {outcome:?}"
            );
        }
    }
}

#[test]
fn it_keeps_no_lock_from_its_wait_for_a_vacuum() {
    let server = Server::worker(1).ready();
    let (mut db, mut vacuum, mut writer) = (server.db(), server.db(), server.db());
    let pid = db.run("CREATE TABLE t (id bigserial PRIMARY KEY)").pid();
    vacuum.run("BEGIN; LOCK t IN SHARE UPDATE EXCLUSIVE MODE");
    writer.run("BEGIN; INSERT INTO t DEFAULT VALUES");
    let waits_for = |event| {
        server.db().wait_for(&format!(
            "SELECT wait_event = '{event}' FROM pg_stat_activity WHERE pid = {pid}"
        ));
    };
    std::thread::scope(|scope| {
        scope.spawn(|| _ = db.run(CONVERT));
        waits_for("relation");
        vacuum.run("COMMIT");
        waits_for("virtualxid");
        writer.run("ANALYZE t; COMMIT");
    });
    assert!(!server.log().contains("own a lock"));
}
