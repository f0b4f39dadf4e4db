//! A feed over a table that gains partitions or children while it is polled.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::scope;

use crate::both_ways;
use crate::support::{Db, Server, until};

const POLL: &str = "PREPARE poll AS
    SELECT count(*), snowflake_settled_id() >= max(id) FROM t WHERE id <= snowflake_settled_id()";

const LISTED: &str = "
    CREATE TABLE t (id bigint DEFAULT snowflake_nextval(), k int, l int) PARTITION BY LIST (k);
    CREATE TABLE first PARTITION OF t FOR VALUES IN (0) PARTITION BY LIST (l);
    CREATE TABLE leaf PARTITION OF first FOR VALUES IN (0);
    INSERT INTO t (k, l) VALUES (0, 0)";

const ATTACH: &str = "
    CREATE TABLE new (LIKE t); ALTER TABLE t ATTACH PARTITION new FOR VALUES IN (1);
    INSERT INTO t (k, l) VALUES (1, 0), (0, 0)";

both_ways!(
    a_plan_that_lacks_a_new_table_settles_nothing_and_the_next_one_all,
    a_poller_gets_every_row_while_partitions_are_attached_and_filled,
);

/// A poll is complete if it has all three rows, or none.
#[track_caller]
fn assert_misses_nothing(reader: &mut Db) {
    let answer = reader.text("EXECUTE poll");
    assert!(["0|", "1|t", "3|t"].contains(&&*answer), "{answer}");
}

fn a_plan_that_lacks_a_new_table_settles_nothing_and_the_next_one_all() {
    let server = Server::worker(1).ready();
    let mut db = server.db();
    let a_level_down = "
        CREATE TABLE new (LIKE t); ALTER TABLE first ATTACH PARTITION new FOR VALUES IN (1);
        INSERT INTO t (k, l) VALUES (0, 1), (0, 0)";
    let plain =
        "CREATE TABLE t (id bigint DEFAULT snowflake_nextval()); INSERT INTO t DEFAULT VALUES";
    let child = "CREATE TABLE new () INHERITS (t); INSERT INTO new DEFAULT VALUES; INSERT INTO t DEFAULT VALUES";
    for (table, change) in [(LISTED, ATTACH), (LISTED, a_level_down), (plain, child)] {
        db.run("DROP TABLE IF EXISTS t CASCADE").run(table);
        let (mut prepared, mut unprepared) = (server.db(), server.db());
        let query = POLL.split_once("AS").unwrap().1;
        prepared.run(POLL).run("PREPARE bound AS SELECT snowflake_settled_id() > 0; EXECUTE bound");
        prepared.run("BEGIN; EXECUTE poll").expect("EXECUTE poll", "1|t");
        unprepared.run("BEGIN").expect(query, "1|t");

        db.run(change);
        assert_misses_nothing(&mut prepared);
        prepared.expect("EXECUTE poll", "3|t");
        prepared.expect("EXECUTE bound", "t");
        unprepared.expect(query, "3|t");
        server.db().expect(query, "3|t");
    }
}

#[test]
fn a_change_of_a_table_without_children_lowers_nothing() {
    let server = Server::worker(1).ready();
    let (mut db, mut reader) = (server.db(), server.db());
    db.run("CREATE TABLE t AS SELECT snowflake_nextval() AS id");
    reader.run(POLL).run("BEGIN; EXECUTE poll");
    db.run("ALTER TABLE t SET (fillfactor = 50)");
    reader.expect("EXECUTE poll", "1|t");
}

#[test]
fn a_commit_that_attaches_and_fills_holds_it_back_until_it_has_sent_its_invalidations() {
    let server = Server::worker(1).with("max_prepared_transactions", "1").with("autovacuum", "off");
    let server = server.with_holdable_invalidations().ready();
    for (end, commit) in [("", "COMMIT"), ("PREPARE TRANSACTION 'p'", "COMMIT PREPARED 'p'")] {
        let (mut writer, mut reader) = (server.db(), server.db());
        writer.run("DROP TABLE IF EXISTS t").run(LISTED);
        reader.run(POLL).run("BEGIN; EXECUTE poll");
        writer.run("BEGIN; GRANT SELECT ON pg_proc TO postgres").run(ATTACH).run(end);
        let hold = server.file("hold", "");
        let answer = scope(|scope| {
            scope.spawn(|| _ = writer.run(commit));
            until("the commit is visible", || std::fs::remove_file(server.path("held")).is_ok());
            let answer = reader.text("EXECUTE poll");
            std::fs::remove_file(hold).unwrap();
            answer
        });
        assert_eq!(answer, "1|t");
        assert_misses_nothing(&mut reader);
        reader.expect("EXECUTE poll", "3|t");
    }
}

/// One poller keeps its transaction and its plan, and the other connects for each poll.
fn a_poller_gets_every_row_while_partitions_are_attached_and_filled() {
    let server = Server::worker(1).ready();
    let mut db = server.db();
    db.run(LISTED);
    let is_done = AtomicBool::new(false);
    let prepare = "PREPARE poll (bigint) AS
        SELECT ARRAY(SELECT id FROM t WHERE id > $1 AND id <= snowflake_settled_id() ORDER BY id)";
    let poller = |reconnects: bool| {
        let (mut db, mut ids, mut last_polls) = (None, vec![0], 0);
        while last_polls < 2 {
            last_polls += usize::from(is_done.load(SeqCst));
            db.take_if(|_| reconnects);
            let db = db.get_or_insert_with(|| {
                let mut db = server.db();
                db.run(prepare).run("SET plan_cache_mode = force_generic_plan").run("BEGIN");
                db
            });
            ids.extend(db.get::<Vec<i64>>(&format!("EXECUTE poll ({})", ids[ids.len() - 1])));
        }
        ids
    };
    scope(|scope| {
        let pollers = [false, true].map(|reconnects| scope.spawn(move || poller(reconnects)));
        for k in 1..=100 {
            db.run(&format!(
                "CREATE TABLE t{k} (LIKE t); ALTER TABLE t ATTACH PARTITION t{k} FOR VALUES IN ({k});
                 {}; INSERT INTO t (k, l) VALUES ({k}, 0), (0, 0)",
                if k % 2 == 0 { "BEGIN; COMMIT" } else { "" }
            ));
        }
        is_done.store(true, SeqCst);
        let all: Vec<i64> = db.get("SELECT 0::bigint || array_agg(id ORDER BY id) FROM t");
        for (n, ids) in pollers.map(|poller| poller.join().unwrap()).iter().enumerate() {
            let missed: Vec<usize> =
                (0..all.len()).filter(|row| !ids.contains(&all[*row])).collect();
            assert!(*ids == all, "poller {n} missed the rows {missed:?}");
        }
    });
}

/// The planner waits in `pause`, after it has planned the WITH query and before it loads the library.
#[test]
fn a_connections_first_poll_misses_nothing_that_is_attached_while_it_is_planned() {
    let server = Server::worker(1).not_preloaded().ready();
    let mut db = server.db();
    db.run(
        "CREATE FUNCTION pause() RETURNS boolean IMMUTABLE LANGUAGE plpgsql AS
         'BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN true; END'",
    );
    let poll = "WITH x AS MATERIALIZED (SELECT id FROM t) SELECT count(*) FROM x WHERE pause() AND id <= snowflake_settled_id()";
    let plain =
        "CREATE TABLE t (id bigint DEFAULT snowflake_nextval()); INSERT INTO t DEFAULT VALUES";
    let child = "CREATE TABLE new () INHERITS (t); INSERT INTO new DEFAULT VALUES; INSERT INTO t DEFAULT VALUES";
    for (table, change) in [(LISTED, ATTACH), (plain, child)] {
        db.run("DROP TABLE IF EXISTS t CASCADE").run(table).run("SELECT pg_advisory_lock(1)");
        let count = scope(|scope| {
            let reader = scope.spawn(|| server.db().text(poll));
            db.wait_for("SELECT count(*) = 1 FROM pg_locks WHERE NOT granted");
            db.run(change).run("SELECT pg_advisory_unlock(1)");
            reader.join().unwrap()
        });
        assert_eq!(count, "0");
        server.db().expect(poll, "3");
    }
}
