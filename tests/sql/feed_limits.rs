//! The limits that the manual states for feeds are real, and so are their cures.

use super::feed::{INSERT, with_table};
use crate::support::Server;

const POLL: &str = "SELECT count(*) FROM t WHERE id <= snowflake_settled_id()";

const PARTITIONED: &str = "
    CREATE TABLE t (id bigint DEFAULT snowflake_nextval(), k int) PARTITION BY LIST (k);
    CREATE TABLE a PARTITION OF t FOR VALUES IN (1); CREATE TABLE b PARTITION OF t FOR VALUES IN (2)";

#[test]
fn through_postgres_fdw_the_id_and_the_bound_must_come_from_the_remote_server() {
    let (remote, local) = (with_table(Server::worker(1)), Server::worker(2).ready());
    remote.db().run("CREATE VIEW settled AS SELECT * FROM t WHERE id <= snowflake_settled_id()");
    let mut db = local.db();
    db.run(&format!(
        "CREATE EXTENSION postgres_fdw;
         CREATE SERVER s FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host '{}', port '{}', dbname 'postgres');
         CREATE USER MAPPING FOR postgres SERVER s;
         IMPORT FOREIGN SCHEMA public LIMIT TO (t, settled) FROM SERVER s INTO public OPTIONS (import_default 'true');
         CREATE FOREIGN TABLE keyless (n int) SERVER s OPTIONS (table_name 't')",
        remote.dir().display(),
        remote.port
    ));
    let mut slow = remote.db();
    slow.run("BEGIN").run(INSERT);
    let later: i64 = remote.db().get(INSERT);
    db.run(&format!("SELECT snowflake_advance({later})")).expect(POLL, "1");
    db.expect("SELECT count(*) FROM settled", "0");

    db.run("INSERT INTO t (n) VALUES (1); INSERT INTO keyless VALUES (2)");
    db.expect("SELECT snowflake_worker_id(id) FROM t WHERE n > 0 ORDER BY n", "2\n1");
}

#[test]
fn a_rewritten_partition_looks_empty_to_a_snapshot_from_before_its_lock() {
    let server = Server::worker(1).ready();
    let (mut db, mut reader) = (server.db(), server.db());
    db.run(PARTITIONED).run("INSERT INTO t (k) VALUES (1), (2)");
    let reload =
        "CREATE TEMP TABLE kept ON COMMIT DROP AS TABLE a; TRUNCATE a; INSERT INTO a TABLE kept";
    for change in ["ALTER TABLE a SET UNLOGGED; ALTER TABLE a SET LOGGED", reload] {
        reader.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT");
        db.run(change);
        reader.expect(&format!("{POLL}; COMMIT"), "1");

        for begin in
            ["BEGIN; SELECT", "BEGIN ISOLATION LEVEL REPEATABLE READ; LOCK t IN ACCESS SHARE MODE"]
        {
            db.run("BEGIN").run(change);
            std::thread::scope(|scope| {
                scope.spawn(|| reader.run(begin).expect(&format!("{POLL}; COMMIT"), "2"));
                db.wait_for("SELECT bool_or(NOT granted) FROM pg_locks");
                db.run("COMMIT");
            });
        }
    }
}

#[test]
fn a_table_that_is_filled_and_attached_in_two_transactions_brings_settled_rows() {
    let server = Server::worker(1).ready();
    let (mut db, mut loader) = (server.db(), server.db());
    db.run(PARTITIONED);
    for (k, after_filling, is_missed) in [(3, "COMMIT; BEGIN", true), (4, "", false)] {
        loader.run(&format!("BEGIN; CREATE TABLE t{k} (LIKE t INCLUDING DEFAULTS)"));
        let id: i64 = loader.get(&format!("INSERT INTO t{k} (k) VALUES ({k}) RETURNING id"));
        loader.run(after_filling);
        assert_eq!(db.get::<i64>("SELECT snowflake_settled_id()") >= id, is_missed);
        loader.run(&format!("ALTER TABLE t ATTACH PARTITION t{k} FOR VALUES IN ({k}); COMMIT"));
    }
}

#[test]
fn a_writers_key_in_another_database_is_shown_only_to_monitors() {
    let server = Server::worker(1).ready();
    let mut writer = server.database("secret");
    let id = writer.run("BEGIN").id();
    server.db().run("CREATE ROLE clerk LOGIN; CREATE ROLE monitor LOGIN IN ROLE pg_read_all_stats");
    let query = "SELECT database, first_id FROM snowflake_writers";
    server.connect("clerk", "postgres").expect(query, "secret|");
    server.connect("clerk", "secret").expect(query, &format!("secret|{id}"));
    server.connect("monitor", "postgres").expect(query, &format!("secret|{id}"));
}
