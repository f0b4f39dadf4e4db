//! What a feed costs, and what it gains over other ways to poll.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use crate::start;
use crate::support::{Db, Server, in_parallel, pause};
use crate::table::{Table, quantile, target};
use crate::transactions::latencies;

const WRITERS: usize = 8;
const RUN: Duration = Duration::from_secs(12);

const EVENTS: &str = "
    DROP TABLE IF EXISTS events;
    CREATE TABLE events (id bigint PRIMARY KEY DEFAULT snowflake_nextval(), xid xid8 DEFAULT pg_current_xact_id());
    CREATE INDEX ON events (xid)";

/// Each returns a position and an ID for the rows after the position `@`.
const POLLS: [(&str, &str); 3] = [
    ("Plain", "SELECT id, id FROM events WHERE id > @ ORDER BY id"),
    (
        "pg_snapshot_xmin",
        "SELECT xid::text::bigint, id FROM events
         WHERE xid > '@' AND xid < pg_snapshot_xmin(pg_current_snapshot()) ORDER BY xid",
    ),
    (
        "snowflake_settled_id",
        "SELECT id, id FROM events WHERE id > @ AND id <= snowflake_settled_id() ORDER BY id",
    ),
];

pub fn run() {
    let server = start(Server::worker(1).with("max_connections", "120"));
    empty_poll(&server);
    for (title, has_long_writer) in
        [("Polling beside 8 writers", false), ("The same, and an unrelated 10 s writer", true)]
    {
        let columns = ["Rows", "Missed", "Median delay, ms", "Longest delay, ms"];
        Table::measure(title, columns, &POLLS.map(|poll| poll.0), 1, |n| {
            deliver(&server, POLLS[n].1, has_long_writer)
        });
    }
    let memory = |connections| {
        let server = Server::worker(1).with("max_connections", connections).started();
        server.db().get::<f64>(
            "SELECT sum(size)::float8 FROM pg_shmem_allocations WHERE name ~ '^snowflake_id'",
        )
    };
    target(
        "Shared memory for each connection, bytes",
        (memory("300") - memory("100")) / 200.0,
        ..=128.0,
    );
}

fn empty_poll(server: &Server) {
    let mut idle: Vec<Db> = (0..100).map(|_| server.db()).collect();
    idle[0].run(EVENTS);
    for db in &mut idle {
        db.run("INSERT INTO events SELECT FROM generate_series(1, 100)");
    }
    let last = idle[0].run("VACUUM ANALYZE events").text("SELECT max(id) FROM events");
    let bounds = ["", "AND id <= snowflake_settled_id()"];
    let title = "A poll that finds nothing, with 100 connections open";
    let table = Table::measure(title, ["µs"], &["Without the bound", "With it"], 15, |n| {
        let poll =
            format!("SELECT * FROM events WHERE id > {last} {} ORDER BY id LIMIT 100", bounds[n]);
        let times = latencies(server, &server.file("poll.sql", poll), 2, &["-c1", "-Mprepared"]);
        [times.iter().sum::<f64>() * 1000.0 / times.len() as f64]
    });
    target("Cost of the bound", table.ratio(1, 0, 0), ..=1.3);
}

/// Each writer works for up to 10 ms between its insert and its commit.
fn deliver(server: &Server, poll: &str, has_long_writer: bool) -> [f64; 4] {
    let mut db = server.db();
    db.run(EVENTS);
    let (began, is_over) = (Instant::now(), AtomicBool::new(false));
    let write = |_| {
        let (mut db, mut commits) = (server.db(), vec![]);
        while began.elapsed() < RUN {
            let id: i64 = db.run("BEGIN").get("INSERT INTO events DEFAULT VALUES RETURNING id");
            db.run("SELECT pg_sleep(random() / 100); COMMIT");
            commits.push((id, Instant::now()));
        }
        commits
    };
    let (commits, deliveries) = std::thread::scope(|scope| {
        if has_long_writer {
            scope.spawn(|| _ = server.db().run("SELECT pg_current_xact_id(), pg_sleep(10)"));
        }
        let poller = scope.spawn(|| {
            let (mut position, mut deliveries) = (0, HashMap::new());
            loop {
                let is_last = is_over.load(SeqCst);
                for row in db.0.query_typed(&poll.replace('@', &position.to_string()), &[]).unwrap()
                {
                    position = row.get::<_, i64>(0);
                    deliveries.insert(row.get::<_, i64>(1), Instant::now());
                }
                if is_last {
                    return deliveries;
                }
                pause(1);
            }
        });
        let commits = in_parallel(WRITERS, write).concat();
        is_over.store(true, SeqCst);
        (commits, poller.join().unwrap())
    });
    let delay =
        |(id, at): &(i64, Instant)| Some(deliveries.get(id)?.saturating_duration_since(*at));
    let delays: Vec<f64> =
        commits.iter().filter_map(delay).map(|delay| delay.as_secs_f64() * 1000.0).collect();
    let missed = commits.len() - delays.len();
    [commits.len() as f64, missed as f64, quantile(&delays, 0.5), quantile(&delays, 1.0)]
}
