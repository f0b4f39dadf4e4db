//! Leases and counters, on stores that sync each write.

use std::time::Instant;

use crate::calls::{NEXTVAL, ROUNDS, nanos_per_id, repeat};
use crate::support::stores::{Product, StoreServer};
use crate::support::{Db, Server, in_parallel};
use crate::table::{Table, quantile, target};
use crate::{seconds, start};

const PRODUCTS: [Product; 3] = [Product::Postgres, Product::Redis, Product::ZooKeeper];
const NAMES: [&str; 3] = ["PostgreSQL", "Redis", "ZooKeeper"];

/// Draws every 20 µs for 5 s, and returns each call's time in µs. A client
/// across a socket could not keep that pace on a small machine.
const PACED: &str = "
    CREATE FUNCTION paced(counter text) RETURNS float8[] LANGUAGE plpgsql AS $$
    DECLARE
        due timestamptz := clock_timestamp();
        began timestamptz;
        number bigint;
        times float8[];
    BEGIN
        FOR n IN 1..250000 LOOP
            due := due + interval '20 us';
            LOOP
                began := clock_timestamp();
                EXIT WHEN began >= due;
            END LOOP;
            number := snowflake_counter_nextval(counter);
            times[n] := date_part('epoch', clock_timestamp() - began) * 1e6;
        END LOOP;
        RETURN times;
    END $$";

pub fn run() {
    let stores = PRODUCTS.map(StoreServer::new);
    let leased =
        |store: &StoreServer| store.member().with("snowflake_id.worker_id_strategy", "lease");
    let members = stores.each_ref().map(|store| start(leased(store)));
    lease(&members[0]);
    warm_counter(&members[0]);
    paced_counter(&members);
    strict_counter(&members, &stores[0]);
}

fn lease(leased: &Server) {
    let fixed = start(Server::worker(1));
    let mut dbs = [fixed.db(), leased.db()];
    Table::measure("One ID, by strategy", ["ns"], &["static", "lease"], ROUNDS, |n| {
        nanos_per_id(&mut dbs[n], "snowflake_nextval()")
    });
}

fn warm_counter(server: &Server) {
    let calls = [NEXTVAL, "snowflake_counter_nextval('warm')"];
    let mut db = server.db();
    db.run("CREATE SEQUENCE s; SELECT snowflake_counter_create('warm')");
    db.run(&repeat(calls[1], 2_000_000));
    let title = "One number from a warm counter";
    let table = Table::measure(title, ["ns"], &calls, ROUNDS, |n| nanos_per_id(&mut db, calls[n]));
    target("Speed against nextval()", table.ratio(0, 1, 0), 2.0..);
}

fn paced_counter(members: &[Server; 3]) {
    let mut dbs = members.each_ref().map(Server::db);
    for db in &mut dbs {
        db.run(PACED);
    }
    let title = "One connection draws 50,000 numbers a second from a new counter";
    let mut made = 0;
    let table = Table::measure(title, ["p99.9, µs", "Slowest, µs"], &NAMES, 3, |n| {
        made += 1;
        dbs[n].run(&format!("SELECT snowflake_counter_create('paced {made}')"));
        let times: Vec<f64> = dbs[n].get(&format!("SELECT paced('paced {made}')"));
        [quantile(&times, 0.999), quantile(&times, 1.0)]
    });
    let worst = (0..NAMES.len()).map(|n| table.median(n, 0)).fold(0.0, f64::max);
    target("Highest p99.9, µs", worst, ..=1000.0);
}

fn strict_counter(members: &[Server; 3], store: &StoreServer) {
    const CALLS: usize = 1000;
    let mut dbs = members.each_ref().map(Server::db);
    for db in &mut dbs {
        db.run("SELECT snowflake_counter_create('strict', step => 1)");
    }
    dbs[0].run("CREATE TABLE one_row AS SELECT 0 n");
    let updates = format!(
        "DO $$ BEGIN
         FOR i IN 1..{CALLS} LOOP UPDATE one_row SET n = n + 1; COMMIT; END LOOP; END $$"
    );
    // What the round trip costs without this extension.
    let mut client = Db(postgres::Client::connect(&store.url(), postgres::NoTls).unwrap());
    let add = "UPDATE snowflake_coordinator.entries SET number = number + 1
               WHERE (namespace, kind, name) = ('snowflake_id', 'counter', 'strict') RETURNING number";
    let draw = |db: &mut Db| seconds(db, &repeat("snowflake_counter_nextval('strict')", CALLS));
    let names = [
        &["A local UPDATE and COMMIT"],
        &NAMES[..],
        &["PostgreSQL, 8 connections", "A plain client's UPDATE of the store"],
    ]
    .concat();
    let table = Table::measure("A counter with a step of 1", ["Numbers/s"], &names, 9, |n| {
        let time = match n {
            0 => seconds(&mut dbs[0], &updates),
            1..=3 => draw(&mut dbs[n - 1]),
            5 => (0..CALLS).map(|_| seconds(&mut client, add)).sum(),
            _ => {
                let start = Instant::now();
                in_parallel(8, |_| draw(&mut members[0].db()));
                start.elapsed().as_secs_f64() / 8.0
            }
        };
        [CALLS as f64 / time]
    });
    target("PostgreSQL against a plain client", table.ratio(1, 5, 0), 0.6..);
    target("8 connections against one", table.ratio(4, 1, 0), 3.0..);
}
