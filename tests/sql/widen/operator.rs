//! Watching a widening, slowing it, and clearing up after it.

use super::{OURS, SCRIPT, run_on, run_until};
use crate::support::{Server, assert_contains};

const PARTITIONED: &str = "
    CREATE TABLE t (id serial, day int) PARTITION BY LIST (day); CREATE INDEX ON t (id);
    CREATE TABLE t1 PARTITION OF t FOR VALUES IN (1); CREATE TABLE t2 PARTITION OF t FOR VALUES IN (2);
    INSERT INTO t (day) VALUES (1), (2)";

#[test]
fn another_connection_sees_each_step_and_a_slowed_fill_goes_on_where_it_was() {
    let server = Server::worker(1).with("autovacuum", "off").ready();
    let (mut db, mut watcher) = (server.db(), server.db());
    watcher.run("CREATE ROLE anyone; SET ROLE anyone");
    db.run("CREATE TABLE t (id int PRIMARY KEY) WITH (fillfactor = 10); INSERT INTO t SELECT generate_series(1, 20000)");
    let (rest, pid) = (run_until(&mut db, "fill"), db.pid());
    assert_contains(
        &watcher.text("SELECT warning FROM snowflake_status"),
        "public.t is unfinished",
    );
    std::thread::scope(|scope| {
        scope.spawn(|| db.run("SET vacuum_cost_delay = 100").error(&rest[0], "57014"));
        watcher.wait_for(
            "SELECT step = 'fill' AND done BETWEEN 0.01 AND 0.99 FROM snowflake_widenings",
        );
        watcher.expect("SELECT warning FROM snowflake_status", "");
        server.db().run(&format!("SELECT pg_cancel_backend({pid})"));
    });
    watcher.expect("SELECT done > 0 FROM snowflake_widenings", "t");
    db.run("RESET vacuum_cost_delay");
    for (statement, next) in rest.iter().zip(["index", "verify", "freeze", "swap", "finish", ""]) {
        db.run(statement);
        watcher.expect("SELECT step FROM snowflake_widenings", next);
    }
    watcher.expect("SELECT warning FROM snowflake_status", "");
}

#[test]
fn a_waiting_swap_holds_no_snapshot_and_no_transaction() {
    let server = Server::worker(1).ready();
    let (mut db, mut reader) = (server.db(), server.db());
    let (rest, pid) = (run_until(db.run(PARTITIONED), "swap"), db.pid());
    reader.run("BEGIN; LOCK t IN ACCESS SHARE MODE");
    std::thread::scope(|scope| {
        scope.spawn(|| assert!(run_on(&mut db, &rest).is_empty()));
        let own = format!("FROM pg_stat_activity WHERE pid = {pid}");
        server.db().wait_for(&format!("SELECT wait_event = 'virtualxid' {own}"));
        server.db().expect(&format!("SELECT backend_xmin, backend_xid {own}"), "|");
        reader.run("COMMIT");
    });
}

#[test]
fn a_new_partition_needs_only_its_own_steps_and_a_detached_one_is_cleared_up() {
    let server = Server::worker(1).ready();
    let mut db = server.db();
    let rest = run_until(db.run(PARTITIONED), "swap");
    let files = db
        .text("SELECT relfilenode FROM pg_class WHERE relrewrite = 't1'::regclass AND relhasindex");
    db.run("CREATE TABLE t3 PARTITION OF t FOR VALUES IN (3); INSERT INTO t (day) VALUES (3); ALTER TABLE t DETACH PARTITION t2");
    db.refuses(&rest[0], "55000");
    db.gexec(SCRIPT);
    db.expect("SELECT relfilenode FROM pg_class WHERE relname = 't1'", &files);
    db.expect(
        "SELECT id, pg_typeof(id) FROM t UNION ALL SELECT id, pg_typeof(id) FROM t2 ORDER BY 1",
        "1|bigint\n2|integer\n3|bigint",
    );
    db.expect(OURS, "");
}

#[test]
fn nothing_is_left_after_an_abort_or_a_drop() {
    let server = Server::worker(1).ready();
    let mut db = server.db();
    for end in [
        "ALTER TABLE t DETACH PARTITION t2; SELECT snowflake_widen_abort_script('{t.id}')",
        "DROP TABLE t; CREATE TABLE t2 (id serial, day int)",
        "DROP EXTENSION snowflake_id",
    ] {
        run_until(db.run("DROP TABLE IF EXISTS t, t2").run(PARTITIONED), "swap");
        db.gexec(end);
        db.expect(OURS, "");
        db.run("INSERT INTO t2 (day) VALUES (2)");
    }
}

#[test]
fn a_sequence_is_lifted_as_soon_as_all_that_holds_its_key_is_wide() {
    let server = Server::worker(1).ready();
    let mut db = server.db();
    db.run("CREATE TABLE t (id serial PRIMARY KEY); CREATE TABLE child (id serial, t int REFERENCES t)");
    let script = db.lines("SELECT snowflake_widen_script('{t.id, child.id}')");
    assert!(run_on(&mut db, &script[..super::place(&script, "prepare", ".t.id")]).is_empty());
    db.expect(
        "SELECT sequencename FROM pg_sequences WHERE schemaname = 'public' AND max_value > 2^40",
        "child_id_seq",
    );
}

#[test]
fn a_materialized_view_is_refreshed_although_it_is_made_anew_twice_first() {
    let server = Server::worker(1).ready();
    let mut db = server.db();
    db.run(
        "CREATE TABLE t AS SELECT 1 AS id; ALTER TABLE t ADD PRIMARY KEY (id); CREATE TABLE child (t int REFERENCES t);
         CREATE MATERIALIZED VIEW m AS SELECT id, child.t FROM t LEFT JOIN child ON true",
    );
    let mut script = db.lines(SCRIPT);
    script.retain(|line| !line.contains("'finish'"));
    assert!(run_on(&mut db, &script).is_empty());
    assert_eq!(db.gexec(SCRIPT).len(), 1);
    db.expect("TABLE m", "1|");
}
