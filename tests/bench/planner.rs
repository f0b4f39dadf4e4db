//! Time filters, and what the library costs a query that does not use it.

use std::collections::VecDeque;

use crate::support::Server;
use crate::table::{Table, target};
use crate::{seconds, start};

pub fn run() {
    last_hour();
    partitions();
    planning();
}

/// 10M rows over 10 days, so 41,667 in an hour.
fn last_hour() {
    let server = start(Server::worker(1));
    let mut db = server.db();
    db.run(
        "CREATE TABLE orders AS
         SELECT snowflake_make(at, 1, 0) AS id, at AS created_at, 1 AS total
         FROM generate_series(date_trunc('second', now()) - interval '10 days', now(), '86.4 ms') at;
         ALTER TABLE orders ADD PRIMARY KEY (id); CREATE INDEX ON orders (created_at)",
    );
    let end = db
        .run("VACUUM ANALYZE orders")
        .run("CHECKPOINT")
        .text("SELECT max(created_at) FROM orders");
    let columns = ["created_at", "snowflake_timestamp(id)"];
    let table = Table::measure("The last hour of 10M rows", ["ms"], &columns, 21, |n| {
        let query = format!(
            "SELECT sum(total) FROM orders WHERE {} > timestamptz '{end}' - interval '1 hour';",
            columns[n]
        );
        [seconds(&mut db, &query.repeat(20)) * 1000.0 / 20.0]
    });
    target("Against an indexed created_at", table.ratio(1, 0, 0), ..=1.1);
}

/// One of the two tables has an index on the call. The condition on the other is rewritten.
fn partitions() {
    let server = start(Server::worker(1).with("max_locks_per_transaction", "1024"));
    let mut db = server.db();
    for table in ["indexed", "plain"] {
        db.run(&format!(
            "CREATE TABLE {table} (id bigint PRIMARY KEY DEFAULT snowflake_nextval()) PARTITION BY RANGE (id);
             SELECT snowflake_create_partitions('{table}', '1 day', '2025-01-01', '2024-01-01')"
        ));
    }
    db.run("CREATE INDEX ON indexed (snowflake_timestamp(id, 'twitter'))");
    for (table, since) in
        [("indexed", "2024-12-01"), ("plain", "2024-12-01"), ("plain", "2023-01-01")]
    {
        let title =
            format!("Planning a time filter since {since} on the {table} table of 366 partitions");
        let query = format!(
            "EXPLAIN SELECT FROM {table} WHERE snowflake_timestamp(id, 'twitter') > '{since}'"
        );
        let figures = Table::measure(&title, ["ms"], &["off", "on"], 61, |n| {
            db.run(&format!("SET snowflake_id.enable_time_filters = {n}"));
            [seconds(&mut db, &query) * 1000.0]
        });
        target("Against time filters off", figures.ratio(1, 0, 0), ..=1.2);
    }
}

/// Many connections of one server. Two servers differ by more than the target, and so can
/// two connections, by where their memory happens to lie.
fn planning() {
    const PLANS: usize = 50;
    const CONNECTIONS: usize = 30;
    let server = start(Server::worker(1).not_preloaded());
    server.db().run(
        "CREATE TABLE a (id bigint PRIMARY KEY, b bigint); CREATE TABLE b (LIKE a INCLUDING ALL)",
    );
    let first = [
        "SELECT 1",
        "SELECT snowflake_nextval()",
        "SELECT FROM a WHERE snowflake_timestamp(id) > now()",
    ];
    let plan = format!(
        "DO $$ BEGIN FOR n IN 1..{PLANS} LOOP
             EXECUTE 'SELECT * FROM a JOIN b ON b.id = a.b WHERE a.id > 5 AND b.b < 9';
         END LOOP; END $$"
    );
    let mut dbs = first.map(|first| {
        let mut dbs: Vec<_> = (0..CONNECTIONS).map(|_| server.db()).collect();
        dbs.iter_mut().for_each(|db| _ = db.run(first).run(&plan));
        VecDeque::from(dbs)
    });
    let names = ["Without the library", "After making an ID", "After a time filter"];
    let table =
        Table::measure("Planning and running a join of empty tables", ["µs"], &names, 3001, |n| {
            dbs[n].rotate_left(1);
            [seconds(&mut dbs[n][0], &plan) * 1e6 / PLANS as f64]
        });
    for n in [1, 2] {
        target(names[n], table.ratio(n, 0, 0), ..=1.01);
    }
}
