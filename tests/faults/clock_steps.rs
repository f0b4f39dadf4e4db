//! The clock of a running server moves.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use crate::both_ways;
use crate::support::{
    Server, assert_contains, assert_rising, assert_rising_and_distinct, in_parallel, manual, until,
};

both_ways!(
    steps_back_under_load_neither_fail_nor_stall_nor_repeat,
    past_max_clock_lag_calls_fail_and_change_nothing,
    a_clock_a_year_ahead_and_then_corrected_has_a_way_out,
    a_clock_that_is_corrected_before_the_first_id_leaves_no_trace,
    a_jump_past_max_clock_lag_draws_a_warning_until_it_is_corrected,
    the_manuals_way_back_to_true_times_works_as_written,
);

const DAY: f64 = 86_400.0;

fn steps_back_under_load_neither_fail_nor_stall_nor_repeat() {
    let server = Server::worker(1).with_clock().ready();
    // Without preloading, the watch on the clock begins at the first use.
    server.db().id();
    let (batches, steps_left) = (AtomicUsize::new(0), AtomicUsize::new(3));
    let mut lists = in_parallel(4, |n| {
        let (mut db, mut ids) = (server.db(), vec![]);
        // Waiting for the clock to come back would take 10 s or an hour.
        db.run("SET statement_timeout = '8s'");
        if n == 0 {
            for (count, offset) in [(1, -0.05), (2, -10.05), (3, -3610.05)] {
                server.set_clock(offset);
                let target = batches.load(SeqCst) + 60;
                until("the writers go on", || batches.load(SeqCst) > target);
                db.expect("SELECT clock_steps_back FROM snowflake_status", &count.to_string());
                steps_left.fetch_sub(1, SeqCst);
            }
        }
        while steps_left.load(SeqCst) > 0 && ids.len() < 20_000_000 {
            ids.extend(db.ids(1000));
            batches.fetch_add(1, SeqCst);
        }
        ids
    });
    lists.remove(0);
    assert_rising_and_distinct(&lists);
    assert_eq!(server.log().matches("clock stepped back by").count(), 1);
    server.db().expect("SELECT ready, lead > '59min' FROM snowflake_status", "t|t");
}

fn past_max_clock_lag_calls_fail_and_change_nothing() {
    let server = Server::worker(1).with_clock().ready();
    let mut db = server.db();
    let mut ids = db.ids(1000);
    let mark = db.text("SELECT last_value FROM snowflake_internal.high_water");

    server.set_clock(-DAY - 60.0);
    assert_contains(&db.refuses_ids("55000"), "max_clock_lag");
    server.db().refuses_ids("55000");
    db.expect("SELECT last_value FROM snowflake_internal.high_water", &mark);

    server.set_clock(-DAY + 60.0);
    ids.extend(db.ids(1000));
    server.set_clock(0.0);
    ids.extend(db.ids(1000));

    server.set_clock(-30.0 * DAY);
    server.reload("snowflake_id.max_clock_lag", "-1");
    ids.extend(server.db().ids(1000));
    assert_rising(&ids);
}

fn a_clock_a_year_ahead_and_then_corrected_has_a_way_out() {
    let mut server = Server::worker(1).with_clock().ready();
    let mut db = server.db();
    db.run("CREATE TABLE t (id bigint PRIMARY KEY DEFAULT snowflake_nextval())");
    db.run("TABLE snowflake_status");
    server.set_clock(365.0 * DAY);
    db.run("INSERT INTO t DEFAULT VALUES");
    assert_contains(&server.log(), "clock jumped ahead by 31536000.0");

    server.set_clock(0.0);
    assert_contains(&db.refuses_ids("55000"), "snowflake_reset()");
    assert_contains(&db.refuses("SELECT snowflake_reset()", "55000"), "Restart");

    server.restart_with(&[("worker_id", "2")]);
    let mut db = server.db();
    db.refuses_ids("55000");
    db.run("SELECT snowflake_reset()").expect(
        "INSERT INTO t DEFAULT VALUES
         RETURNING snowflake_worker_id(id), snowflake_timestamp(id) < now() + '5s'",
        "2|t",
    );
}

fn a_clock_that_is_corrected_before_the_first_id_leaves_no_trace() {
    let mut primary = Server::worker(1).with_clock();
    primary.start_at(2.0 * DAY);
    primary.db().run("CREATE EXTENSION snowflake_id; TABLE snowflake_status");
    let mut standby = primary.standby().with_clock();
    standby.start_at(2.0 * DAY);
    standby.db().run("TABLE snowflake_status; SELECT snowflake_timestamp(1), pg_promote()");
    for server in [primary, standby] {
        server.set_clock(0.0);
        server.db().expect("SELECT snowflake_timestamp(snowflake_nextval()) < now() + '3s'", "t");
    }
}

fn a_jump_past_max_clock_lag_draws_a_warning_until_it_is_corrected() {
    let server = Server::worker(1).with_clock().ready();
    let mut db = server.db();
    let status =
        "SELECT ready, clock_steps_ahead, warning ~ 'jumped ahead by 1728' FROM snowflake_status";
    db.expect(status, "t|0|");
    for (clock, expected) in [(3600.0, "t|1|"), (2.0 * DAY + 9.0, "t|2|t"), (0.0, "t|2|")] {
        server.set_clock(clock);
        db.expect(status, expected);
    }
}

fn the_manuals_way_back_to_true_times_works_as_written() {
    let mut server = Server::worker(1).with_clock().ready();
    server.set_clock(3600.0);
    server.db().id();
    server.set_clock(0.0);

    let steps = manual::blocks("docs/operations.md", "A wrong clock", "sql");
    server.db().run("LOAD 'snowflake_id'").script(&steps[0]);
    server.restart();
    let mut db = server.db();
    db.expect("SELECT ready, worker_id, lead > '59min' FROM snowflake_status", "t|77|t");
    db.script(&steps[1]);
    db.expect("SELECT snowflake_timestamp(snowflake_nextval()) < now() + '3s'", "t");
}
