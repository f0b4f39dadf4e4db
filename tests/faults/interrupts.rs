//! A cancel or a timeout, at each wait that the library can be in, is only an error.

use std::thread::scope;

use super::slow_flush::{during_an_extension, server_with_still_cursor};
use crate::coordinator::bgworker::bgworker_pid;
use crate::support::process::signal;
use crate::support::stores::own_store;
use crate::support::{Db, Server};

const NEXT_ID: &str = "PERFORM snowflake_nextval()";

enum Wait {
    /// One of ours, by the name that it has from PostgreSQL 17 on.
    Event(&'static str),
    Lock,
}

/// Interrupts a statement of PL/pgSQL at `wait` in each way, also inside a subtransaction.
#[track_caller]
fn assert_survives(server: &Server, wait: Wait, statement: &str) {
    let (mut db, mut admin) = (server.db(), server.db());
    let pid = db.pid();
    let plain = format!("DO $$ BEGIN {statement}; END $$");
    let caught = format!(
        "DO $$ BEGIN {statement}; EXCEPTION WHEN query_canceled THEN RAISE SQLSTATE 'CAUGH'; END $$"
    );
    for (sql, code) in [(plain, "57014"), (caught, "CAUGH")] {
        scope(|scope| {
            scope.spawn(|| db.error(&sql, code));
            match wait {
                Wait::Event(name) => admin.await_event(pid, name),
                Wait::Lock => admin.wait_for(&format!("SELECT pg_blocking_pids({pid}) <> '{{}}'")),
            }
            admin.run(&format!("SELECT pg_cancel_backend({pid})"));
        });
        db.error(&format!("SET LOCAL statement_timeout = '300ms'; {sql}"), code);
        admin.expect(&format!("SELECT count(*) FROM pg_locks WHERE pid = {pid}"), "0");
    }
    let log = server.log();
    assert!(!["panic", "by signal", "leak", "not closed"].iter().any(|sign| log.contains(sign)));
}

fn holding(server: &Server, sql: &str) -> Db {
    let mut holder = server.db();
    holder.run("BEGIN").run(sql);
    holder
}

#[test]
fn in_a_table_owners_code_and_at_a_tables_lock() {
    let server = Server::worker(1).ready();
    server.db().run(
        "CREATE SEQUENCE s;
         CREATE TABLE t (id serial PRIMARY KEY CHECK (id > 0 AND nextval('s') > 0));
         CREATE TABLE u (id bigserial PRIMARY KEY);
         CREATE TABLE v (id serial PRIMARY KEY); CREATE TABLE read (); CREATE VIEW w AS SELECT id FROM v, read;
         CREATE TABLE p (id bigint DEFAULT snowflake_nextval()) PARTITION BY RANGE (id);
         CREATE TABLE rest PARTITION OF p DEFAULT",
    );
    let _holder = holding(&server, "ALTER SEQUENCE s CACHE 2; LOCK u, read, rest");
    for call in [
        "convert_check('t')",
        "convert_check('u')",
        "convert_check('v')",
        "convert('u')",
        "create_partitions('p', '1 day', now())",
    ] {
        assert_survives(&server, Wait::Lock, &format!("PERFORM snowflake_{call}"));
    }
    server.db().error("SET lock_timeout = '50ms'; SELECT snowflake_convert_check('u')", "55P03");
}

#[test]
fn at_the_lock_of_a_conversion() {
    let server = Server::worker(1).ready();
    server.db().run("CREATE TABLE t (id serial PRIMARY KEY)");
    let _reader = holding(&server, "TABLE t");
    assert_survives(&server, Wait::Lock, "PERFORM snowflake_convert('t')");
}

#[test]
fn at_the_lock_on_the_marks_sequence() {
    let server = Server::worker(1).ready();
    server.db().run("CREATE TABLE t (id bigint)");
    let _holder = holding(&server, "ALTER SEQUENCE snowflake_internal.high_water RENAME TO moved");
    for statement in [
        NEXT_ID,
        "PERFORM snowflake_advance(1)",
        "PERFORM snowflake_reset()",
        "PERFORM snowflake_settled_id()",
        "PERFORM snowflake_parse(1)",
        "PERFORM FROM t WHERE snowflake_timestamp(id) > now()",
    ] {
        assert_survives(&server, Wait::Lock, statement);
    }
}

#[test]
fn behind_another_connections_flush_of_the_mark() {
    let server = server_with_still_cursor(Server::worker(1));
    during_an_extension(&server, |_| {
        assert_survives(&server, Wait::Lock, "PERFORM count(*) FROM snowflake_batch(2000000)");
    });
}

#[test]
fn at_the_throttle() {
    let server = Server::worker(0).with("snowflake_id.max_lead", "0");
    let server =
        server.with("snowflake_id.layout", "epoch=0 unit=3600s time=30 sequence=1").ready();
    assert_survives(&server, Wait::Event("SnowflakeThrottle"), "PERFORM snowflake_batch(10)");
}

#[test]
fn while_a_reload_may_be_on_its_way() {
    let server = Server::new().not_preloaded().ready();
    server.configure("snowflake_id.worker_id", "1");
    let forever = "LOOP PERFORM FROM snowflake_status; END LOOP";
    assert_survives(&server, Wait::Event("SnowflakeReload"), forever);
}

#[test]
fn in_the_worker_id_command_and_behind_it() {
    let server = Server::new().with("snowflake_id.worker_id_strategy", "command");
    let server = server.with("snowflake_id.worker_id_command", "sleep 60").ready();
    assert_survives(&server, Wait::Event("SnowflakeWorkerIdCommand"), NEXT_ID);

    let mut runner = server.db();
    let pid = runner.pid();
    let runner = std::thread::spawn(move || runner.try_ids(1).is_err());
    server.db().await_event(pid, "SnowflakeWorkerIdCommand");
    signal(pid, libc::SIGSTOP);
    assert_survives(&server, Wait::Lock, NEXT_ID);
    signal(pid, libc::SIGCONT);
    server.db().run(&format!("SELECT pg_cancel_backend({pid})"));
    assert!(runner.join().unwrap());
}

#[test]
fn while_the_bgworker_has_not_answered() {
    let server = own_store().with("snowflake_id.worker_id_strategy", "lease").ready();
    let mut db = server.db();
    db.wait_for("SELECT ready FROM snowflake_status");
    db.run("SELECT snowflake_counter_create('c', 1, 1)");
    let bgworker = bgworker_pid(&mut db);
    db.await_event(bgworker, "SnowflakeWorkerMain");
    signal(bgworker, libc::SIGSTOP);
    db.run("SELECT snowflake_advance(snowflake_min_id(now() + '1h'))");
    for statement in [NEXT_ID, "PERFORM snowflake_counter_nextval('c')"] {
        assert_survives(&server, Wait::Event("SnowflakeCoordinator"), statement);
    }
    signal(bgworker, libc::SIGCONT);
    db.expect("SELECT snowflake_counter_nextval('c')", "1");
}
