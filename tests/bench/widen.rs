//! Widening a parent and its child, with writers running.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use crate::calls::private_kilobytes;
use crate::support::{Server, pause};
use crate::table::{Table, target};
use crate::{seconds, start};

const MEGABYTE: f64 = 1024.0 * 1024.0;
/// Rows of the parent, and whether it is online. The child has ten times as many.
const RUNS: [(usize, bool); 3] = [(1_000_000, false), (1_000_000, true), (200_000, true)];

/// How long each writer has been waiting for a lock.
const WAITS: &str = "
    SELECT coalesce(max(extract(epoch FROM clock_timestamp() - waitstart)), 0)::float8
    FROM pg_locks JOIN pg_stat_activity USING (pid)
    WHERE application_name = 'writer' AND NOT granted AND locktype <> 'extend'";

pub fn run() {
    let names = ["online => false, 11M rows", "Online, 11M rows", "Online, 2.2M rows"];
    let columns = [
        "Seconds",
        "WAL, MB",
        "Before, MB",
        "Growth, MB",
        "Longest lock wait, ms",
        "Longest statement, ms",
        "The fill's memory, MB",
    ];
    let table = Table::measure("Widening a key and its reference", columns, &names, 1, |n| {
        measure(RUNS[n])
    });
    target("Time against a rewrite", table.ratio(1, 0, 0), ..=4.0);
    target("Time for five times the rows", table.ratio(1, 2, 0), ..=6.0);
    target("Memory for five times the rows", table.ratio(1, 2, 6), ..=1.2);
    target("A writer's longest wait for a lock, ms", table.median(1, 4), ..=200.0);
}

fn measure((rows, is_online): (usize, bool)) -> [f64; 7] {
    let server = start(Server::worker(1));
    server.db().script(&format!(
        "CREATE TABLE parent (id serial, total int); CREATE TABLE child (id bigserial, parent int NOT NULL, total int);
         INSERT INTO parent (total) SELECT generate_series(1, {rows});
         INSERT INTO child (parent) SELECT n / 10 + 1 FROM generate_series(0, {rows} * 10 - 1) n;
         ALTER TABLE parent ADD PRIMARY KEY (id); CREATE INDEX ON child (parent);
         ALTER TABLE child ADD PRIMARY KEY (id), ADD FOREIGN KEY (parent) REFERENCES parent;
         VACUUM ANALYZE;
         CHECKPOINT;"
    ));
    let usage = [
        "pg_current_wal_lsn() - '0/0'",
        "pg_total_relation_size('parent') + pg_total_relation_size('child')",
    ];
    let usage = || {
        usage.map(|bytes| server.db().get::<f64>(&format!("SELECT ({bytes})::float8")) / MEGABYTE)
    };
    // A new connection, which holds no memory from building the indexes.
    let mut db = server.db();
    let (before, pid, is_done, is_filling) =
        (usage(), db.pid(), AtomicBool::new(false), AtomicBool::new(false));
    let script =
        db.lines(&format!("SELECT snowflake_widen_script('{{parent.id}}', online => {is_online})"));

    let write = || {
        let (mut writer, mut longest) = (server.db(), 0.0_f64);
        writer.run("SET application_name = writer");
        while !is_done.load(SeqCst) {
            let id = fastrand::usize(1..=rows);
            let sql = format!(
                "UPDATE parent SET total = 0 WHERE id = {id}; INSERT INTO child (parent) VALUES ({id}); UPDATE child SET total = 1 WHERE id = {}",
                id * 10
            );
            longest = longest.max(seconds(&mut writer, &sql));
            pause(5);
        }
        longest
    };
    let watch = || {
        let (mut watcher, mut wait, mut memory) = (server.db(), 0.0_f64, 0.0_f64);
        while !is_done.load(SeqCst) {
            wait = wait.max(watcher.get(WAITS));
            memory = memory.max(if is_filling.load(SeqCst) { private_kilobytes(pid) } else { 0.0 });
            pause(10);
        }
        (wait, memory)
    };
    std::thread::scope(|scope| {
        let (writers, watcher) = ([scope.spawn(write), scope.spawn(write)], scope.spawn(watch));
        let step = |statement: &String| {
            is_filling.store(statement.contains("'fill'"), SeqCst);
            seconds(&mut db, statement)
        };
        let time = script.iter().map(step).sum();
        is_done.store(true, SeqCst);
        let longest = writers.map(|writer| writer.join().unwrap()).into_iter().fold(0.0, f64::max);
        let ((wait, memory), after) = (watcher.join().unwrap(), usage());
        [
            time,
            after[0] - before[0],
            before[1],
            after[1] - before[1],
            wait * 1000.0,
            longest * 1000.0,
            memory / 1024.0,
        ]
    })
}
