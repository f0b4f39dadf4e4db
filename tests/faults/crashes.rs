//! The server loses its shared memory, and comes back with its clock set back.

use crate::both_ways;
use crate::support::{Db, Server, assert_rising};

both_ways!(
    ids_rise_across_a_clean_restart,
    ids_rise_across_an_immediate_stop,
    ids_rise_across_the_kill_of_a_backend,
    ids_rise_after_a_burst_that_ran_past_its_first_mark,
    a_restart_past_max_clock_lag_fails_closed,
    quick_restarts_and_clones_do_not_add_up_to_a_lead,
    a_coarse_unit_causes_no_wait_after_a_restart,
);

const HOUR: f64 = 3600.0;

/// Nothing but the extension flushes WAL during a test.
fn quiet_server() -> Server {
    let server = Server::worker(1).with_clock().with("wal_writer_delay", "10s");
    server.with("autovacuum", "off").with("bgwriter_lru_maxpages", "0").ready()
}

/// Ways to make IDs. Each leaves its connections open for the fault.
const WRITERS: [fn(&mut Db, &mut Db) -> Vec<i64>; 3] = [
    |first, _| first.ids(1000),
    |first, _| first.run("BEGIN").ids(1000),
    |first, second| {
        let mark = "SELECT last_value FROM snowflake_internal.high_water";
        // The clock is behind the cursor, so the mark lasts.
        let (reserving, reserved) = (first.run("BEGIN").id(), first.text(mark));
        let ids = second.run("BEGIN").ids(1000);
        second.expect(mark, &reserved);
        [vec![reserving], ids].concat()
    },
];

/// `fault` gets the pid of a backend and the clock's next offset.
fn survives(fault: fn(&mut Server, i32, f64)) {
    let mut server = quiet_server();
    let (mut ids, mut offset) = (vec![], 0.0);
    for write in WRITERS.into_iter().cycle().take(2 * WRITERS.len()) {
        let (mut first, mut second) = (server.db(), server.db());
        let pid = first.pid();
        ids.extend(write(&mut first, &mut second));
        offset -= HOUR;
        fault(&mut server, pid, offset);
    }
    ids.push(server.db().id());
    assert_rising(&ids);
}

fn ids_rise_across_a_clean_restart() {
    survives(|server, _, offset| {
        server.stop();
        server.start_at(offset);
    });
}

fn ids_rise_across_an_immediate_stop() {
    survives(|server, _, offset| {
        server.crash();
        server.start_at(offset);
    });
}

fn ids_rise_across_the_kill_of_a_backend() {
    survives(|server, pid, offset| {
        server.set_clock(offset);
        server.kill_backend(pid);
    });
}

fn ids_rise_after_a_burst_that_ran_past_its_first_mark() {
    let server = Server::worker(1).with_clock().with("snowflake_id.max_lead", "1h");
    let mut server = server.with("snowflake_id.layout", "time=41 machine=10 sequence=1").ready();
    let mut db = server.db();
    let mut ids = db.run("BEGIN").ids(10_000);
    server.crash();
    server.start_at(-2.0 * HOUR);
    ids.push(server.db().id());
    assert_rising(&ids);
}

fn a_restart_past_max_clock_lag_fails_closed() {
    let mut server = quiet_server();
    let before = server.db().id();
    server.stop();
    server.start_at(-25.0 * HOUR);
    server.db().refuses_ids("55000");
    server.set_clock(-HOUR);
    assert_rising(&[before, server.db().id()]);
}

fn quick_restarts_and_clones_do_not_add_up_to_a_lead() {
    let mut server = Server::worker(1).ready();
    let mut ids = vec![];
    let mut draw = |db: &mut Db| {
        ids.push(db.id());
        db.expect("SELECT lead < '3s' FROM snowflake_status", "t");
    };
    for _ in 0..20 {
        server.restart();
        draw(&mut server.db());
    }
    server.database("d0");
    for n in 1..=12 {
        server.db().run(&format!("CREATE DATABASE d{n} TEMPLATE d{}", n - 1));
        draw(&mut server.connect("postgres", &format!("d{n}")));
    }
    assert_rising(&ids);
}

fn a_coarse_unit_causes_no_wait_after_a_restart() {
    let mut server = Server::worker(1)
        .with("snowflake_id.layout", "twitter unit=3600s time=30 machine=10 sequence=12")
        .ready();
    let before = server.db().id();
    server.restart();
    let mut db = server.db();
    assert_rising(&[before, db.run("SET statement_timeout = '20s'").id(), server.db().id()]);
    db.expect("SELECT throttle_waits FROM snowflake_status", "0");
}
