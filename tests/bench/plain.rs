//! The plain edition.

use crate::calls::{NEXTVAL, repeat};
use crate::support::Server;
use crate::table::{Table, target};
use crate::transactions::{INSERT, SECONDS, latencies};
use crate::{KEYS, new_table, seconds, start};

const ROWS: usize = 100_000;

pub fn run() {
    let server = start(Server::plain(1));
    let mut db = server.db();
    db.run("CREATE SEQUENCE s");
    let from_ids = |call| {
        format!("SELECT count({call}) FROM (SELECT generate_series(1::bigint, {ROWS})) g (id)")
    };
    let cases = [
        ("nextval()", repeat(NEXTVAL, ROWS)),
        ("snowflake_nextval()", repeat("snowflake_nextval()", ROWS)),
        ("snowflake_batch()", format!("SELECT count(*) FROM snowflake_batch({ROWS})")),
        ("snowflake_timestamp(id)", from_ids("snowflake_timestamp(id)")),
        ("snowflake_encode(id)", from_ids("snowflake_encode(id)")),
    ];
    let names = cases.each_ref().map(|case| case.0);
    let table = Table::measure("The plain edition, for each row", ["ns"], &names, 7, |n| {
        [seconds(&mut db, &cases[n].1) * 1e9 / ROWS as f64]
    });
    target("An ID against nextval()", table.ratio(1, 0, 0), ..=30.0);
    target("One of a batch against nextval()", table.ratio(2, 0, 0), ..=3.0);

    let script = server.file("insert.sql", INSERT);
    for (clients, share) in [("-c1", 0.8), ("-c8", 0.43), ("-c64", 0.26)] {
        let table = Table::measure(
            &format!("pgbench {clients}"),
            ["Rows/s"],
            &["bigserial", "The plain edition"],
            7,
            |n| {
                new_table(&mut server.admin(), "orders", KEYS[n].1);
                [latencies(&server, &script, &[clients, "-Mprepared"]).len() as f64
                    / f64::from(SECONDS)]
            },
        );
        target("Throughput against bigserial", table.ratio(1, 0, 0), share..);
    }
}
