//! The status view, `snowflake_advance` and `snowflake_reset`.

use crate::support::{Server, assert_contains, assert_rising};

#[test]
fn status_describes_a_healthy_server_to_any_role_and_reserves_nothing() {
    let server = Server::worker(39).ready();
    server.db().run("CREATE ROLE monitor LOGIN");
    let mut monitor = server.connect("monitor", "postgres");
    monitor.run("SET default_transaction_read_only = on").settle().expect(
        "SELECT * FROM snowflake_status",
        "t|||39|static|epoch=2010-11-04T01:42:54.657Z unit=1ms time=41 datacenter=5 machine=5 \
         sequence=12|2080-07-10 17:30:30.209+00|00:00:00||0|0|||0|",
    );
    let id = server.db().id();
    monitor.expect(
        &format!("SELECT reserved_until - snowflake_timestamp({id}) FROM snowflake_status"),
        "00:00:01",
    );
}

#[test]
fn advance_lifts_every_connection_above_an_id_of_any_worker_for_good() {
    let mut server = Server::worker(1).ready();
    let (mut db, mut other) = (server.db(), server.db());
    other.id();
    let foreign: i64 = db.get("SELECT snowflake_max_id(now() + '1h')");
    db.run(&format!(
        "SELECT snowflake_advance({foreign}), snowflake_advance(0), snowflake_advance(NULL)"
    ));
    assert_rising(&[foreign, other.id()]);

    let later: i64 = db.get("SELECT snowflake_max_id(now() + '2h')");
    db.run(&format!("BEGIN; SELECT snowflake_advance({later})"));
    server.crash();
    server.start();
    assert_rising(&[later, server.db().id()]);
}

#[test]
fn advance_refuses_beyond_max_clock_lag_and_changes_nothing() {
    let server = Server::worker(1).ready();
    let mut db = server.db();
    let error = db.refuses("SELECT snowflake_advance(snowflake_min_id(now() + '25h'))", "55000");
    assert_contains(&error, "max_clock_lag");
    db.refuses("SELECT snowflake_advance(9223372036854775807)", "55000");
    db.refuses("SELECT snowflake_advance(-1)", "22023");
    db.expect("SELECT lead < '2s', reserved_until FROM snowflake_status", "t|");
}

#[test]
fn a_changed_layout_is_refused_until_a_reset() {
    let mut server = Server::worker(1).with("snowflake_id.layout", "discord").ready();
    let before = server.db().id();
    server.restart_with(&[("layout", "Twitter, epoch = 2015-01-01")]);
    assert_rising(&[before, server.db().id()]);

    server.restart_with(&[("layout", "twitter")]);
    let mut db = server.db();
    for call in
        ["nextval()", "parse(1)", "timestamp(1)", "min_id(now())", "to_uuid(1)", "advance(1)"]
    {
        assert_contains(
            &db.refuses(&format!("SELECT snowflake_{call}"), "55000"),
            "another layout",
        );
    }
    db.expect(
        &format!("SELECT snowflake_worker_id({before}, 'discord'), ready FROM snowflake_status"),
        "1|f",
    );
    server.database("unmarked").id();

    db.run(&format!("SELECT snowflake_reset(); SELECT snowflake_advance({before})"));
    assert_rising(&[before, db.id()]);
}

#[test]
fn reset_is_refused_only_where_this_server_has_generated() {
    let server = Server::worker(1).ready();
    server.db().id();
    server.db().refuses("SELECT snowflake_reset()", "55000");
    server.database("unused").run("SELECT snowflake_reset()");
}

#[test]
fn monitors_of_sequence_exhaustion_do_not_see_the_mark() {
    let server = Server::worker(1).ready();
    let mut db = server.db();
    db.run("SELECT setval('snowflake_internal.high_water', 1)").id();
    db.expect("SELECT last_value IS NULL FROM pg_sequences", "t");
    db.expect("SELECT last_value >> 44 FROM snowflake_internal.high_water", "431912");
}
