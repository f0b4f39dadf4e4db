//! COPY writes in batches, and that changes nothing else.

use std::io::Write;

use crate::support::db::sqlstate;
use crate::support::stores::own_store;
use crate::support::{Db, Server};

const ROWS: usize = 5000;

/// Copies the numbers 1 to [`ROWS`] into the column `n`, and returns the bytes of WAL.
fn load(db: &mut Db, table: &str, filter: &str) -> i64 {
    let before = db.text("SELECT pg_current_wal_insert_lsn()");
    let mut copy = db.0.copy_in(&format!("COPY {table} (n) FROM STDIN {filter}")).unwrap();
    copy.write_all((1..=ROWS).map(|n| format!("{n}\n")).collect::<String>().as_bytes()).unwrap();
    copy.finish().unwrap();
    db.get(&format!("SELECT (pg_current_wal_insert_lsn() - '{before}')::bigint"))
}

#[track_caller]
fn assert_in_file_order(db: &mut Db, table: &str, column: &str) {
    let steps = format!("SELECT {column} > lag({column}) OVER (ORDER BY n) AS rises FROM {table}");
    db.expect(
        &format!("SELECT count(*) FILTER (WHERE rises) + 1 FROM ({steps}) s"),
        &ROWS.to_string(),
    );
}

#[test]
fn each_generator_writes_as_little_wal_as_a_sequence_and_keeps_the_files_order() {
    let server = own_store().with("snowflake_id.worker_id", "1").with("autovacuum", "off").ready();
    let mut db = server.db();
    db.run("SELECT snowflake_counter_create('c', step => 100000), snowflake_counter_nextval('c')");
    let baseline = load(db.run("CREATE TABLE serial (id bigserial, n int)"), "serial", "");
    for (default, is_batched) in [
        ("snowflake_nextval()", true),
        ("snowflake_next_id()", true),
        ("snowflake_counter_nextval('c')", true),
        ("snowflake_counter_nextval(left('c' || current_user, 1))", false),
        ("snowflake_nextval() + (random() * 0)::int", false),
    ] {
        db.run(&format!(
            "DROP TABLE IF EXISTS t; CREATE TABLE t (id bigint DEFAULT {default}, n int)"
        ));
        assert_eq!(load(&mut db, "t", "") < baseline * 3 / 2, is_batched, "{default}");
        assert_in_file_order(&mut db, "t", "id");
    }
    load(
        db.run("CREATE TABLE u (id bigint DEFAULT snowflake_counter_nextval(NULL), n int)"),
        "u",
        "",
    );
    db.expect("SELECT count(id) FROM u", "0");
}

#[test]
fn so_it_is_with_partitions_a_domain_and_two_such_columns() {
    let server = Server::worker(1).not_preloaded().with("autovacuum", "off").ready();
    server.db().run(
        "CREATE DOMAIN key AS bigint DEFAULT snowflake_nextval();
         CREATE TABLE t (a bigint DEFAULT snowflake_nextval(), b key, n int) PARTITION BY HASH (n);
         CREATE TABLE t0 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 0);
         CREATE TABLE t1 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 1);
         CREATE TABLE serial (a bigserial, b bigserial, n int)",
    );
    let mut db = server.db();
    let (bytes, baseline) = (load(&mut db, "t", ""), load(&mut db, "serial", ""));
    assert!(bytes < baseline * 5 / 4, "{bytes} bytes of WAL, against {baseline}");
    assert_in_file_order(&mut db, "t", "a");
    assert_in_file_order(&mut db, "t", "b");
    db.expect("SELECT count(*) FROM t WHERE a >= b", "0");
}

#[test]
fn whatever_else_runs_during_copy_gets_a_new_id_from_every_call() {
    let server = Server::worker(1).ready();
    let mut db = server.db();
    db.run(
        "CREATE TABLE t (id bigint DEFAULT snowflake_nextval(), n int, own bigint);
         CREATE TABLE drawn (id bigint PRIMARY KEY DEFAULT snowflake_nextval());
         CREATE FUNCTION by_sql() RETURNS bigint LANGUAGE sql AS 'SELECT snowflake_nextval()';
         CREATE FUNCTION draw() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
             NEW.own := snowflake_nextval();
             INSERT INTO drawn VALUES (NEW.own), (by_sql()), (by_sql()), (DEFAULT);
             IF NEW.n = 1 THEN
                 CREATE TABLE widened AS SELECT generate_series(1, 100);
                 ALTER TABLE widened ADD id bigint DEFAULT snowflake_nextval();
             END IF;
             RETURN NEW;
         END $$;
         CREATE TRIGGER draw BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION draw();
         CREATE TABLE filtered (n int)",
    );
    load(&mut db, "t", "");
    assert_in_file_order(&mut db, "t", "id");
    db.expect("SELECT count(DISTINCT id), (SELECT count(*) FROM drawn) FROM widened", "100|20000");

    load(
        &mut db,
        "filtered",
        "WHERE snowflake_nextval() <> snowflake_nextval() AND snowflake_nextval() % 2 = 0",
    );
    db.expect("SELECT count(*) BETWEEN 2000 AND 3000 FROM filtered", "t");

    let file = server.path("ids").display().to_string();
    db.run(&format!("COPY (SELECT snowflake_nextval() FROM generate_series(1, 100)) TO '{file}'"));
    db.expect(&format!("COPY drawn FROM '{file}'; SELECT count(*) FROM drawn"), "20100");
}

#[test]
fn a_revoked_execute_counts_and_no_role_reaches_the_twin() {
    let server = Server::worker(1).ready();
    let mut db = server.db();
    db.run(
        "CREATE TABLE t (id bigint DEFAULT snowflake_nextval(), n int);
         CREATE ROLE clerk LOGIN IN ROLE pg_execute_server_program; GRANT INSERT ON t TO clerk;
         REVOKE EXECUTE ON FUNCTION nextval FROM PUBLIC",
    );
    let (mut clerk, copy) =
        (server.connect("clerk", "postgres"), "COPY t (n) FROM PROGRAM 'echo 1'");
    clerk.run(copy);
    db.run("GRANT EXECUTE ON FUNCTION nextval TO PUBLIC; REVOKE EXECUTE ON FUNCTION snowflake_nextval FROM PUBLIC");
    clerk.error(copy, "42501");
    let twin = "snowflake_internal.nextval_for_copy";
    db.run(&format!("SELECT '{twin}(internal)'::regprocedure"));
    for argument in ["NULL", "'0'", "NULL::internal", "0"] {
        let error = db.0.batch_execute(&format!("SELECT {twin}({argument})")).unwrap_err();
        // No such value, no such cast or no such function, depending on the minor release.
        assert!(["0A000", "42846", "42883"].contains(&sqlstate(&error)), "{argument}: {error:?}");
    }
}
