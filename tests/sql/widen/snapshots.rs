//! A snapshot from before the swap sees the right rows after it, or gets an error.

use super::{SCRIPT, run_on, run_until};
use crate::support::{Db, Server, assert_contains};

const TABLE: &str = "
    DROP TABLE IF EXISTS t CASCADE; CREATE TABLE t (id int PRIMARY KEY, n int DEFAULT 0); INSERT INTO t SELECT generate_series(1, 50)";
const BY_HEAP: &str = "SET LOCAL enable_seqscan = on; SET LOCAL enable_indexscan = off; SELECT sum(id), sum(n) FROM t";
const BY_INDEX: &str = "SET LOCAL enable_seqscan = off; SET LOCAL enable_indexscan = on; SELECT sum(id), sum(n) FROM t WHERE id > 0";

fn await_replay(primary: &Server, reader: &mut Db) {
    let written = primary.db().text("SELECT pg_current_wal_lsn()");
    reader.wait_for(&format!(
        "SELECT NOT pg_is_in_recovery() OR pg_last_wal_replay_lsn() >= '{written}'"
    ));
}

/// Takes a snapshot before each step in turn. Returns for how many of them the swap went ahead, and
/// how many of those were cancelled.
fn at_each_step(primary: &Server, readers: &Server, has_feedback: bool) -> (usize, usize) {
    let (mut db, mut swapped, mut cancelled) = (primary.db(), 0, 0);
    for step in ["prepare", "fill", "index", "verify", "freeze", "swap"] {
        let rest = run_until(db.run("RESET lock_timeout").run(TABLE), step);
        let expected =
            db.run("UPDATE t SET n = 1 WHERE id < 9").text("SELECT sum(id), sum(n) FROM t");
        await_replay(primary, &mut readers.db());
        let mut reader = readers.db();
        let xmin = reader.text(
            "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT pg_snapshot_xmin(pg_current_snapshot())",
        );
        if has_feedback {
            db.wait_for(&format!("SELECT backend_xmin = '{xmin}' FROM pg_stat_replication"));
        }
        db.run("DELETE FROM t WHERE id < 5; UPDATE t SET n = 2, id = id + 100 WHERE id > 40; SET lock_timeout = '300ms'");
        let errors = run_on(&mut db, &rest);
        assert!(errors.is_empty() || errors == ["55P03", "55000"], "{step}: {errors:?}");
        await_replay(primary, &mut readers.db());
        swapped += usize::from(errors.is_empty());
        if reader.0.batch_execute("SELECT").is_err() {
            cancelled += 1;
        } else {
            [BY_HEAP, BY_INDEX].iter().for_each(|query| reader.expect(query, &expected));
        }
    }
    (swapped, cancelled)
}

#[test]
fn the_freeze_waits_for_those_that_are_older_than_the_last_twin_and_for_no_other() {
    let server = Server::worker(1).ready();
    assert_eq!(at_each_step(&server, &server, false), (3, 0));
}

#[test]
fn it_waits_for_a_standbys_feedback_and_cancels_what_has_none() {
    let server = Server::worker(1).ready();
    let standby = server.standby().with("max_standby_streaming_delay", "0").started();
    let (swapped, cancelled) = at_each_step(&server, &standby, false);
    assert!(swapped == 6 && cancelled >= 3, "{swapped} {cancelled}");
    standby.reload("wal_receiver_status_interval", "1s");
    standby.reload("hot_standby_feedback", "on");
    assert_eq!(at_each_step(&server, &standby, true), (3, 0));
}

#[test]
fn an_old_snapshot_meets_the_same_conflicts_after_the_swap() {
    let server = Server::worker(1).ready();
    let (mut db, mut old) = (server.db(), server.db());
    db.run(TABLE).run("CREATE TABLE child (t bigint REFERENCES t)");
    let rest = run_until(&mut db, "swap");
    old.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT");
    db.run("UPDATE t SET id = -1 WHERE id = 1; DELETE FROM t WHERE id = 2; UPDATE t SET n = 1 WHERE id = 3");
    assert!(run_on(&mut db, &rest).is_empty());
    for write in [
        "INSERT INTO child VALUES (1)",
        "INSERT INTO child VALUES (2)",
        "UPDATE t SET n = 2 WHERE id = 3",
    ] {
        assert_eq!(run_on(old.run("SAVEPOINT s"), &[write.into()]), ["40001"]);
        old.run("ROLLBACK TO s");
    }
    old.run("INSERT INTO child VALUES (3); COMMIT").expect(SCRIPT, "");
}

#[test]
fn an_old_snapshot_learns_that_a_row_has_moved_to_another_partition() {
    let server = Server::worker(1).ready();
    let (mut db, mut old) = (server.db(), server.db());
    db.run(
        "CREATE TABLE t (id int, n int) PARTITION BY LIST (n); CREATE TABLE a PARTITION OF t FOR VALUES IN (0);
         CREATE TABLE b PARTITION OF t DEFAULT; INSERT INTO t VALUES (1, 0)",
    );
    let rest = run_until(&mut db, "swap");
    old.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT");
    assert!(run_on(db.run("UPDATE t SET n = 1"), &rest).is_empty());
    assert_contains(old.error("DELETE FROM t", "40001").message(), "concurrent update");
}

#[test]
fn what_a_serializable_transaction_has_read_stays_locked_although_the_rows_move() {
    let server = Server::worker(1).ready();
    let (mut db, mut old) = (server.db(), server.db());
    db.run("CREATE TABLE t AS SELECT generate_series(1, 2) AS id; DELETE FROM t WHERE id = 1; CREATE TABLE other ()");
    let rest = run_until(&mut db, "swap");
    old.run("BEGIN ISOLATION LEVEL SERIALIZABLE; TABLE other");
    db.run("BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT FROM t WHERE ctid = '(0,2)'; INSERT INTO other DEFAULT VALUES; COMMIT");
    assert!(run_on(&mut db, &rest).is_empty());
    old.error("DELETE FROM t", "40001");
}

#[test]
fn a_twin_waits_for_a_writer_that_began_before_it_was_ready() {
    let server = Server::worker(1).ready();
    let (mut db, mut writer, mut watcher) = (server.db(), server.db(), server.db());
    db.run(
        "CREATE FUNCTION held(int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS
             'BEGIN IF $1 = 1 THEN PERFORM pg_advisory_xact_lock_shared(1); END IF; RETURN $1; END';
         CREATE TABLE t AS SELECT 1 AS id, 1 AS n; CREATE INDEX ON t (held(n))",
    );
    let (rest, pid) = (run_until(&mut db, "index"), db.pid());
    watcher.run("SELECT pg_advisory_lock(1)");
    std::thread::scope(|scope| {
        scope.spawn(|| assert!(run_on(&mut db, &rest).is_empty()));
        let waits = |event| {
            format!("SELECT wait_event = '{event}' FROM pg_stat_activity WHERE pid = {pid}")
        };
        watcher.wait_for(&waits("advisory"));
        writer.run("BEGIN; INSERT INTO t VALUES (2, 2)");
        watcher.run("SELECT pg_advisory_unlock(1)").wait_for(&waits("virtualxid"));
        writer.run("COMMIT");
    });
    db.expect("SET enable_seqscan = off; SELECT id FROM t WHERE held(n) = 2", "2");
}
