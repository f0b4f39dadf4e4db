//! Loading an empty table that has a primary key.

use crate::support::{Db, Server};
use crate::table::{Table, target};
use crate::{KEYS, new_table, seconds, start};

pub fn run() {
    let server = start(Server::worker(1));
    let (mut db, file) = (server.db(), server.path("rows").display().to_string());
    for (method, limit, long_rounds) in [("INSERT", 1.0, 3), ("COPY", 0.85, 9)] {
        let mut compare = |millions: u32, rounds, keys: &[(&str, &str)]| {
            let rows = format!("SELECT generate_series(1, {millions}000000)");
            let load = if method == "COPY" {
                db.run(&format!("COPY ({rows}) TO '{file}'"));
                format!("COPY orders (total) FROM '{file}'")
            } else {
                format!("INSERT INTO orders (total) {rows}")
            };
            let names: Vec<&str> = keys.iter().map(|key| key.0).collect();
            let (title, columns) =
                (format!("{method} of {millions}M rows"), ["Seconds", "Index, MB", "WAL, MB"]);
            Table::measure(&title, columns, &names, rounds, |n| measure(&mut db, keys[n].1, &load))
        };
        let [small, large] = [(1, 21), (10, long_rounds)].map(|(millions, rounds)| {
            let table = compare(millions, rounds, &KEYS[..2]);
            target("Time against bigserial", table.ratio(1, 0, 0), ..=limit);
            target("WAL against bigserial", table.ratio(1, 0, 2), ..=1.0);
            table.median(1, 0) / f64::from(millions)
        });
        target("Time per row against 1M rows", large / small, ..=1.1);
        // Apart, since these slow loads would come between the two halves of a ratio.
        compare(1, 3, &[KEYS[0], KEYS[2], KEYS[3]]);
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
