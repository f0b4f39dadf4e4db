//! Writers go on throughout, get no error, and lose nothing. Each repeats its statements in the
//! schema `ledger`, which is not widened.

use std::io::Write;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use super::{AMCHECK, SCRIPT, run_on, run_until};
use crate::support::{Db, Server, assert_contains, until};

const TABLES: &str = "
    CREATE TABLE t (id int PRIMARY KEY, version int NOT NULL DEFAULT 0, body text);
    CREATE TABLE child (t int NOT NULL REFERENCES t ON UPDATE CASCADE ON DELETE CASCADE, shelf int, n int) PARTITION BY LIST (shelf);
    CREATE TABLE child_0 PARTITION OF child FOR VALUES IN (0); CREATE TABLE child_1 PARTITION OF child FOR VALUES IN (1);
    CREATE INDEX ON child (t); CREATE INDEX ON t (length(body)) WHERE version > 0;
    CREATE VIEW family AS SELECT id, n FROM t JOIN child ON child.t = id;
    CREATE FUNCTION again() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS
        'BEGIN UPDATE t SET version = version + 1 WHERE id = NEW.id; RETURN NEW; END';
    CREATE TRIGGER nested AFTER UPDATE ON t FOR EACH ROW WHEN (new.version % 4 = 1) EXECUTE FUNCTION again();
    CREATE CONSTRAINT TRIGGER deferred AFTER INSERT ON t INITIALLY DEFERRED FOR EACH ROW WHEN (new.version = 2) EXECUTE FUNCTION again();
    INSERT INTO t SELECT generate_series(4, 20000); INSERT INTO child SELECT id, n % 2, n FROM t, generate_series(1, 2) n";

/// `@` is the schema, and `#` a key of the writer's own.
const WRITES: [&str; 10] = [
    "INSERT INTO @.t AS t VALUES (#, 2) ON CONFLICT (id) DO UPDATE SET version = t.version + 1",
    "INSERT INTO @.child SELECT id, 0, version FROM @.t WHERE id = #",
    "UPDATE @.t SET id = -id WHERE id = # AND NOT EXISTS (SELECT FROM @.t WHERE id = -#)",
    "DELETE FROM @.t WHERE id = #",
    "UPDATE @.child SET shelf = 1 - shelf WHERE t = #",
    "UPDATE @.t SET body = (SELECT string_agg(md5((n + version)::text), '') FROM generate_series(1, 200) n) WHERE id = #",
    "UPDATE @.t SET version = version + 1 WHERE id = #",
    "SAVEPOINT s; DELETE FROM @.t WHERE id = #; ROLLBACK TO s; UPDATE @.child SET n = n + 1 WHERE t = #; RELEASE s",
    "SELECT FROM @.t WHERE id = # FOR UPDATE",
    "MERGE INTO @.t USING (VALUES (#)) s (k) ON id = k WHEN MATCHED THEN UPDATE SET version = 7 WHEN NOT MATCHED THEN INSERT VALUES (k)",
];

const WRITERS: i32 = 4;

fn write(mut db: Db, number: i32, commits: &AtomicUsize, is_done: &AtomicBool) {
    let writes = &WRITES[..if db.major() >= 15 { 10 } else { 9 }];
    let (mut random, mut fresh) = (fastrand::Rng::with_seed(number as u64), 1_000_000 + number);
    while !is_done.load(SeqCst) {
        db.run(["BEGIN", "BEGIN ISOLATION LEVEL REPEATABLE READ"][random.usize(..2)]);
        let most = [10, 5000][random.usize(..2)];
        for _ in 0..random.usize(1..4) {
            let id = (random.i32(1..most) * WRITERS + number) * [1, 1, -1][random.usize(..3)];
            let sql = writes[random.usize(..writes.len())].replace('#', &format!("({id})"));
            let copies = random.u8(..10) == 0;
            fresh += WRITERS;
            for schema in ["public", "ledger"] {
                db.run(&sql.replace('@', schema));
                if copies {
                    let mut copy =
                        db.0.copy_in(&format!("COPY {schema}.t (id) FROM STDIN")).unwrap();
                    writeln!(copy, "{fresh}\n-{fresh}").unwrap();
                    copy.finish().unwrap();
                }
            }
        }
        match random.u8(..8) {
            0 => db.run("ROLLBACK"),
            1 => db
                .run(&format!("PREPARE TRANSACTION '{number}'"))
                .run(&format!("COMMIT PREPARED '{number}'")),
            _ => db.run("COMMIT"),
        };
        commits.fetch_add(1, SeqCst);
    }
}

/// The rows that only one of the two schemas has.
pub fn differences(table: &str) -> String {
    let [own, kept] =
        ["public", "ledger"].map(|schema| format!("SELECT r::text FROM {schema}.{table} r"));
    format!("({own} EXCEPT ALL {kept}) UNION ALL ({kept} EXCEPT ALL {own})")
}

#[test]
fn the_tables_equal_the_ledger_on_the_primary_and_its_standby() {
    let server = Server::worker(1)
        .with("max_prepared_transactions", "4")
        .with("wal_consistency_checking", "heap,heap2")
        .ready();
    let mut db = server.db();
    db.run("CREATE EXTENSION amcheck; CREATE SCHEMA ledger; SET search_path = ledger").run(TABLES);
    db.run("SET search_path = public").run(TABLES).run("ANALYZE; SET vacuum_cost_delay = 1");
    let standby = server.standby().started();
    let (commits, is_done) = (&AtomicUsize::new(0), &AtomicBool::new(false));
    std::thread::scope(|scope| {
        let spawn = |number| {
            let db = server.db();
            scope.spawn(move || write(db, number, commits, is_done))
        };
        let writers: Vec<_> = (0..WRITERS).map(spawn).collect();
        let widening = scope.spawn(|| {
            for statement in db.lines(SCRIPT) {
                let before = commits.load(SeqCst);
                db.run(&statement);
                until("the writers go on", || commits.load(SeqCst) > before + 60);
            }
        });
        let outcome = widening.join();
        is_done.store(true, SeqCst);
        writers.into_iter().for_each(|writer| writer.join().unwrap());
        outcome.unwrap();
    });
    db.run(AMCHECK).expect(SCRIPT, "");
    let written = db.text("SELECT pg_current_wal_lsn()");
    standby.db().wait_for(&format!("SELECT pg_last_wal_replay_lsn() >= '{written}'"));
    for mut db in [db, standby.db()] {
        ["t", "child", "family"].iter().for_each(|table| db.expect(&differences(table), ""));
    }
    assert!(!server.log().contains("ERROR") && !server.log().contains("leak"));
}

#[test]
fn the_fill_waits_for_no_row_and_comes_back_for_one_whose_deleter_fails() {
    let server = Server::worker(1).ready();
    let (mut db, mut writer) = (server.db(), server.db());
    for (end, count) in [("ROLLBACK", "9"), ("COMMIT", "8")] {
        let rest = run_until(
            db.run("DROP TABLE IF EXISTS t; CREATE TABLE t AS SELECT generate_series(1, 9) id"),
            "fill",
        );
        writer.run("BEGIN; DELETE FROM t WHERE id = 7");
        let pid = db.pid();
        std::thread::scope(|scope| {
            scope.spawn(|| assert_eq!(run_on(&mut db, &rest), [""; 0]));
            server.db().await_event(pid, "SnowflakeLockPause");
            writer.run("SELECT FROM t FOR UPDATE").run(end);
        });
        db.expect("SELECT count(*), pg_typeof(min(id)) FROM t", &format!("{count}|bigint"));
    }
}

#[test]
fn a_writer_waits_for_the_range_that_is_being_filled_whatever_its_lock_timeout() {
    let server = Server::worker(1).ready();
    let (mut db, mut writer, mut blocker) = (server.db(), server.db(), server.db());
    db.run("CREATE TABLE t (id int, body text); INSERT INTO t SELECT 1, string_agg(md5(n::text), '') FROM generate_series(1, 500) n");
    let rest = run_until(&mut db, "fill");
    // The fill stops at the copy's TOAST table, when it has seen the row.
    let toast =
        db.text("SELECT reltoastrelid::regclass FROM pg_class WHERE relname ~ '^snowflake_copy'");
    blocker.run(&format!("BEGIN; REINDEX TABLE {toast}"));
    let waiting = |count| format!("SELECT count(*) = {count} FROM pg_locks WHERE NOT granted");
    std::thread::scope(|scope| {
        scope.spawn(|| assert_eq!(run_on(&mut db, &rest), [""; 0]));
        server.db().wait_for(&waiting(1));
        scope.spawn(|| _ = writer.run("SET lock_timeout = 1; DELETE FROM t"));
        server.db().wait_for(&waiting(2));
        blocker.run("COMMIT");
    });
    db.expect("SELECT count(*), pg_typeof(min(id)) FROM t", "0|bigint");
}

#[test]
fn a_row_that_the_copy_cannot_take_fails_no_writer_and_stops_the_swap() {
    let server = Server::worker(1).ready();
    let mut db = server.db();
    let columns: String = (1..=1016).map(|n| format!(", c{n} bigint DEFAULT 0")).collect();
    let noise = "left((SELECT string_agg(md5(n::text), '') FROM generate_series(1, 99) n), 2688)";
    for (table, row) in [
        (format!("CREATE TABLE t (id int, n int DEFAULT 0{columns})"), "1".into()),
        ("CREATE TABLE t (id int, body text); ALTER TABLE t ALTER body SET STORAGE PLAIN; CREATE INDEX ON t (id, body)".into(), format!("1, {noise}")),
        (
            "CREATE FUNCTION f(anyelement) RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN 1 / (8 - pg_column_size($1)); END';
             CREATE TABLE t (id int); CREATE INDEX ON t (f(id))".into(),
            "1".into(),
        ),
    ] {
        let rest = run_until(db.run("DROP TABLE IF EXISTS t").run(&table), "swap");
        let insert = format!("INSERT INTO t VALUES ({row})");
        db.run(&format!("BEGIN; {insert}; ROLLBACK")).expect("SELECT step FROM snowflake_widenings", "swap");
        assert_contains(&db.run(&insert).refuses(&rest[0], "55000"), "has changed");
        db.expect("SELECT id, pg_typeof(id) FROM t", "1|integer");
    }
}

#[test]
fn an_update_keeps_a_toasted_value_in_its_place() {
    let server = Server::worker(1).ready();
    let mut db = server.db();
    db.run("CREATE TABLE t AS SELECT 1 AS id, string_agg(md5(n::text), '') AS body FROM generate_series(1, 50000) n");
    let rest = run_until(&mut db, "swap");
    let (size, sum) = (
        "SELECT pg_table_size(oid) FROM pg_class WHERE relname ~ '^snowflake_copy'",
        "SELECT md5(body) FROM t",
    );
    let before = [db.text(size), db.text(sum)];
    db.run("UPDATE t SET id = 2; UPDATE t SET id = 3").expect(size, &before[0]);
    assert!(run_on(&mut db, &rest).is_empty());
    db.run("VACUUM t").expect(sum, &before[1]);
}
