//! The keys that a sequence has counted have no time.

use crate::both_editions;
use crate::support::Server;

both_editions!(retention_by_time_deletes_no_old_key, in_a_late_layout_small_numbers_are_ids);

fn retention_by_time_deletes_no_old_key() {
    let server = Server::worker(1).ready();
    let mut db = server.db();
    db.run(
        "CREATE TABLE orders (id bigint PRIMARY KEY); INSERT INTO orders SELECT generate_series(0, 999);
         INSERT INTO orders VALUES ((1::bigint << 40) - 1), (1::bigint << 40)",
    );
    for condition in
        ["< now() - interval '7 years'", "> '2000-01-01'", "BETWEEN '2010-01-01' AND '2011-01-01'"]
    {
        let delete = format!(
            "BEGIN; DELETE FROM orders WHERE snowflake_timestamp(id) {condition} RETURNING id; ROLLBACK"
        );
        db.expect(&delete, "1099511627776");
    }
    db.expect("SELECT * FROM snowflake_parse(4097)", "|1|0|1|1");
    db.expect(
        "SELECT snowflake_timestamp(1, 'twitter'), created_at FROM snowflake_parse(1, 'twitter')",
        "2010-11-04 01:42:54.657+00|2010-11-04 01:42:54.657+00",
    );
    db.error("SELECT snowflake_timestamp(-1)", "22023");
}

fn in_a_late_layout_small_numbers_are_ids() {
    for (layout, expected) in [
        ("epoch=2026-11-30T00:00:00.000Z unit=1ms time=41 machine=10 sequence=12", "f"),
        ("epoch=2026-11-30T00:00:00.000Z unit=1ms time=41 machine=5 sequence=7", "t"),
        ("epoch=2020-01-01T00:00:00.000Z unit=1000ms time=32 machine=1 sequence=7", "t"),
    ] {
        let server = Server::worker(1).with("snowflake_id.layout", layout).ready();
        server.db().expect("SELECT snowflake_timestamp(1) IS NOT NULL", expected);
    }
}
