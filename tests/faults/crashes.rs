//! The server loses its shared memory, and comes back with its clock set back.

use crate::support::{Db, Server, assert_rising};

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

#[test]
fn ids_rise_across_a_clean_restart() {
    survives(|server, _, offset| {
        server.stop();
        server.start_at(offset);
    });
}

#[test]
fn ids_rise_across_an_immediate_stop() {
    survives(|server, _, offset| {
        server.crash();
        server.start_at(offset);
    });
}

#[test]
fn ids_rise_across_the_kill_of_a_backend() {
    survives(|server, pid, offset| {
        server.set_clock(offset);
        server.kill_backend(pid);
    });
}

#[test]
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

#[test]
fn a_restart_past_max_clock_lag_fails_closed() {
    let mut server = quiet_server();
    let before = server.db().id();
    server.stop();
    server.start_at(-25.0 * HOUR);
    server.db().refuses_ids("55000");
    server.set_clock(-HOUR);
    assert_rising(&[before, server.db().id()]);
}
