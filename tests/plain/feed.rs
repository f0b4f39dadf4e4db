//! The plain edition's feed misses nothing.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use super::{INSERT, with_table};
use crate::support::{Server, in_parallel, until};

const SETTLED: &str = "SELECT snowflake_settled_id()";

#[test]
fn a_poller_gets_every_row_and_keeps_up_while_writers_never_pause() {
    let server = Server::plain(1).with("max_prepared_transactions", "8").ready();
    server.database("other").run("CREATE TABLE noise ()");
    for table in [
        "(id bigint DEFAULT snowflake_nextval())",
        "(id bigint PRIMARY KEY DEFAULT snowflake_nextval()) PARTITION BY HASH (id);
         CREATE TABLE t0 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 0);
         CREATE TABLE t1 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 1)",
    ] {
        server.db().run(&format!("DROP TABLE IF EXISTS t; CREATE TABLE t {table}"));
        let (received, writing) = (AtomicUsize::new(0), AtomicUsize::new(5));
        let lists = in_parallel(6, |n| {
            let (mut db, mut ids) =
                (server.connect("owner", if n == 4 { "other" } else { "postgres" }), vec![0]);
            if n == 5 {
                let poll = db.0.prepare("SELECT id FROM t WHERE id > $1 AND id <= snowflake_settled_id() ORDER BY id").unwrap();
                until("all rows have come", || {
                    let is_last = writing.load(SeqCst) == 0;
                    ids.extend(
                        db.0.query(&poll, &[ids.last().unwrap()])
                            .unwrap()
                            .iter()
                            .map(|row| row.get::<_, i64>(0)),
                    );
                    received.store(ids.len(), SeqCst);
                    is_last
                });
                return ids;
            }
            // They stop only once the poller has got rows while they were all at work.
            let (mut round, start) = (0, std::time::Instant::now());
            while received.load(SeqCst) < 1500 && start.elapsed().as_secs() < 40 {
                round += 1;
                let insert = if n == 4 { "INSERT INTO noise DEFAULT VALUES" } else { INSERT };
                db.run(&format!(
                    "BEGIN; SAVEPOINT s; {insert}; SELECT pg_sleep(random() / 200); {insert}"
                ));
                match round % 5 {
                    0 => db.run(&format!("ROLLBACK TO s; {insert}; COMMIT")),
                    1 => db
                        .run(&format!("PREPARE TRANSACTION '{n}'"))
                        .run("SELECT pg_sleep(0.003)")
                        .run(&format!("COMMIT PREPARED '{n}'")),
                    2 => db.run("ROLLBACK"),
                    _ => db.run("COMMIT"),
                };
            }
            writing.fetch_sub(1, SeqCst);
            ids
        });
        assert_eq!(
            lists[5][1..],
            server.db().get::<Vec<i64>>("SELECT array_agg(id ORDER BY id) FROM t")
        );
    }
}

#[test]
fn a_statement_has_one_answer_although_ids_are_drawn_meanwhile() {
    let server = with_table(Server::plain(1));
    let (mut db, mut reader) = (server.db(), server.db());
    db.expect(SETTLED, "0");
    let first: i64 = db.get(INSERT);
    reader.run(
        "BEGIN; DECLARE c CURSOR FOR SELECT snowflake_settled_id() FROM generate_series(1, 2)",
    );
    reader.expect("FETCH c", &first.to_string());
    let second: i64 = db.get(INSERT);
    reader.expect("FETCH c", &first.to_string());
    reader.expect(SETTLED, &second.to_string());
}

#[test]
fn a_transaction_id_from_before_a_crash_stalls_nothing() {
    let server = with_table(Server::plain(1));
    let (mut db, mut writer) = (server.db(), server.db());
    let first: i64 = db.get(INSERT);
    db.run("SELECT setval('snowflake_internal.' || name, 4000000) FROM unnest('{last_xid,new_xid,old_xid}'::text[]) name");
    db.expect(SETTLED, &first.to_string());
    let open: i64 = writer.run("BEGIN").get(INSERT);
    let last: i64 = db.get(INSERT);
    assert!(db.get::<i64>(SETTLED) < open);
    writer.run("COMMIT");
    db.expect(SETTLED, &last.to_string());
}

#[test]
fn a_plan_that_lacks_a_partition_gets_0_and_is_made_again() {
    let server = Server::plain(1).ready();
    let (mut db, mut reader) = (server.db(), server.db());
    db.run(
        "CREATE TABLE t (id bigint DEFAULT snowflake_nextval(), k int) PARTITION BY LIST (k);
         CREATE TABLE t1 PARTITION OF t FOR VALUES IN (1); INSERT INTO t (k) VALUES (1)",
    );
    reader
        .run("PREPARE poll AS SELECT count(*) FROM t WHERE id <= snowflake_settled_id(); BEGIN")
        .expect("EXECUTE poll", "1");
    db.run("CREATE TABLE t2 (LIKE t); ALTER TABLE t ATTACH PARTITION t2 FOR VALUES IN (2); INSERT INTO t (k) VALUES (2), (1)");
    assert_ne!(reader.text("EXECUTE poll"), "2");
    reader.expect("EXECUTE poll", "3");
    // No invalidation tells the plan of another table's partitions.
    db.run("CREATE TABLE other (); CREATE TABLE heir () INHERITS (other)");
    reader.run("EXECUTE poll").expect("EXECUTE poll", "3");
}
