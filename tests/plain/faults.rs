//! No committed ID repeats, and IDs rise.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use super::{INSERT, with_table};
use crate::support::{Server, assert_rising, assert_rising_and_distinct, in_parallel, until};

#[test]
fn across_crashes_and_a_promotion_with_the_clock_set_back() {
    let mut server = with_table(Server::plain(1).with_clock().with("wal_writer_delay", "10s"));
    let (mut ids, mut offset) = (Vec::new(), 0.0);
    for round in 0..6 {
        // Each has a transaction of its own, as a sequence's unlogged values would.
        let mut db = server.db();
        ids.extend((0..round * 7 + 1).map(|_| db.id()));
        offset += if round == 3 { 7200.0 } else { -3600.0 };
        server.crash();
        server.start_at(offset);
    }
    let mut standby = server.standby().with_clock();
    standby.start_at(offset - 3600.0);
    ids.push(server.db().get(INSERT));
    standby.db().wait_for("SELECT count(*) = 1 FROM t");
    standby.db().error("SELECT snowflake_nextval()", "25006");
    standby.db().refuses("SELECT snowflake_settled_id()", "55000");
    standby.db().expect("SELECT snowflake_worker_id(id) FROM t", "1");
    server.crash();
    standby.admin().run("SELECT pg_promote()");
    ids.push(standby.db().id());
    assert_rising(&ids);
}

#[test]
fn a_standby_that_lags_goes_on_above_the_rows_that_it_has() {
    let mut server = with_table(Server::plain(1).with_clock());
    for round in 1..=4 {
        let mut standby = server.standby().with_clock().started();
        let count = |server: &Server| server.db().get::<i64>("SELECT count(*) FROM t");
        let more = |server: &Server| format!("SELECT count(*) > {} + 100 FROM t", count(server));
        std::thread::scope(|scope| {
            for mut db in [server.db(), server.db(), server.db()] {
                scope.spawn(move || while db.try_get::<i64>(INSERT).is_ok() {});
            }
            standby.db().wait_for(&more(&standby));
            standby.crash();
            server.db().wait_for(&more(&server));
            server.crash();
        });
        standby.start_at(-3600.0 * f64::from(round));
        standby.admin().run("SELECT pg_promote()");
        let highest = standby.db().get("SELECT max(id) FROM t");
        assert_rising(&[highest, standby.db().get(INSERT)]);
        server = standby;
    }
}

#[test]
fn a_step_back_does_not_stall_one_who_waits_for_a_tick() {
    let server = Server::plain(1).with_clock().ready();
    let (mut opener, mut waiter) = (server.db(), server.db());
    let before = opener.id();
    opener.run("BEGIN; LOCK snowflake_internal.mutex IN SHARE UPDATE EXCLUSIVE MODE");
    let pid = waiter.pid();
    let call = std::thread::spawn(move || waiter.ids(5000));
    server.db().wait_for(&format!(
        "SELECT count(*) = 1 FROM pg_stat_activity WHERE pid = {pid} AND wait_event_type IN ('Lock', 'Timeout')"
    ));
    server.set_clock(-3600.0);
    opener.run("COMMIT");
    until("the waiter goes on", || call.is_finished());
    assert_rising(&[vec![before], call.join().unwrap()].concat());
}

#[test]
fn through_cancels_and_any_lock_timeout() {
    let server = Server::plain(1).ready();
    let is_done = AtomicBool::new(false);
    let mut lists = in_parallel(5, |n| {
        let mut db = server.db();
        if n == 0 {
            for _ in 0..300 {
                db.run("SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE application_name = 'writer'; SELECT pg_sleep(0.002)");
            }
            is_done.store(true, SeqCst);
            return vec![0];
        }
        // The transaction stays open, so a lock that outlived a cancel would stop the others.
        let mut ids = vec![db.id()];
        db.run("SET lock_timeout = '1ms'; SET application_name = writer; BEGIN; SAVEPOINT s");
        while !is_done.load(SeqCst) {
            match db.try_get::<Vec<i64>>(
                "SELECT ARRAY(SELECT snowflake_nextval() FROM generate_series(1, 5))",
            ) {
                Ok(more) => ids.extend(more),
                Err(error) => {
                    assert_eq!(crate::support::db::sqlstate(&error), "57014");
                    while db.0.batch_execute("ROLLBACK TO s").is_err() {}
                }
            }
        }
        ids
    });
    lists.remove(0);
    assert_rising_and_distinct(&lists);
}

#[test]
fn a_batch_dates_ids_ahead_only_as_far_as_it_has_made_them() {
    let server = Server::plain(1).ready();
    let mut db = server.db();
    db.refuses("SELECT snowflake_batch(2147483647)", "22023");
    db.run("SET statement_timeout = '100ms'").error("SELECT snowflake_batch(200000000)", "57014");
    db.expect("SELECT snowflake_timestamp(snowflake_nextval()) < clock_timestamp() + '2s'", "t");
    let ids: Vec<i64> =
        db.run("RESET statement_timeout").get("SELECT ARRAY(SELECT snowflake_batch(20000))");
    assert_eq!(ids.len(), 20000);
    assert_rising(&[ids, vec![db.id()]].concat());
}

#[test]
fn no_draw_or_poll_ends_a_connection_with_exit_on_error() {
    let server = Server::plain(1).ready();
    let mut db = server.db();
    db.run("SET exit_on_error = on").ids(9000);
    db.run("SELECT snowflake_batch(9000), snowflake_advance(1)")
        .run("SELECT snowflake_settled_id()");
}

#[test]
fn lastval_is_what_it_would_be_without_the_draw_whoever_owns_the_sequence() {
    let server = Server::plain(1).ready();
    server.admin().run("CREATE ROLE clerk LOGIN; CREATE SEQUENCE theirs MINVALUE -9 START -5; ALTER SEQUENCE theirs OWNER TO clerk");
    let mut db = server.connect("clerk", "postgres");
    db.ids(9);
    db.expect("SELECT lastval()", "0");
    db.run("SELECT nextval('theirs')").ids(9000);
    db.run("SELECT snowflake_next_id(), snowflake_batch(9000)").expect("SELECT lastval()", "-5");
}

#[test]
fn up_to_the_layouts_last_id_and_no_further() {
    let server = Server::plain(0).ready();
    let mut db = server.db();
    // Its last tick is about an hour ahead.
    db.run(
        "SELECT snowflake_configure(0, to_char(now() AT TIME ZONE 'UTC' - interval '1 min',
             '\"epoch=\"YYYY-MM-DD\"T\"HH24:MI:SS.MS\"Z unit=1ms time=22 sequence=1\"'));
         SELECT snowflake_advance((1 << 23) - 5)",
    );
    assert_eq!([(); 4].map(|()| db.id()), [4, 3, 2, 1].map(|left| (1 << 23) - left));
    db.refuses_ids("2200H");
}

#[test]
fn across_a_change_of_the_worker_id() {
    let server = Server::plain(9).with("snowflake_id.layout", " Sonyflake ").ready();
    let mut db = server.db();
    db.run("SELECT snowflake_advance(snowflake_min_id(now() + '1h'))");
    let mut ids = db.ids(300);
    for worker in [3, 65535, 0] {
        server.db().run(&format!("SELECT snowflake_configure({worker}, 'sonyflake')"));
        ids.extend(db.ids(3));
        db.expect(
            "SELECT snowflake_worker_id(snowflake_lastval(), 'sonyflake')",
            &worker.to_string(),
        );
    }
    assert_rising(&ids);
    db.refuses("SELECT snowflake_configure(1, 'twitter')", "55000");
    ["65536, 'sonyflake'", "NULL", "1, 'none'"].iter().for_each(|arguments| {
        _ = db.refuses(&format!("SELECT snowflake_configure({arguments})"), "22023")
    });
}

#[test]
fn with_no_worker_id_or_outside_the_layouts_years_none_is_made() {
    let server = Server::plain(1).with("snowflake_id.worker_id", "").ready();
    let mut db = server.db();
    db.run("SET snowflake_id.worker_id = 5").refuses_ids("55000");
    for epoch in ["2000", "2200"] {
        db.run(&format!("SELECT snowflake_configure(0, 'epoch={epoch}-01-01T00:00:00.000Z unit=1ms time=20 sequence=12')"));
        db.refuses_ids("2200H");
    }
}

#[test]
fn a_new_worker_id_keeps_the_layout() {
    let server = Server::plain(1).with("snowflake_id.layout", "js53").ready();
    server.db().expect(
        "SELECT snowflake_configure(2); SELECT snowflake_worker_id(snowflake_nextval(), 'js53')",
        "\n2",
    );
}
