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

#[test]
fn after_half_a_minute_each_step_of_a_widening_names_what_it_waits_for() {
    let server = Server::worker(1).ready();
    let cases = [
        ("fill", "DELETE FROM t", "which has changed a row of public.t"),
        ("index", "INSERT INTO t VALUES (2)", "still waiting to lock"),
        ("freeze", "", "which is older than the copy of public.t"),
        ("swap", "TABLE t", "still waiting to lock public.t"),
    ];
    for (step, holding, said) in cases {
        let (mut db, mut holder) = (server.db(), server.db());
        db.run(
            "DROP TABLE IF EXISTS t; CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)",
        );
        if holding.is_empty() {
            holder.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT");
        }
        let script = db.lines("SELECT snowflake_widen_script('{t.id}')");
        let place = script.iter().position(|line| line.contains(step)).unwrap();
        script[..place].iter().for_each(|statement| _ = db.run(statement));
        let pid = holder.run(&format!("BEGIN ISOLATION LEVEL REPEATABLE READ; {holding}")).pid();
        let notices = std::thread::scope(|scope| {
            scope.spawn(|| _ = holder.run("SELECT pg_sleep(34); COMMIT"));
            server.notices(&script[place]).concat()
        });
        assert_contains(&notices, said);
        assert_contains(&notices, &format!("process {pid}"));
    }
}
