//! The plain edition.

use crate::calls::{NEXTVAL, repeat};
use crate::support::{Server, pause};
use crate::table::{Table, target};
use crate::transactions::{INSERT, latencies};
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
    target("An ID against nextval()", table.ratio(1, 0, 0), ..=14.0);
    target("One of a batch against nextval()", table.ratio(2, 0, 0), ..=3.0);

    long_transactions(&server);
    single_rows(&server);
}

fn long_transactions(server: &Server) {
    let mut db = server.db();
    db.run("CREATE TABLE parent AS SELECT 1 AS id; ALTER TABLE parent ADD PRIMARY KEY (id)");
    let sizes = [("8,000 rows", 8000), ("400,000 rows", 400_000)];
    let columns = ["One INSERT, µs", "The same inside DO, µs", "One for each row, µs"];
    let table = Table::measure(
        "A row with a deferred foreign key",
        columns,
        &sizes.map(|it| it.0),
        3,
        |n| {
            let (rows, insert) = (sizes[n].1, "INSERT INTO orders (total) SELECT 1");
            let all = format!("{insert} FROM generate_series(1, {rows})");
            [
                all.clone(),
                format!("DO 'BEGIN {all}; END'"),
                format!("DO 'BEGIN FOR n IN 1..{rows} LOOP {insert}; END LOOP; END'"),
            ]
            .map(|sql| {
                db.run("DROP TABLE IF EXISTS orders");
                db.run(&format!(
                    "CREATE TABLE orders (id {}, total int REFERENCES parent INITIALLY DEFERRED)",
                    KEYS[1].1
                ));
                seconds(&mut db, &sql) * 1e6 / f64::from(rows)
            })
        },
    );
    target("A row in the longer transaction", table.ratio(1, 0, 2), ..=1.3);
    db.run("DROP TABLE orders");
}

/// What people write for themselves. It repeats IDs when the clock steps back, or in a burst.
const BY_HAND: &str = "
    CREATE FUNCTION by_hand() RETURNS bigint LANGUAGE plpgsql AS $$ BEGIN
        RETURN (floor(extract(epoch FROM clock_timestamp()) * 1000)::bigint - 1288834974657) << 22 | (nextval('s') % 4096);
    END $$";

fn single_rows(server: &Server) {
    let keys = [KEYS[0].1, KEYS[1].1, "bigint DEFAULT by_hand()"];
    let (names, script) =
        (["bigserial", "The plain edition", "By hand"], server.file("insert.sql", INSERT));
    server.db().run(BY_HAND);
    for (clients, share) in [("-c1", 0.7), ("-c8", 0.7), ("-c64", 0.5)] {
        // Each new connection first compiles the functions, hence the long rounds.
        let table = Table::measure(&format!("pgbench {clients}"), ["Rows/s"], &names, 5, |n| {
            new_table(&mut server.admin(), "orders", keys[n]);
            [latencies(server, &script, 10, &[clients, "-Mprepared"]).len() as f64 / 10.0]
        });
        target("Throughput against bigserial", table.ratio(1, 0, 0), share..);
    }
    Table::measure(
        "Rare rows",
        ["A connection's first, ms", "A second later, ms"],
        &names,
        7,
        |n| {
            new_table(&mut server.admin(), "orders", keys[n]);
            let mut db = server.admin();
            let first = seconds(&mut db, INSERT);
            pause(1000);
            [first * 1000.0, seconds(&mut db, INSERT) * 1000.0]
        },
    );
}
