//! Several servers feed one table.

use crate::support::{Server, in_parallel};

const TABLE: &str = "CREATE TABLE t (id bigint PRIMARY KEY DEFAULT snowflake_nextval(), n int)";
const FILL: &str = "INSERT INTO t (n) SELECT generate_series(1, 20000)";
const BY_WORKER: &str =
    "SELECT snowflake_worker_id(id), count(DISTINCT id) FROM t GROUP BY 1 ORDER BY 1";

fn source(worker: u32) -> Server {
    let server = Server::worker(worker).with("wal_level", "logical").ready();
    server.db().run(TABLE).run("CREATE PUBLICATION p FOR TABLE t");
    server
}

#[test]
fn two_publishers_feed_one_table_and_the_apply_worker_evaluates_a_default() {
    let (sources, target) = ([source(1), source(2)], Server::worker(3).ready());
    let mut db = target.db();
    db.run(TABLE).run("ALTER TABLE t ADD arrival bigint UNIQUE DEFAULT snowflake_nextval()");
    for (n, source) in sources.iter().enumerate() {
        let from = source.conninfo();
        db.run(&format!(
            "CREATE SUBSCRIPTION s{n} CONNECTION '{from}' PUBLICATION p WITH (copy_data = off)"
        ));
    }
    in_parallel(2, |n| _ = sources[n].db().run(FILL));
    db.wait_for("SELECT count(*) = 40000 FROM t");
    db.expect(BY_WORKER, "1|20000\n2|20000");
    db.expect(
        "SELECT count(DISTINCT arrival) FROM t WHERE snowflake_worker_id(arrival) = 3",
        "40000",
    );
}

#[test]
fn foreign_shards_feed_one_partitioned_table() {
    let (shards, hub) = ([source(1), source(2)], Server::worker(3).ready());
    let mut db = hub.db();
    db.run(
        "CREATE EXTENSION postgres_fdw;
         CREATE TABLE t (id bigint DEFAULT snowflake_nextval(), n int) PARTITION BY LIST (n)",
    );
    for (n, shard) in shards.iter().enumerate() {
        let (host, port) = (shard.dir().display(), shard.port);
        db.run(&format!(
            "CREATE SERVER s{n} FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host '{host}', port '{port}');
             CREATE USER MAPPING FOR postgres SERVER s{n} OPTIONS (user 'postgres');
             CREATE FOREIGN TABLE t{n} PARTITION OF t FOR VALUES IN ({n}) SERVER s{n} OPTIONS (table_name 't')"
        ));
    }
    in_parallel(3, |n| match shards.get(n) {
        Some(shard) => {
            _ = shard
                .db()
                .run(&format!("INSERT INTO t (n) SELECT {n} FROM generate_series(1, 20000)"))
        }
        None => _ = hub.db().run("INSERT INTO t (n) SELECT g % 2 FROM generate_series(1, 2000) g"),
    });
    db.expect(BY_WORKER, "1|20000\n2|20000\n3|2000");
}
