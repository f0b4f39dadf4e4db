//! Beside other libraries.

use crate::both_ways;
use crate::support::Server;

both_ways!(seven_cache_callbacks_of_others_leave_room_for_ours);

fn seven_cache_callbacks_of_others_leave_room_for_ours() {
    let server = Server::worker(1);
    let module = server.module("greedy", include_str!("../support/greedy.c"));
    let server = server.with("session_preload_libraries", &module).ready();
    server.db().expect(
        "CREATE TABLE t (id bigint PRIMARY KEY DEFAULT snowflake_nextval());
         INSERT INTO t DEFAULT VALUES; COMMIT;
         SELECT count(*) FROM t WHERE id <= snowflake_settled_id();
         SELECT count(*) FROM t WHERE snowflake_timestamp(id, 'twitter') > '2020-01-01'",
        "1\n1",
    );
}
