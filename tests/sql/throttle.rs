//! What holds a burst back. These check bounds that hold at any speed.

use crate::support::Server;
use crate::support::db::sqlstate;

/// Two IDs an hour, so that a few calls reach the limit on any machine.
fn narrow_server() -> Server {
    let server = Server::worker(0).with("snowflake_id.max_lead", "0");
    server.with("snowflake_id.layout", "epoch=0 unit=3600s time=30 sequence=1").ready()
}

#[test]
fn a_burst_borrows_max_lead_and_no_more() {
    let server = narrow_server();
    let mut db = server.db();
    for max_lead in ["0", "3h"] {
        server.reload("snowflake_id.max_lead", max_lead);
        db.wait_for(&format!("SELECT current_setting('snowflake_id.max_lead') = '{max_lead}'"));
        let limit = format!("SELECT snowflake_max_id(now() + '{max_lead}')");
        let earliest: i64 = db.get(&limit);
        db.error("SET statement_timeout = '1s'; SELECT count(*) FROM snowflake_batch(20)", "57014");
        let last: i64 = db.get("SELECT snowflake_lastval()");
        assert!((earliest..=db.get(&limit)).contains(&last));
    }
}

#[test]
fn a_throttled_call_obeys_statement_timeout() {
    let server = narrow_server();
    let mut db = server.db();
    db.error("SET statement_timeout = '1s'; SELECT count(*) FROM snowflake_batch(10)", "57014");
    db.expect("SELECT throttle_waits > 0 FROM snowflake_status", "t");
}

#[test]
fn a_throttled_call_shows_its_wait_event_and_can_be_cancelled() {
    let server = narrow_server();
    let (mut db, mut admin) = (server.db(), server.db());
    let pid = db.pid();

    let waiter = std::thread::spawn(move || db.try_ids(10).unwrap_err());
    admin.await_event(pid, "SnowflakeThrottle");
    admin.run(&format!("SELECT pg_cancel_backend({pid})"));
    assert_eq!(sqlstate(&waiter.join().unwrap()), "57014");
}
