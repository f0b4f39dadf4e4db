//! The cost of each function, apart from any table or network.

use std::thread;

use crate::support::stores::own_store;
use crate::support::{Db, Server, in_parallel, pause};
use crate::table::{Table, target};
use crate::{chart, seconds, start};

pub const ROUNDS: usize = 15;

/// For a ratio that is within the noise of its target.
pub const MANY_ROUNDS: usize = 61;

const CLOCK: &str = "clock_timestamp()";
const SNOWFLAKE: &str = "snowflake_nextval()";
pub const NEXTVAL: &str = "nextval('s')";

/// What the default layout allows, in millions of IDs a second.
const LAYOUT_RATE: f64 = 4.096;

pub fn repeat(call: &str, times: usize) -> String {
    format!("SELECT count({call}) FROM (SELECT generate_series(1, {times})) g")
}

/// Starts with no lead, so that the throttle has no part in the figure.
pub fn nanos_per_id(db: &mut Db, call: &str) -> [f64; 1] {
    [seconds(db.settle(), &repeat(call, 1_000_000)) * 1000.0]
}

pub fn per_id() {
    let server = start(Server::worker(1));
    let mut db = server.db();
    db.run("CREATE SEQUENCE s");
    let calls = [CLOCK, SNOWFLAKE, NEXTVAL, "gen_random_uuid()", "uuidv7()"];
    let title = "One ID, in a statement that makes a million";
    let table = Table::measure(title, ["ns"], &calls, ROUNDS, |n| nanos_per_id(&mut db, calls[n]));
    target("Cost against clock_timestamp()", table.ratio(1, 0, 0), ..=1.25);
    target("Speed against nextval()", table.ratio(2, 1, 0), 3.0..);
    chart::draw(&calls, |n| table.median(n, 0), SNOWFLAKE);

    let server = start(Server::worker(1).not_preloaded());
    let (mut db, title) = (server.db(), "The same without preloading");
    let calls = [CLOCK, SNOWFLAKE, "snowflake_next_id()"];
    let table =
        Table::measure(title, ["ns"], &calls, MANY_ROUNDS, |n| nanos_per_id(&mut db, calls[n]));
    target("Cost against clock_timestamp()", table.ratio(1, 0, 0), ..=1.25);
}

pub fn rates() {
    let server = start(Server::worker(1));
    let mut db = server.db();
    db.run("CREATE SEQUENCE s");

    let (calls, unit) = ([NEXTVAL, SNOWFLAKE], ["Million IDs/s"]);
    let burst = Table::measure("Burst: 3M IDs on two connections", unit, &calls, ROUNDS, |n| {
        db.settle();
        let times = in_parallel(2, |_| seconds(&mut server.db(), &repeat(calls[n], 1_500_000)));
        [3.0 / times[0].max(times[1])]
    });
    target("Throughput against nextval()", burst.ratio(1, 0, 0), 4.0..);

    let sustained = Table::measure("Sustained: 20M IDs on one connection", unit, &calls, 3, |n| {
        // Uses up max_lead, so that nothing is borrowed from here on.
        db.run("SELECT snowflake_advance(snowflake_min_id(clock_timestamp() + '1s'))");
        [20.0 / seconds(&mut db, &repeat(calls[n], 20_000_000))]
    });
    target("Share of the layout's rate", sustained.median(1, 0) / LAYOUT_RATE, 0.98..);
}

pub fn decoding() {
    let server = start(Server::worker(1));
    let mut db = server.db();
    db.run(
        "CREATE VIEW ids AS SELECT generate_series(265605588183052288, 265605588184052287) id;
         CREATE VIEW times AS SELECT generate_series(
             timestamptz '2026-01-01', '2026-01-01 00:16:39.999', '1 ms') at;
         CREATE TABLE forms AS SELECT snowflake_encode(id) base32,
             snowflake_encode(id, 'base62') base62, snowflake_to_uuid(id) uuid FROM ids",
    );
    db.run("VACUUM forms");

    let mut compare = |title, source, cases: &[(&str, f64)]| {
        let calls: Vec<&str> = [CLOCK].into_iter().chain(cases.iter().map(|case| case.0)).collect();
        let table = Table::measure(title, ["ns"], &calls, ROUNDS, |n| {
            [seconds(&mut db, &format!("SELECT count({}) FROM {source}", calls[n])) * 1000.0]
        });
        for (n, (call, limit)) in cases.iter().enumerate() {
            target(call, table.ratio(n + 1, 0, 0), ..=*limit);
        }
    };
    let from_ids = [
        ("snowflake_parse(id)", 3.5),
        ("snowflake_timestamp(id)", 1.3),
        ("snowflake_timestamp(id, 'twitter')", 1.3),
        ("snowflake_encode(id)", 3.0),
        ("snowflake_encode(id, 'base62')", 3.0),
        ("snowflake_to_uuid(id)", 3.0),
        ("snowflake_format(id)", 3.0),
        ("snowflake_encrypt(id, 'sixteen byte key')", 20.0),
        ("snowflake_decrypt(id, 'sixteen byte key')", 20.0),
    ];
    compare("One row, from an ID", "ids", &from_ids);
    let from_times = [("snowflake_min_id(at)", 1.3), ("snowflake_min_id(at, 'twitter')", 1.3)];
    compare("One row, from a time", "times", &from_times);
    let from_forms = [
        ("snowflake_decode(base32)", 3.0),
        ("snowflake_decode(base62, 'base62')", 3.0),
        ("snowflake_from_uuid(uuid)", 3.0),
    ];
    compare("One row, from a stored text or UUID", "forms", &from_forms);
}

pub fn memory() {
    println!("\n### Memory\n");
    let shared = "SELECT sum(allocated_size)::float8 / 1024 FROM pg_shmem_allocations
                  WHERE name LIKE 'snowflake_id%'";
    let server = start(Server::worker(1));
    target("Shared, kB", server.db().get(shared), ..=256.0);
    target("Shared with a coordinator, kB", start(own_store()).db().get(shared), ..=256.0);

    let batch = |count| format!("SELECT count(*) FROM (SELECT snowflake_batch({count})) g");
    let mut db = server.db();
    let pid = db.run(&batch(1_000_000)).pid();
    let before = private_kilobytes(pid);
    let mut peak = before;
    thread::scope(|scope| {
        let running = scope.spawn(|| seconds(&mut db, &batch(50_000_000)));
        while !running.is_finished() {
            peak = peak.max(private_kilobytes(pid));
            pause(50);
        }
    });
    target("A connection's growth over a batch of 50M, kB", peak - before, ..=1024.0);
}

pub fn private_kilobytes(pid: i32) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let mut words = status.split_whitespace().skip_while(|word| *word != "RssAnon:");
    words.nth(1).unwrap().parse().unwrap()
}
