//! `make bench [BENCH="calls bulk"]`. Prints Markdown; `docs/benchmarks.md` gives
//! the method. A missed target is reported, and fails nothing.

#[allow(dead_code, reason = "the test suite uses the rest")]
#[path = "../support/mod.rs"]
mod support;

mod bulk;
mod calls;
mod chart;
mod coordinator;
mod feed;
mod plain;
mod planner;
mod schema;
mod table;
mod transactions;
mod widen;

use std::time::Instant;

use support::{Db, Server};

const SECTIONS: [(&str, fn()); 15] = [
    ("calls", calls::per_id),
    ("rates", calls::rates),
    ("decoding", calls::decoding),
    ("memory", calls::memory),
    ("coordinator", coordinator::run),
    ("feed", feed::run),
    ("planner", planner::run),
    ("schema", schema::run),
    ("sizes", schema::sizes),
    ("widen", widen::run),
    ("plain", plain::run),
    ("bulk", bulk::run),
    ("pgbench", transactions::pgbench),
    ("connect", transactions::new_connections),
    ("trickle", transactions::trickle),
];

/// The keys that whole workloads compare, the baseline first.
const KEYS: [(&str, &str); 4] = [
    ("bigserial", "bigserial"),
    ("snowflake_id", "bigint DEFAULT snowflake_nextval()"),
    ("UUIDv4", "uuid DEFAULT gen_random_uuid()"),
    ("UUIDv7", "uuid DEFAULT uuidv7()"),
];

fn main() {
    let chosen: Vec<String> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    let names = SECTIONS.map(|(name, _)| name);
    if let Some(unknown) = chosen.iter().find(|word| !names.contains(&word.as_str())) {
        eprintln!("{unknown} is not one of: {}", names.join(", "));
        std::process::exit(2);
    }
    println!("{}", Server::new().started().db().text("SELECT version()"));
    for (name, run) in SECTIONS {
        if chosen.is_empty() || chosen.iter().any(|word| word == name) {
            run();
        }
    }
}

/// Durable, and with nothing in the background to add noise.
fn start(server: Server) -> Server {
    let settings = [
        ("fsync", "on"),
        ("shared_buffers", "2GB"),
        ("max_wal_size", "8GB"),
        ("checkpoint_timeout", "1h"),
        ("autovacuum", "off"),
        ("jit", "off"),
        ("max_parallel_workers_per_gather", "0"),
    ];
    settings.into_iter().fold(server, |server, (name, value)| server.with(name, value)).ready()
}

fn seconds(db: &mut Db, sql: &str) -> f64 {
    let start = Instant::now();
    db.run(sql);
    start.elapsed().as_secs_f64()
}

fn new_table(db: &mut Db, name: &str, key: &str) {
    db.run(&format!("DROP TABLE IF EXISTS {name}"));
    db.run(&format!("CREATE TABLE {name} (id {key} PRIMARY KEY, total integer)"));
    db.run("CHECKPOINT");
}
