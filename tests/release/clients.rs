//! Real client libraries, and a connection pooler.

use std::process::Command;

use crate::support::pooler::Pooler;
use crate::support::process::output;
use crate::support::{Server, assert_rising_and_distinct, in_parallel};

#[test]
fn an_orm_learns_its_keys_from_insert_returning() {
    let server = Server::worker(1).ready();
    // The system's Python, which has the distribution's packages.
    let printed = output(
        Command::new("/usr/bin/python3").args(["tests/release/clients/orm.py", &server.conninfo()]),
    );
    server.db().expect(
        "SELECT id, item FROM orders WHERE snowflake_worker_id(id) = 1 ORDER BY id",
        &printed,
    );
    assert_eq!(printed.lines().count(), 3);
}

#[test]
fn an_id_from_node_postgres_survives_json() {
    let server = Server::worker(1).ready();
    let mut db = server.db();
    db.run("CREATE TABLE sent (id bigint); CREATE TABLE received (id bigint)");
    let modules = output(Command::new("scripts/tool").arg("node-pg")) + "/node_modules";
    let mut node = Command::new("node");
    node.env("NODE_PATH", modules)
        .env("PGHOST", server.dir())
        .env("PGPORT", server.port.to_string());
    output(
        node.env("PGUSER", "postgres")
            .env("PGDATABASE", "postgres")
            .arg("tests/release/clients/json.js"),
    );
    db.expect("SELECT count(*) FROM (TABLE sent INTERSECT TABLE received) same", "1000");
}

#[test]
fn behind_pgbouncer_ids_hold_but_lastval_only_within_a_transaction() {
    let server = Server::worker(1).ready();
    let pooler = Pooler::new(&server, "transaction");
    let connect = || pooler.db();

    assert_rising_and_distinct(&in_parallel(4, |_| {
        let mut db = connect();
        let in_transaction = |_| {
            let id = db.run("BEGIN").id();
            db.expect("SELECT snowflake_lastval(); COMMIT", &id.to_string());
            id
        };
        (0..100).map(in_transaction).collect::<Vec<_>>()
    }));

    let mut mine = connect();
    mine.id();
    let theirs = connect().id();
    mine.expect("SELECT snowflake_lastval()", &theirs.to_string());
}
