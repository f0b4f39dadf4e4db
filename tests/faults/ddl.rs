//! Meddling with the mark's sequence, and other databases, beside generation.

use crate::support::{Db, Server, assert_rising, assert_rising_and_distinct, in_parallel, pause};

const ALTER: &str = "ALTER SEQUENCE snowflake_internal.high_water CACHE 1";

/// With the cursor an hour ahead of the clock, only the mark protects IDs.
fn meddle_then_crash(meddle: fn(&mut Db)) {
    let mut server = Server::worker(1).with_clock().ready();
    let mut db = server.db();
    let mut ids = db.ids(100);
    server.set_clock(-3600.0);
    ids.extend(db.ids(100));

    meddle(&mut server.db());
    ids.extend(db.ids(100));
    server.crash();
    server.start();
    ids.push(server.db().id());
    assert_rising(&ids);
}

#[test]
fn a_mark_lowered_by_setval_is_restored_within_a_second() {
    meddle_then_crash(|db| {
        db.run("SELECT setval('snowflake_internal.high_water', 1, false)");
        pause(1100);
    });
}

#[test]
fn a_mark_lowered_by_alter_sequence_is_restored_at_once() {
    meddle_then_crash(|db| _ = db.run("ALTER SEQUENCE snowflake_internal.high_water RESTART"));
}

#[test]
fn an_extension_dropped_and_made_again_gets_a_mark_at_once() {
    meddle_then_crash(|db| {
        _ = db.run("DROP EXTENSION snowflake_id; CREATE EXTENSION snowflake_id")
    });
}

#[test]
fn a_mark_counts_whatever_is_called_says() {
    let server = Server::worker(1).ready();
    server.db().expect(
        "SELECT setval('snowflake_internal.high_water',
                       (extract(epoch FROM now() + '1h') * 1000)::bigint, false) > 0;
         SELECT snowflake_timestamp(snowflake_nextval()) > now() + '59min'",
        "t\nt",
    );
}

#[test]
fn a_mark_that_is_gone_or_not_logged_fails_closed() {
    let server = Server::worker(1).ready();
    let mut db = server.db();
    db.id();
    let rename = "BEGIN; ALTER SEQUENCE snowflake_internal.high_water RENAME TO other;";
    db.refuses(&format!("{rename} SELECT snowflake_nextval()"), "55000");
    let impostor = "CREATE TABLE snowflake_internal.high_water (last_value text);";
    db.refuses(&format!("{rename} {impostor} SELECT snowflake_nextval()"), "55000");
    if db.get("SELECT current_setting('server_version_num')::int >= 150000") {
        db.run("ALTER SEQUENCE snowflake_internal.high_water SET UNLOGGED").refuses_ids("55000");
    }
}

#[test]
fn ddl_savepoints_and_prepared_transactions_cause_no_deadlock() {
    let server = Server::worker(1).with("max_prepared_transactions", "4");
    // Two IDs a millisecond and no lead, so that nearly every call takes the locks.
    let server = server.with("snowflake_id.layout", "time=41 machine=10 sequence=1");
    let server = server.with("snowflake_id.max_lead", "0").ready();
    let around = [
        (format!("BEGIN; {ALTER}"), "COMMIT"),
        ("BEGIN; SAVEPOINT s".into(), "ROLLBACK TO s; COMMIT"),
        ("BEGIN".into(), "PREPARE TRANSACTION 'p'"),
        ("SELECT".into(), "SELECT"),
    ];
    let lists = in_parallel(around.len(), |n| {
        let (mut db, (before, after)) = (server.db(), &around[n]);
        let round = |_| {
            let ids = db.run(before).ids(20);
            db.run(after);
            if after.starts_with("PREPARE") {
                db.run("ROLLBACK PREPARED 'p'");
            }
            ids
        };
        (0..60).flat_map(round).collect::<Vec<_>>()
    });
    assert_rising_and_distinct(&lists);
}

#[test]
fn an_open_or_prepared_transaction_that_wrote_the_mark_blocks_no_other() {
    let server = Server::worker(1).with("max_prepared_transactions", "1").ready();
    let (mut prepared, mut open, mut other) = (server.db(), server.db(), server.db());
    let first = prepared.run("BEGIN").id();
    prepared.run("PREPARE TRANSACTION 'p'");
    open.wait_for("SELECT reserved_until < clock_timestamp() FROM snowflake_status");
    let second = open.run("BEGIN").id();
    other.wait_for("SELECT reserved_until < clock_timestamp() FROM snowflake_status");
    assert_rising(&[first, second, other.run("SET lock_timeout = '5s'").id()]);
}

#[test]
fn two_databases_taking_turns_gain_no_lead() {
    let server = Server::worker(1).ready();
    server.database("other").settle();
    for database in ["postgres", "other"].repeat(20) {
        server.connect("postgres", database).id();
    }
    server.db().expect("SELECT lead < '10ms' FROM snowflake_status", "t");
}

#[test]
fn a_far_future_mark_in_one_database_does_not_move_another() {
    let server = Server::worker(1).ready();
    let mut poisoned = server.database("poisoned");
    poisoned.run("SELECT setval('snowflake_internal.high_water', (extract(epoch FROM now() + '1y') * 1000)::bigint)");
    poisoned.refuses_ids("55000");
    server.db().expect("SELECT snowflake_timestamp(snowflake_nextval()) < now() + '5s'", "t");
}

#[test]
fn status_answers_and_names_ddl_that_waits_for_the_mark() {
    let server = Server::worker(1).ready();
    let (mut db, mut dump) = (server.db(), server.db());
    db.run("CREATE ROLE heir; SET statement_timeout = '20s'");
    dump.run("BEGIN; TABLE snowflake_internal.high_water");
    std::thread::scope(|scope| {
        scope.spawn(|| {
            _ = server.db().run("ALTER SEQUENCE snowflake_internal.high_water OWNER TO heir")
        });
        db.wait_for("SELECT count(*) = 1 FROM pg_locks WHERE NOT granted");
        db.expect(
            "SELECT ready, problem ~ 'DDL', hint ~ 'lock_timeout' FROM snowflake_status",
            "f|t|t",
        );
        dump.run("COMMIT");
    });
    db.expect("SELECT ready FROM snowflake_status", "t");
}

#[test]
fn an_owner_without_rights_on_the_mark_stops_nothing() {
    let server = Server::worker(1).ready();
    let mut db = server.db();
    db.run(
        "CREATE ROLE heir; ALTER SEQUENCE snowflake_internal.high_water OWNER TO heir;
         REVOKE ALL ON snowflake_internal.high_water FROM heir",
    );
    db.expect("SELECT ready, snowflake_nextval() > 0 FROM snowflake_status", "t|t");
}

#[test]
fn a_sequence_too_narrow_for_a_mark_fails_closed_and_says_so() {
    let server = Server::worker(1).ready();
    let mut db = server.db();
    db.run("ALTER SEQUENCE snowflake_internal.high_water AS integer").refuses_ids("55000");
    db.expect("SELECT ready FROM snowflake_status", "f");
}
