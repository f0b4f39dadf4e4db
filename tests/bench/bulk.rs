//! Loading an empty table that has a primary key.

use crate::support::{Db, Server};
use crate::table::{Table, target};
use crate::{KEYS, new_table, seconds, start};

pub fn run() {
    let server = start(Server::worker(1));
    let (mut db, file) = (server.db(), server.path("rows").display().to_string());
    for method in ["INSERT", "COPY"] {
        // A random UUID takes a minute for the larger load.
        let [small, large] =
            [(1, 7, &KEYS[..]), (10, 3, &KEYS[..2])].map(|(millions, rounds, keys)| {
                let names: Vec<&str> = keys.iter().map(|key| key.0).collect();
                let rows = format!("SELECT generate_series(1, {millions}000000)");
                let load = if method == "COPY" {
                    db.run(&format!("COPY ({rows}) TO '{file}'"));
                    format!("COPY orders (total) FROM '{file}'")
                } else {
                    format!("INSERT INTO orders (total) {rows}")
                };
                let title = format!("{method} of {millions}M rows");
                let columns = ["Seconds", "Index, MB", "WAL, MB"];
                let table = Table::measure(&title, columns, &names, rounds, |n| {
                    measure(&mut db, KEYS[n].1, &load)
                });
                target(
                    "Time against bigserial",
                    table.ratio(1, 0, 0),
                    ..=if method == "COPY" { 0.85 } else { 1.0 },
                );
                target("WAL against bigserial", table.ratio(1, 0, 2), ..=1.0);
                table.median(1, 0) / f64::from(millions)
            });
        target("Time per row against 1M rows", large / small, ..=1.1);
    }
}

fn measure(db: &mut Db, key: &str, load: &str) -> [f64; 3] {
    new_table(db, "orders", key);
    let before = db.settle().text("SELECT pg_current_wal_insert_lsn()");
    let time = seconds(db, load);
    let mut megabytes = |bytes: &str| db.get(&format!("SELECT ({bytes})::float8 / 2^20"));
    let wal = megabytes(&format!("pg_current_wal_insert_lsn() - '{before}'"));
    [time, megabytes("pg_relation_size('orders_pkey')"), wal]
}
