//! The settled ID across restarts, promotions, slow flushes and new leases.

use super::slow_flush::{during_an_extension, server_with_still_cursor};
use crate::both_ways;
use crate::sql::feed::{INSERT, SETTLED, assert_free, with_table};
use crate::support::{Server, assert_rising};

both_ways!(
    after_a_crash_with_the_clock_set_back_it_covers_old_rows_and_no_new_one,
    a_prepared_transaction_holds_it_back_across_a_restart_and_a_promotion,
);

fn after_a_crash_with_the_clock_set_back_it_covers_old_rows_and_no_new_one() {
    let mut server = with_table(Server::worker(9).with_clock());
    let mut other = server.database("other");
    let row: i64 = server.db().get(INSERT);
    // The cursor is then far above this database's mark.
    other.run("SELECT snowflake_advance(snowflake_min_id(now() + '1h'))");
    let before: i64 = server.db().get(SETTLED);

    server.crash();
    server.configure("snowflake_id.worker_id", "1");
    server.start_at(-3600.0);
    let mut db = server.db();
    let mark = db.text("TABLE snowflake_internal.high_water");
    let after: i64 = db.get(SETTLED);
    db.expect("TABLE snowflake_internal.high_water", &mark);
    assert!(row <= before && row <= after);
    assert_rising(&[before.max(after), db.id()]);
}

fn a_prepared_transaction_holds_it_back_across_a_restart_and_a_promotion() {
    let mut primary = with_table(Server::worker(1).with("max_prepared_transactions", "2"));
    let mut db = primary.db();
    let prepared: i64 = db.run("BEGIN").get(INSERT);
    db.run("PREPARE TRANSACTION 'p'").run(INSERT);
    primary.restart();

    let standby = primary.standby().with("snowflake_id.worker_id", "2").started();
    standby.db().refuses(SETTLED, "55000");
    standby.db().run("SELECT pg_promote()");
    for server in [&primary, &standby] {
        let mut db = server.db();
        assert!(db.run(INSERT).get::<i64>(SETTLED) < prepared);
        assert_free(db.run("COMMIT PREPARED 'p'"));
    }
}

#[test]
fn a_snapshot_from_before_a_promotion_settles_nothing() {
    let primary = with_table(Server::worker(1));
    let standby = primary.standby().with("snowflake_id.worker_id", "2").started();
    let mut reader = standby.db();
    reader.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT");
    primary.db().run(INSERT);
    standby.db().wait_for("SELECT count(*) = 1 FROM t");
    standby.db().run("SELECT pg_promote()");
    reader.expect(SETTLED, "0");
    assert_free(reader.run("COMMIT"));
}

#[test]
fn while_the_mark_is_being_flushed_it_neither_waits_nor_passes_the_old_one() {
    let server = server_with_still_cursor(Server::worker(1));
    let mut db = server.db();
    during_an_extension(&server, |ceiling| {
        let last = db.run("SET statement_timeout = '1s'").id();
        assert_rising(&[last - 1, db.get(SETTLED), db.id()]);
        // This raises the cursor past the flushed mark before it waits.
        db.error("SELECT snowflake_advance(snowflake_min_id(now() + '2h'))", "57014");
        db.expect(SETTLED, &(ceiling - 1).to_string());
    });
}
