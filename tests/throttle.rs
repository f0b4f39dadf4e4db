//! What holds a burst back. These check bounds that hold at any speed.

use crate::support::db::sqlstate;
use crate::support::{Server, assert_rising};

/// Four IDs a millisecond, so that any machine outruns it.
fn narrow_server(max_lead: &str) -> Server {
    let server = Server::worker(1).with("snowflake_id.layout", "time=41 machine=10 sequence=2");
    server.with("snowflake_id.max_lead", max_lead).ready()
}

#[test]
fn a_burst_borrows_max_lead_and_no_more() {
    let server = narrow_server("300ms");
    let mut db = server.db();
    let greatest_lead = "SELECT round(1000 * extract(epoch FROM max(lead)))::int FROM (
        SELECT snowflake_timestamp(snowflake_nextval()) - clock_timestamp() AS lead
        FROM generate_series(1, 4000)) ids";
    assert!((250..=300).contains(&db.get::<i32>(greatest_lead)));
    db.expect("SELECT throttle_waits > 0 FROM snowflake_status", "t");

    server.reload("snowflake_id.max_lead", "0");
    assert!(server.db().settle().get::<i32>(greatest_lead) <= 0);
}

#[test]
fn a_throttled_call_obeys_statement_timeout() {
    let server = narrow_server("0");
    let mut db = server.db();
    let before = db.id();
    db.error(
        "SET statement_timeout = 100; SELECT count(*) FROM snowflake_batch(100000000)",
        "57014",
    );
    assert_rising(&[before, db.id()]);
}

#[test]
fn a_throttled_call_shows_its_wait_event_and_can_be_cancelled() {
    let server = Server::worker(0).with("snowflake_id.max_lead", "0");
    let server = server.with("snowflake_id.layout", "unit=3600s time=30 sequence=1").ready();
    let (mut db, mut admin) = (server.db(), server.db());
    let pid = db.pid();
    let is_named: bool = admin.get("SELECT current_setting('server_version_num')::int >= 170000");
    let event = if is_named { "SnowflakeThrottle" } else { "Extension" };

    let waiter = std::thread::spawn(move || db.try_ids(10).unwrap_err());
    admin.wait_for(&format!(
        "SELECT wait_event = '{event}' FROM pg_stat_activity WHERE pid = {pid}"
    ));
    admin.run(&format!("SELECT pg_cancel_backend({pid})"));
    assert_eq!(sqlstate(&waiter.join().unwrap()), "57014");
}
