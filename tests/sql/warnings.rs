//! Mistakes in the configuration show in `snowflake_status`.

use crate::both_ways;
use crate::support::{Server, assert_contains};

const WARNING: &str = "SELECT warning FROM snowflake_status WHERE ready";

both_ways!(
    a_line_without_effect_is_named,
    an_unknown_name_stops_a_databases_first_id,
    only_a_real_change_of_a_latched_setting_is_named,
);

fn a_line_without_effect_is_named() {
    let mut server = Server::worker(1).ready();
    server.db().id();
    server.restart_with(&[("layuot", "hunter2"), ("Epoch", "0"), ("max_clock_lag", "5 minutes")]);
    server.db().run("CREATE ROLE monitor LOGIN");
    assert_eq!(
        server.connect("monitor", "postgres").text(WARNING),
        "snowflake_id.epoch is not a setting. snowflake_id.layuot is not a setting. \
         snowflake_id.max_clock_lag is invalid: \"5 minutes\" is out of range, or has an unknown unit."
    );
    assert_eq!(server.notices("SELECT snowflake_nextval()"), [""; 0]);
}

fn an_unknown_name_stops_a_databases_first_id() {
    let mut server = Server::worker(1);
    server.file("data/postgresql.auto.conf", "snowflake_id.layuot = discord");
    server = server.ready();
    let mut db = server.db();
    assert_contains(&db.refuses_ids("55000"), "snowflake_id.layuot is not a setting");
    db.refuses("SELECT snowflake_advance(1)", "55000");
    db.expect("SELECT ready FROM snowflake_status", "f");

    // Corrected, it must not let the default through before it is in force.
    server.file("data/postgresql.auto.conf", "snowflake_id.layout = discord");
    if db.run("SELECT pg_reload_conf()").try_ids(1).is_err() {
        server.restart();
    }
    server
        .db()
        .expect("SELECT layout ~ '2015', snowflake_nextval() > 0 FROM snowflake_status", "t|t");
}

fn only_a_real_change_of_a_latched_setting_is_named() {
    let server = Server::worker(1).ready();
    let mut db = server.db();
    db.id();
    db.script(
        "ALTER SYSTEM SET snowflake_id.worker_id = '001';
         ALTER SYSTEM SET snowflake_id.layout = 'Leaf';",
    );
    db.expect(WARNING, "");
    db.run("ALTER SYSTEM SET snowflake_id.worker_id = 2").run("SELECT pg_reload_conf()");
    db.expect(
        WARNING,
        "snowflake_id.worker_id has changed, which takes effect at the next restart.",
    );
}
