//! `snowflake_settled_id()` and `snowflake_writers` on a healthy server.

use std::io::Write;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use crate::both_ways;
use crate::support::{Db, Server, assert_contains, assert_rising, in_parallel, manual};

pub const SETTLED: &str = "SELECT snowflake_settled_id()";
pub const INSERT: &str = "INSERT INTO t DEFAULT VALUES RETURNING id";

both_ways!(
    an_open_writer_holds_it_back_until_it_ends_in_any_way,
    a_commit_after_the_snapshot_holds_it_back_even_after_the_ring_overflows,
    a_poller_beside_writers_gets_every_row_once_and_in_order,
);

pub fn with_table(server: Server) -> Server {
    let server = server.ready();
    server.db().run("CREATE TABLE t (id bigint PRIMARY KEY DEFAULT snowflake_nextval(), n int)");
    server
}

/// After a later row has committed, it stands just under `first_id`.
#[track_caller]
pub fn assert_held_at(db: &mut Db, first_id: i64) {
    db.run(INSERT).expect(SETTLED, &(first_id - 1).to_string());
}

#[track_caller]
pub fn assert_free(db: &mut Db) {
    let (highest, settled) = (db.get::<i64>("SELECT max(id) FROM t"), db.get(SETTLED));
    assert_rising(&[highest - 1, settled, db.id()]);
}

fn an_open_writer_holds_it_back_until_it_ends_in_any_way() {
    let server = with_table(Server::worker(1));
    let mut db = server.db();
    db.expect(SETTLED, "0");
    for ending in
        ["COMMIT", "ROLLBACK", "SELECT 1 / 0", "SELECT pg_terminate_backend(pg_backend_pid())"]
    {
        // The second has no transaction ID yet.
        for start in
            [INSERT, "SELECT snowflake_nextval()", "SELECT min(id) FROM snowflake_batch(9) id"]
        {
            let mut writer = server.db();
            let (pid, first) = (writer.pid(), writer.run("BEGIN").get(start));
            writer.id();
            assert_held_at(&mut db, first);
            db.expect("TABLE snowflake_writers", &format!("{pid}|postgres|{first}|f"));
            writer.0.batch_execute(ending).ok();
            db.wait_for("SELECT count(*) = 0 FROM snowflake_writers");
            assert_free(&mut db);
        }
    }
}

fn a_commit_after_the_snapshot_holds_it_back_even_after_the_ring_overflows() {
    let server = with_table(Server::worker(1));
    let (mut db, mut writer, mut reader) = (server.db(), server.db(), server.db());
    for later_commits in [0, 2000] {
        let late: i64 = writer.run("BEGIN").get(INSERT);
        db.run(INSERT);
        reader.run("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SELECT");
        writer.run("COMMIT");
        db.run(&format!(
            "DO $$ BEGIN FOR n IN 1..{later_commits} LOOP INSERT INTO t DEFAULT VALUES; COMMIT; END LOOP; END $$"
        ));
        let settled: i64 = reader.get(SETTLED);
        assert!(settled < late && (later_commits > 0 || settled == late - 1));
        assert_free(reader.run("COMMIT"));
    }
}

#[test]
fn an_id_counts_from_its_savepoint_or_copy_to_the_transactions_end() {
    let server = with_table(Server::worker(1));
    let (mut db, mut writer) = (server.db(), server.db());
    let first = writer.run("BEGIN; SAVEPOINT s").id();
    writer.run("ROLLBACK TO s");
    assert_held_at(&mut db, first);

    writer.run("ROLLBACK; BEGIN; DO $$ BEGIN PERFORM snowflake_nextval(), 1 / (random() * 0)::int; EXCEPTION WHEN OTHERS THEN END $$");
    assert_held_at(&mut db, writer.get("SELECT snowflake_lastval()"));

    let mut copy = writer.run("ROLLBACK; BEGIN").0.copy_in("COPY t (n) FROM STDIN").unwrap();
    copy.write_all("7\n".repeat(5000).as_bytes()).unwrap();
    copy.finish().unwrap();
    assert_held_at(&mut db, writer.get("SELECT min(id) FROM t WHERE n = 7"));
}

#[test]
fn a_procedure_that_commits_holds_it_back_only_by_its_present_transaction() {
    let server = with_table(Server::worker(1));
    let mut db = server.db();
    db.run(
        "CREATE PROCEDURE p() LANGUAGE plpgsql AS $$ BEGIN
             INSERT INTO t (n) VALUES (1); COMMIT;
             INSERT INTO t (n) VALUES (2); PERFORM pg_advisory_xact_lock(1);
         END $$;
         SELECT pg_advisory_lock(1)",
    );
    let settled: i64 = std::thread::scope(|scope| {
        scope.spawn(|| _ = server.db().run("CALL p()"));
        db.wait_for("SELECT count(*) = 1 FROM pg_locks WHERE NOT granted");
        let settled = db.run(INSERT).get(SETTLED);
        db.run("SELECT pg_advisory_unlock(1)");
        settled
    });
    db.expect(&format!("SELECT n FROM t WHERE id <= {settled}"), "1");
}

#[test]
fn a_long_transaction_without_an_id_and_another_databases_writer_hold_nothing_back() {
    let server = with_table(Server::worker(1));
    let (mut db, mut long, mut elsewhere) = (server.db(), server.db(), server.database("other"));
    long.id();
    long.run("BEGIN; INSERT INTO t VALUES (1)");
    elsewhere.run("BEGIN; CREATE TABLE t AS SELECT snowflake_nextval()");
    assert_free(db.run(INSERT));
    db.expect("SELECT database FROM snowflake_writers", "other");

    let highest: i64 = db.get(INSERT);
    db.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT");
    elsewhere.run("COMMIT");
    assert!(db.get::<i64>(SETTLED) >= highest);
}

#[test]
fn a_prepared_transaction_holds_it_back_until_it_is_seen_to_end() {
    let server =
        Server::worker(1).with("max_prepared_transactions", "2").with("max_connections", "8");
    let server = with_table(server.not_preloaded());
    let (mut db, mut writer, mut reader) = (server.db(), server.db(), server.db());
    let stays: i64 = writer.run("BEGIN").get(INSERT);
    writer.run("PREPARE TRANSACTION 'stays'");
    db.expect("TABLE snowflake_writers", &format!("|postgres|{stays}|t"));
    // More of them than there are slots.
    let use_up_slots = |writer: &mut Db| {
        for ending in ["COMMIT", "ROLLBACK"].repeat(30) {
            writer
                .run(&format!("BEGIN; {INSERT}; PREPARE TRANSACTION 'p'"))
                .run(&format!("{ending} PREPARED 'p'"));
        }
    };
    use_up_slots(&mut writer);
    assert_held_at(&mut db, stays);

    reader.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT");
    server.db().run("COMMIT PREPARED 'stays'");
    db.expect("TABLE snowflake_writers", "");
    assert_free(&mut db);
    reader.expect(SETTLED, &(stays - 1).to_string());
    use_up_slots(&mut writer);
    reader.expect(SETTLED, &(stays - 1).to_string());
}

#[test]
fn nor_does_a_long_transaction_hold_it_back_after_more_prepared_ones_than_the_ring_holds() {
    let server = with_table(Server::worker(1).with("max_prepared_transactions", "600"));
    let (mut db, mut long) = (server.db(), server.db());
    db.id();
    long.run("BEGIN; INSERT INTO t VALUES (1)");
    for n in 0..1500 {
        // Each has its transaction ID before its first ID.
        db.run(&format!("BEGIN; SELECT pg_current_xact_id(); {INSERT}; PREPARE TRANSACTION 'p'"));
        db.run("COMMIT PREPARED 'p'");
        if n >= 700 {
            db.expect("SELECT snowflake_settled_id() >= snowflake_lastval()", "t");
        }
    }
}

#[test]
fn a_statement_or_cursor_has_one_value_and_the_next_has_its_own() {
    let server = with_table(Server::worker(1));
    let (mut db, mut writer) = (server.db(), server.db());
    let first: i64 = writer.run("BEGIN").get("SELECT snowflake_nextval()");
    db.run(INSERT).run(
        "BEGIN; DECLARE c CURSOR FOR
         SELECT CASE n WHEN 1 THEN snowflake_settled_id() ELSE snowflake_settled_id() END FROM generate_series(1, 3) n",
    );
    let held = (first - 1).to_string();
    db.expect("FETCH c", &held);
    writer.run("ROLLBACK");
    assert!(db.get::<i64>(SETTLED) > first);
    db.expect("FETCH c", &held);

    // Its snapshot is from DECLARE, although its first call comes after the commit.
    let late: i64 = writer.run("BEGIN").get(INSERT);
    db.run("COMMIT").run(INSERT).run("BEGIN; DECLARE c CURSOR FOR SELECT snowflake_settled_id()");
    writer.run("COMMIT");
    db.expect("FETCH c", &(late - 1).to_string());

    // A loop in PL/pgSQL goes on through one call site and under equal snapshots.
    db.run(
        "COMMIT; DO $$ DECLARE x bigint; last bigint := 0; BEGIN FOR n IN 1..3 LOOP
                x := snowflake_settled_id(); ASSERT x > last; last := x;
                PERFORM snowflake_advance(snowflake_min_id(now() + n * interval '1 min'));
            END LOOP; END $$",
    );
}

#[test]
fn the_recheck_of_a_locked_row_gets_the_statements_value() {
    let server = with_table(Server::worker(1));
    let (mut db, mut updater) = (server.db(), server.db());
    updater
        .run(INSERT)
        .run(INSERT)
        .run("BEGIN; UPDATE t SET n = 1 WHERE id = (SELECT min(id) FROM t)");
    let poll = "SELECT id FROM t WHERE id <= snowflake_settled_id() ORDER BY id FOR UPDATE";
    std::thread::scope(|scope| {
        let reader = scope.spawn(|| server.db().lines(poll));
        db.wait_for("SELECT count(*) = 1 FROM pg_locks WHERE NOT granted");
        db.run("DO $$ BEGIN FOR n IN 1..2000 LOOP INSERT INTO t DEFAULT VALUES; COMMIT; END LOOP; END $$");
        updater.run("COMMIT");
        assert_eq!(reader.join().unwrap().len(), 2);
    });
}

#[test]
fn it_bounds_an_index_scan_and_holds_in_a_parallel_plan_for_any_role() {
    let server = with_table(Server::worker(1));
    let (mut db, mut writer) = (server.db(), server.db());
    let fill = "INSERT INTO t (n) SELECT generate_series(1, 20000)";
    db.run(fill).run("CREATE ROLE clerk; GRANT SELECT ON t TO clerk");
    writer.run("BEGIN").id();
    db.run(fill).run("ANALYZE t; SET ROLE clerk");

    let poll =
        "SELECT * FROM t WHERE id > 5 AND id <= snowflake_settled_id() ORDER BY id LIMIT 100";
    assert_contains(
        &db.text(&format!("EXPLAIN {poll}")),
        "Index Cond: ((id > 5) AND (id <= snowflake_settled_id()))",
    );
    db.run("SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0; SET min_parallel_table_scan_size = 0");
    let count = "SELECT count(n) FROM t WHERE id + 0 <= (SELECT snowflake_settled_id())";
    assert_contains(&db.text(&format!("EXPLAIN {count}")), "Gather");
    db.expect(count, "20000");
    db.expect("SELECT count(n) FROM t WHERE id + 0 <= snowflake_settled_id()", "20000");
}

fn a_poller_beside_writers_gets_every_row_once_and_in_order() {
    let server = with_table(Server::worker(1));
    let writing = AtomicUsize::new(6);
    let received = in_parallel(7, |n| {
        let (mut db, mut ids) = (server.db(), vec![0]);
        if n < 6 {
            for round in 0..200 {
                let ending = if round % 7 == n { "ROLLBACK" } else { "COMMIT" };
                db.run(&format!(
                    "BEGIN; {INSERT}; SELECT pg_sleep(random() / 500); {INSERT}; {ending}"
                ));
            }
            writing.fetch_sub(1, SeqCst);
            return ids;
        }
        loop {
            let (is_last, last) = (writing.load(SeqCst) == 0, ids[ids.len() - 1]);
            ids.extend(db.get::<Vec<i64>>(&format!(
                "SELECT ARRAY(SELECT id FROM t WHERE id > {last} AND id <= snowflake_settled_id() ORDER BY id)"
            )));
            if is_last {
                return ids;
            }
        }
    });
    assert_eq!(
        received[6][1..],
        server.db().get::<Vec<i64>>("SELECT array_agg(id ORDER BY id) FROM t")
    );
}

#[test]
fn the_manuals_consumer_delivers_late_commits_and_finds_who_holds_it_back() {
    let server = Server::worker(1).ready();
    let (mut db, mut slow) = (server.db(), server.db());
    let [set_up, produce, consume] = &manual::blocks("docs/feeds.md", "An outbox", "sql")[..]
    else {
        panic!()
    };
    db.script(set_up);
    slow.run("BEGIN").run(produce);
    let mut batch = || db.lines(consume).len();
    server.db().run(produce);
    assert_eq!(batch(), 0);

    let holders =
        server.db().script(&manual::blocks("docs/feeds.md", "Who holds it back", "sql")[0]);
    assert!(holders.starts_with(&format!("{}|", slow.pid())), "{holders}");
    slow.run("COMMIT");
    assert_eq!([batch(), batch()], [2, 0]);
}
