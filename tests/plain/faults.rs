//! No committed ID repeats, and IDs rise.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use super::{INSERT, with_table};
use crate::support::{Server, assert_rising, assert_rising_and_distinct, in_parallel};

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
    standby.db().refuses_ids("25006");
    standby.db().refuses("SELECT snowflake_settled_id()", "55000");
    standby.db().expect("SELECT snowflake_worker_id(id) FROM t", "1");
    server.crash();
    standby.admin().run("SELECT pg_promote()");
    ids.push(standby.db().id());
    assert_rising(&ids);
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

/// A draw reads the mark before it has the lock.
#[test]
fn above_an_advance_that_came_while_the_draw_waited() {
    let server = Server::plain(1).ready();
    let (mut db, mut writer) = (server.db(), server.db());
    let (target, pid): (i64, _) = (db.get("SELECT snowflake_min_id(now() + '1h')"), writer.pid());
    writer.id();
    db.run("BEGIN; LOCK snowflake_internal.mutex IN SHARE UPDATE EXCLUSIVE MODE");
    std::thread::scope(|scope| {
        let id = scope.spawn(|| writer.id());
        server.db().wait_for(&format!(
            "SELECT wait_event_type = 'Lock' FROM pg_stat_activity WHERE pid = {pid}"
        ));
        db.run(&format!("SELECT snowflake_advance({target}); COMMIT"));
        assert_rising(&[target, id.join().unwrap()]);
    });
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
    db.refuses("SELECT snowflake_configure(1)", "55000");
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
