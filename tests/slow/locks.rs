//! A schema tool behind readers that never pause.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use crate::support::{Server, assert_contains, in_parallel, pause};

#[test]
fn after_half_a_minute_it_names_the_blocker_and_gets_through() {
    let server = Server::worker(1).ready();
    server.db().run("CREATE TABLE t (id serial PRIMARY KEY)");
    let is_done = AtomicBool::new(false);
    let said = in_parallel(4, |n| {
        pause(300 * n as u64);
        if n == 3 {
            let said =
                server.notices("SET statement_timeout = '2min'; SELECT snowflake_convert('t')");
            is_done.store(true, SeqCst);
            return said.concat();
        }
        // Each keeps its own beat, so that one of them has always just begun.
        let (mut db, began) = (server.db(), std::time::Instant::now());
        while !is_done.load(SeqCst) && began.elapsed().as_secs() < 130 {
            let rest = 900 - began.elapsed().as_millis() % 900;
            db.run(&format!("SELECT count(*), pg_sleep({rest} / 1000.0) FROM t"));
        }
        String::new()
    });
    assert_contains(&said[3], "NOTICE: still waiting to lock public.t, which is held by process ");
}
