//! Standbys, promotion and point-in-time recovery.

use std::fs;

use crate::both_ways;
use crate::support::process::give_away;
use crate::support::{Server, assert_rising};

both_ways!(
    a_standby_decodes_and_once_promoted_goes_on_above_its_primary,
    point_in_time_recovery_goes_on_above_the_recovered_rows,
);

const FILL: &str = "INSERT INTO t SELECT FROM generate_series(1, 1000)";

fn with_table(server: Server) -> Server {
    let server = server.ready();
    server.db().run("CREATE TABLE t (id bigint PRIMARY KEY DEFAULT snowflake_nextval())");
    server
}

fn a_standby_decodes_and_once_promoted_goes_on_above_its_primary() {
    let mut primary = with_table(Server::worker(1));
    let mut standby = primary.standby().with_clock();
    standby.start_at(-3600.0);
    let highest: i64 = primary.db().run(FILL).get("SELECT max(id) FROM t");

    let mut db = standby.db();
    db.wait_for("SELECT count(*) = 1000 FROM t");
    db.refuses_ids("25006");
    db.expect("SELECT DISTINCT snowflake_worker_id(id) FROM t", "1");
    db.expect(
        "SELECT ready, problem, worker_id, reserved_until > now() FROM snowflake_status",
        "f|the server is a standby|1|t",
    );

    primary.crash();
    standby.db().expect("SELECT pg_promote()", "t");
    assert_rising(&[highest, db.id(), standby.db().id()]);
}

fn point_in_time_recovery_goes_on_above_the_recovered_rows() {
    let source = Server::worker(1).with_clock().with("archive_mode", "on");
    let archive = source.path("archive");
    fs::create_dir(&archive).unwrap();
    give_away(&archive);
    let source =
        with_table(source.with("archive_command", &format!("cp %p {}/%f", archive.display())));
    let copy = source.backup(&[]).with_clock().with("archive_mode", "off");

    let mut db = source.db();
    source.set_clock(600.0);
    let highest: i64 = db.run(FILL).get("SELECT max(id) FROM t");
    db.run("SELECT pg_create_restore_point('here')");
    source.set_clock(1200.0);
    let segment = db.run(FILL).text("SELECT pg_walfile_name(pg_switch_wal())");
    db.wait_for(&format!("SELECT last_archived_wal >= '{segment}' FROM pg_stat_archiver"));

    copy.file("data/recovery.signal", "");
    let mut copy = copy
        .with("restore_command", &format!("cp {}/%f %p", archive.display()))
        .with("recovery_target_name", "here")
        .with("recovery_target_action", "promote");
    copy.start_at(-3600.0);
    let mut db = copy.db();
    db.wait_for("SELECT NOT pg_is_in_recovery()");
    db.expect("SELECT count(*), max(id) FROM t", &format!("1000|{highest}"));
    assert_rising(&[highest, db.run("SELECT snowflake_take_over()").id()]);
}
