//! Transactions that insert one row.

use std::fs;

use crate::calls::MANY_ROUNDS;
use crate::support::process::output;
use crate::support::{Server, pause};
use crate::table::{Table, quantile, target};
use crate::{KEYS, new_table, seconds, start};

pub const INSERT: &str = "INSERT INTO orders (total) VALUES (1)";

/// Long enough for the mark's flushes, and short so that the contenders of a
/// round meet the same disk.
const SECONDS: u32 = 2;

pub fn pgbench() {
    compare(&[
        ("1 client", MANY_ROUNDS, &["-c1", "-Mprepared"]),
        ("8 clients", 21, &["-c8", "-Mprepared"]),
        ("64 clients", 21, &["-c64", "-Mprepared"]),
    ]);
}

pub fn new_connections() {
    compare(&[("8 clients, a new connection each time", MANY_ROUNDS, &["-c8", "--connect"])]);
}

fn compare(modes: &[(&str, usize, &[&str])]) {
    let server = start(Server::worker(1));
    let script = server.file("insert.sql", INSERT);
    for &(mode, rounds, options) in modes {
        let (title, columns) = (format!("pgbench, {mode}"), ["Rows/s", "p99, ms", "p99.9, ms"]);
        let table = Table::measure(&title, columns, &KEYS.map(|key| key.0)[..2], rounds, |n| {
            new_table(server.db().settle(), "orders", KEYS[n].1);
            let times = latencies(&server, &script, SECONDS, options);
            let rate = times.len() as f64 / f64::from(SECONDS);
            [rate, quantile(&times, 0.99), quantile(&times, 0.999)]
        });
        target("Throughput against bigserial", table.ratio(1, 0, 0), 0.97..);
        target("p99.9 against bigserial", table.ratio(1, 0, 2), ..=1.5);
    }
}

/// Of every transaction, in milliseconds.
pub fn latencies(server: &Server, script: &str, seconds: u32, options: &[&str]) -> Vec<f64> {
    let mut pgbench = server.client("pgbench");
    pgbench.args(["-n", "--log", "-f", script, "-T", &seconds.to_string()]);
    output(pgbench.args(options));

    let mut files = fs::read_dir(server.dir()).unwrap().map(|entry| entry.unwrap().path());
    let path = files.find(|path| path.file_stem().unwrap() == "pgbench_log").unwrap();
    let log = fs::read_to_string(&path).unwrap();
    fs::remove_file(path).unwrap();
    let micros = |line: &str| line.split(' ').nth(2).unwrap().parse::<f64>().unwrap();
    log.lines().map(|line| micros(line) / 1000.0).collect()
}

/// So rarely that the mark has run out each time.
pub fn trickle() {
    let server = start(Server::worker(1));
    let mut db = server.db();
    let inserts = [0, 1].map(|n| {
        new_table(&mut db, &format!("orders_{n}"), KEYS[n].1);
        let insert = INSERT.replace("orders", &format!("orders_{n}"));
        db.run(&insert);
        insert
    });
    Table::measure("One insert every 2 s", ["ms"], &KEYS.map(|key| key.0)[..2], 15, |n| {
        pause(2000);
        [seconds(&mut db, &inserts[n]) * 1000.0]
    });
}
