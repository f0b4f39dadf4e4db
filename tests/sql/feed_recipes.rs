//! The recipes of `docs/feeds.md`, under load.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use postgres::fallible_iterator::FallibleIterator;

use crate::support::{Db, Server, in_parallel, manual, pause, until};

const EVENTS: &str = "CREATE TABLE events (id bigint PRIMARY KEY DEFAULT snowflake_nextval())";

fn recipe<const N: usize>(heading: &str) -> [String; N] {
    manual::blocks("docs/feeds.md", heading, "sql").try_into().unwrap()
}

/// Three writers on each server run `statement` in transactions that overlap, and some roll back.
fn write(servers: &[&Server], statement: impl Fn(usize) -> String + Sync) {
    in_parallel(3 * servers.len(), |n| {
        let mut db = servers[n % servers.len()].db();
        for round in 0..150 {
            let ending = if round % 7 == n { "ROLLBACK" } else { "COMMIT" };
            db.run(&format!(
                "BEGIN; {}; SELECT pg_sleep(random() / 200); {ending}",
                statement(round)
            ));
        }
    });
}

/// Calls `poll` during `load`, and afterwards until it says that it has all.
fn beside(load: impl FnOnce() + Send, mut poll: impl FnMut(bool) -> bool) {
    std::thread::scope(|scope| {
        let load = scope.spawn(load);
        until("all rows have come", || poll(load.is_finished()));
    });
}

fn assert_replica_gets_all(primaries: &[&Server], replica: &Server) {
    let [_, job, poll] = recipe("On a standby, and across a fleet");
    let beat = |n: usize, db: &mut Db| _ = db.script(&job.replace("east", &n.to_string()));
    primaries.iter().enumerate().for_each(|(n, primary)| beat(n, &mut primary.db()));
    let (mut reader, mut received, is_done) = (replica.db(), vec![0], AtomicBool::new(false));
    reader.wait_for(&format!("SELECT count(*) = {} FROM watermarks", primaries.len()));

    let all = || {
        primaries
            .iter()
            .flat_map(|it| it.db().get::<Vec<i64>>("SELECT ARRAY(TABLE events)"))
            .collect::<Vec<_>>()
    };
    std::thread::scope(|scope| {
        for (n, primary) in primaries.iter().enumerate() {
            let (mut db, is_done, start) = (primary.db(), &is_done, std::time::Instant::now());
            scope.spawn(move || {
                while !is_done.load(SeqCst) && start.elapsed().as_secs() < 40 {
                    beat(n, &mut db);
                    pause(20);
                }
            });
        }
        beside(
            || write(primaries, |_| "INSERT INTO events DEFAULT VALUES".into()),
            |has_ended| {
                received.extend(
                    reader
                        .0
                        .query(&poll, &[received.last().unwrap()])
                        .unwrap()
                        .iter()
                        .map(|row| row.get::<_, i64>(0)),
                );
                has_ended && received.last() == all().iter().max()
            },
        );
        is_done.store(true, SeqCst);
    });
    assert_eq!(received.len() - 1, all().len());
}

fn with_watermarks(worker: u32) -> Server {
    let server = Server::worker(worker).with("wal_level", "logical").ready();
    server.db().run(EVENTS).run(&recipe::<3>("On a standby, and across a fleet")[0]);
    server
}

#[test]
fn a_reader_of_a_standby_gets_every_row() {
    let primary = with_watermarks(1);
    assert_replica_gets_all(&[&primary], &primary.standby().started());
}

#[test]
fn a_reader_of_a_subscriber_gets_every_row_of_two_primaries() {
    let [east, west, hub] = [1, 2, 3].map(with_watermarks);
    for (name, primary) in [("east", &east), ("west", &west)] {
        primary.db().run("CREATE PUBLICATION p FOR TABLE events, watermarks");
        hub.db().run(&format!(
            "CREATE SUBSCRIPTION {name} CONNECTION '{}' PUBLICATION p WITH (copy_data = off)",
            primary.conninfo()
        ));
    }
    assert_replica_gets_all(&[&east, &west], &hub);
}

#[test]
fn a_consumer_that_notify_wakes_gets_every_row() {
    let server = Server::worker(1).ready();
    let ([set_up, produce, consume], [trigger]) = (recipe("An outbox"), recipe("Waking by NOTIFY"));
    let (mut db, mut silent) = (server.db(), server.db());
    db.script(&(set_up + &trigger));
    db.run("LISTEN outbox");
    let (mut told, mut position, mut count) = (0, 0, 0);
    let load = || {
        write(&[&server], |_| produce.clone());
        // The last row is held back by a transaction that ends with no notification.
        silent.run("BEGIN").id();
        server.db().run(&produce);
        silent.run("SELECT pg_sleep(0.2); ROLLBACK");
    };
    beside(load, |has_ended| {
        let payloads =
            db.0.notifications()
                .timeout_iter(Duration::from_millis(5))
                .take(50)
                .map(|it| Ok(it.payload().parse::<i64>().unwrap()))
                .max();
        told = told.max(payloads.unwrap().unwrap_or(0));
        if position < told {
            count += db.lines(&consume).len();
            position = db.get("SELECT last_id FROM consumers");
        }
        has_ended && position >= told && db.0.notifications().is_empty()
    });
    db.expect("SELECT count(*) FROM outbox", &count.to_string());
}

#[test]
fn a_client_that_follows_the_changes_ends_with_the_tables_rows() {
    let server = Server::worker(1).ready();
    let ([set_up, poll], mut db) = (recipe("Changes since"), server.db());
    db.script(&set_up);
    let one = "id = (SELECT id FROM items ORDER BY random() LIMIT 1 FOR UPDATE SKIP LOCKED)";
    let change = |round| match round % 5 {
        0 | 1 => "INSERT INTO items (body) VALUES ('new')".into(),
        2 => format!("DELETE FROM items WHERE {one}"),
        _ => format!("UPDATE items SET body = random() WHERE {one}"),
    };
    let (mut copy, mut last) = (BTreeMap::<i64, String>::new(), 0_i64);
    beside(
        || write(&[&server], change),
        |has_ended| {
            let rows = db.0.query(&poll, &[&last]).unwrap();
            for row in &rows {
                last = row.get("change");
                _ = if row.get("is_deleted") {
                    copy.remove(&row.get("id"))
                } else {
                    copy.insert(row.get("id"), row.get("body"))
                };
            }
            has_ended && rows.is_empty()
        },
    );
    let copied: Vec<_> = copy.iter().map(|(id, body)| format!("{id}|{body}")).collect();
    assert!(copied.len() > 20);
    assert_eq!(copied, db.lines("SELECT id, body FROM items ORDER BY id"));
}
