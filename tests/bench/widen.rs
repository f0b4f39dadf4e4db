//! Widening a parent and its child, with writers running.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Instant;

use crate::calls::private_kilobytes;
use crate::support::process::output;
use crate::support::server::from_environment;
use crate::support::{Server, pause};
use crate::table::{Table, target};
use crate::{seconds, start};

const MEGABYTE: f64 = 1024.0 * 1024.0;

#[derive(Clone, Copy, PartialEq)]
enum Way {
    Rewrite,
    Online,
    Repack,
    Nothing,
}

/// With the rows of the parent. The child has ten times as many.
const RUNS: [(&str, Way, usize); 5] = [
    ("online => false, 11M rows", Way::Rewrite, 1_000_000),
    ("Online, 11M rows", Way::Online, 1_000_000),
    ("Online, 1.1M rows", Way::Online, 100_000),
    ("pg_repack, 11M rows", Way::Repack, 1_000_000),
    ("No job, 11M rows", Way::Nothing, 1_000_000),
];

/// How long each writer has been waiting for a lock.
const WAITS: &str = "
    SELECT coalesce(max(extract(epoch FROM clock_timestamp() - waitstart)), 0)::float8
    FROM pg_locks JOIN pg_stat_activity USING (pid)
    WHERE application_name = 'writer' AND NOT granted AND locktype <> 'extend'";

pub fn run() {
    let columns = [
        "Seconds",
        "WAL, MB",
        "Without the writers', MB",
        "Size after, MB",
        "Longest lock wait, ms",
        "Commits/s",
        "The fill's memory, MB",
    ];
    let table = Table::measure(
        "Widening a key and its reference",
        columns,
        &RUNS.map(|run| run.0),
        1,
        |n| measure(RUNS[n].1, RUNS[n].2),
    );
    target("Time against a rewrite", table.ratio(1, 0, 0), ..=2.5);
    target("WAL against a rewrite", table.ratio(1, 0, 1), ..=1.5);
    target("The same without the writers'", table.ratio(1, 0, 2), ..=1.5);
    target("Size against a rewrite", table.ratio(1, 0, 3), ..=1.15);
    target("A writer's longest wait for a lock, ms", table.median(1, 4), ..=200.0);
    target("Time for ten times the rows", table.ratio(1, 2, 0), ..=12.0);
    target("Memory for ten times the rows", table.ratio(1, 2, 6), ..=1.2);
    writes();
}

/// What a write costs while its table has a copy with all its twins.
fn writes() {
    const ROWS: usize = 100_000;
    let server = distributions_server();
    let statements = [
        format!("INSERT INTO t SELECT generate_series(1, {ROWS})"),
        "UPDATE t SET total = 1".into(),
        format!("DO 'BEGIN FOR n IN 1..{ROWS} LOOP INSERT INTO t VALUES (-n); END LOOP; END'"),
    ];
    let columns = ["Bulk insert, µs", "Bulk update, µs", "Single inserts, µs", "WAL, bytes"];
    Table::measure("A write of one row", columns, &["Without a copy", "With a copy"], 3, |n| {
        let mut db = server.db();
        db.run("DROP TABLE IF EXISTS t; CREATE TABLE t (id int PRIMARY KEY, total int)");
        let script = db.lines("SELECT snowflake_widen_script('{t.id}')");
        script
            .iter()
            .take_while(|step| n == 1 && !step.contains("'swap'"))
            .for_each(|step| _ = db.run(step));
        let before = megabytes(&server, WAL);
        let [a, b, c] = statements.each_ref().map(|sql| seconds(&mut db, sql) * 1e6 / ROWS as f64);
        [a, b, c, (megabytes(&server, WAL) - before) * MEGABYTE / (3 * ROWS) as f64]
    });
}

/// It has pg_repack.
fn distributions_server() -> Server {
    let server = Server::from_programs(from_environment("SNOWFLAKE_OLDER_BINDIR"));
    start(
        server
            .with("snowflake_id.worker_id", "1")
            .with("shared_preload_libraries", "snowflake_id, pg_stat_statements"),
    )
}

const WAL: &str = "pg_current_wal_lsn() - '0/0'";

const WRITERS_WAL: &str = "SELECT sum(wal_bytes) FROM pg_stat_statements WHERE query ~ '^(UPDATE (parent|child) |INSERT INTO child .*VALUES)'";

fn megabytes(server: &Server, bytes: &str) -> f64 {
    server.db().get::<f64>(&format!("SELECT ({bytes})::float8")) / MEGABYTE
}

fn measure(way: Way, rows: usize) -> [f64; 7] {
    let server = distributions_server();
    server.db().script(&format!(
        "CREATE EXTENSION pg_repack; CREATE EXTENSION pg_stat_statements;
         CREATE TABLE parent (id serial, total int); CREATE TABLE child (id bigserial, parent int NOT NULL, total int);
         INSERT INTO parent (total) SELECT generate_series(1, {rows});
         INSERT INTO child (parent) SELECT n / 10 + 1 FROM generate_series(0, {rows} * 10 - 1) n;
         ALTER TABLE parent ADD PRIMARY KEY (id); CREATE INDEX ON child (parent);
         ALTER TABLE child ADD PRIMARY KEY (id), ADD FOREIGN KEY (parent) REFERENCES parent;
         VACUUM ANALYZE;
         CHECKPOINT;"
    ));
    // A new connection, which holds no memory from building the indexes.
    let mut db = server.db();
    let (before, pid, is_done, is_filling) =
        (megabytes(&server, WAL), db.pid(), AtomicBool::new(false), AtomicBool::new(false));
    let script = db.lines(&format!(
        "SELECT snowflake_widen_script('{{parent.id}}', online => {})",
        way == Way::Online
    ));

    let write = || {
        let (mut writer, mut commits) = (server.db(), 0);
        writer.run("SET application_name = writer");
        while !is_done.load(SeqCst) {
            let id = fastrand::usize(1..=rows);
            writer.run(&format!(
                "UPDATE parent SET total = 0 WHERE id = {id}; INSERT INTO child (parent) VALUES ({id}); UPDATE child SET total = 1 WHERE id = {}",
                id * 10
            ));
            commits += 1;
            pause(5);
        }
        f64::from(commits)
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
        let began = Instant::now();
        match way {
            Way::Nothing => pause(10_000),
            Way::Repack => {
                _ = output(server.client("pg_repack").args([
                    "--no-order",
                    "-t",
                    "child",
                    "-t",
                    "parent",
                ]))
            }
            _ => {
                for (place, statement) in script.iter().enumerate() {
                    is_filling.store(place == 1, SeqCst);
                    db.run(statement);
                }
            }
        }
        let time = began.elapsed().as_secs_f64();
        is_done.store(true, SeqCst);
        let commits: f64 = writers.map(|writer| writer.join().unwrap()).iter().sum();
        let (wait, memory) = watcher.join().unwrap();
        let wal = megabytes(&server, WAL) - before;
        let size = megabytes(
            &server,
            "pg_total_relation_size('parent') + pg_total_relation_size('child')",
        );
        [
            time,
            wal,
            wal - megabytes(&server, WRITERS_WAL),
            size,
            wait * 1000.0,
            commits / time,
            memory / 1024.0,
        ]
    })
}
