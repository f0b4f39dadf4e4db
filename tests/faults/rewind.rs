//! `pg_rewind` copies the other server's configuration.

use crate::support::process::output;
use crate::support::{Server, assert_rising_and_distinct, in_parallel};

#[test]
fn with_a_map_a_rewound_server_keeps_its_own_worker_id() {
    let old =
        Server::new().with("snowflake_id.worker_id_strategy", "map").with("wal_keep_size", "1GB");
    let mut old = old.with("snowflake_id.worker_id_map", "pg-a=1, pg-b=2").on_host("pg-a").ready();
    let new = old.standby().with("cluster_name", "copied").on_host("pg-b").started();
    new.db().run("SELECT pg_promote()").run("CHECKPOINT");
    old.db().run("CREATE TABLE diverged AS SELECT snowflake_nextval()");
    old.stop();

    output(old.program("pg_rewind").args(["-N", "-D", "data", "--source-server", &new.conninfo()]));
    let servers = [old.listen().started(), new];
    for (server, expected) in servers.iter().zip(["copied|1", "copied|2"]) {
        let sql = "SELECT current_setting('cluster_name'), worker_id FROM snowflake_status";
        server.db().expect(sql, expected);
    }
    assert_rising_and_distinct(&in_parallel(2, |n| servers[n].db().ids(300_000)));
}
