//! A static worker ID belongs to one server: copies are refused, and nothing else is.

use std::fs;

use crate::both_ways;
use crate::support::process::{give_away, output};
use crate::support::{Server, assert_contains, assert_rising};

both_ways!(
    a_base_backup_is_refused_until_it_has_its_own_worker_id,
    a_copy_of_the_files_is_refused_until_it_takes_over,
    a_restart_a_crash_and_a_restore_in_place_go_on,
    a_volume_that_moves_goes_on_and_the_log_says_so_once,
    recovery_from_an_archive_is_refused_for_good_but_its_standby_is_not,
    recovery_to_a_target_is_refused_even_if_it_restarts_first,
    a_standby_promoted_beside_its_primary_is_refused_until_that_stops,
    a_failover_goes_on_whatever_became_of_the_primary,
    a_rewound_server_goes_on_at_its_next_promotion,
    a_claim_that_cannot_be_read_is_refused,
);

const CLAIM: &str = "data/snowflake_id.claim";

fn claimed(server: Server) -> Server {
    let server = server.ready();
    server.db().id();
    server
}

#[track_caller]
fn assert_refused(server: &Server, cause: &str) {
    let mut db = server.db();
    let error = db.refuses_ids("55000");
    for part in [cause, "worker_id of its own", "snowflake_take_over()"] {
        assert_contains(&error, part);
    }
    assert_contains(&db.text("SELECT problem FROM snowflake_status WHERE NOT ready"), cause);
}

fn promoted(standby: Server) -> Server {
    standby.db().expect("SELECT pg_promote()", "t");
    standby
}

fn a_base_backup_is_refused_until_it_has_its_own_worker_id() {
    let source = claimed(Server::worker(1));
    let mut copy = source.backup(&[]).started();
    assert_refused(&copy, "a copy");
    copy.restart();
    assert_refused(&copy, "a copy");
    copy.restart_with(&[("worker_id", "2")]);
    copy.db().expect("SELECT snowflake_worker_id(snowflake_nextval())", "2");
    source.db().id();
}

fn a_copy_of_the_files_is_refused_until_it_takes_over() {
    let mut source = claimed(Server::worker(1));
    let before = source.db().id();
    source.stop();
    let mut copy = source.carried_by(&["cp", "-a"]).started();
    assert_refused(&copy, "a copy");
    copy.db().error("BEGIN READ ONLY; SELECT snowflake_take_over()", "25006");
    copy.db().run("BEGIN; SELECT snowflake_take_over(); ROLLBACK");
    copy.crash();
    copy.start();
    assert_rising(&[before, copy.db().id()]);
}

fn a_restart_a_crash_and_a_restore_in_place_go_on() {
    let mut server = claimed(Server::worker(1));
    server.restart();
    let first = server.db().id();
    let mut victim = server.db();
    server.kill_backend(victim.pid());
    let second = server.db().id();
    server.stop();
    let kept = server.carried_by(&["mv"]);
    output(
        crate::support::process::command("cp", server.dir())
            .arg("-a")
            .arg(kept.path("data"))
            .arg("data"),
    );
    assert_rising(&[first, second, server.listen().started().db().id()]);
}

fn a_volume_that_moves_goes_on_and_the_log_says_so_once() {
    let mut server = claimed(Server::worker(1).on_host("old"));
    server.stop();
    let mut moved = server.carried_by(&["mv"]).on_host("new").started();
    moved.db().id();
    moved.restart();
    moved.db().id();
    assert_eq!(moved.log().matches("disk snapshot").count(), 1);
}

/// A stopped copy that recovers all of its source's archive.
fn with_archive() -> (Server, Server) {
    let source = Server::worker(1).with("archive_mode", "on");
    let archive = source.path("archive");
    fs::create_dir(&archive).unwrap();
    give_away(&archive);
    let source =
        claimed(source.with("archive_command", &format!("cp %p {}/%f", archive.display())));
    let copy = source.backup(&[]).with("archive_mode", "off");
    copy.file("data/recovery.signal", "");
    (source, copy.with("restore_command", &format!("cp {}/%f %p", archive.display())))
}

fn recovered(copy: Server) -> Server {
    let copy = copy.started();
    copy.db().wait_for("SELECT NOT pg_is_in_recovery()");
    copy
}

fn recovery_from_an_archive_is_refused_for_good_but_its_standby_is_not() {
    let (_source, copy) = with_archive();
    let mut copy = recovered(copy);
    assert_refused(&copy, "recovered from a backup");
    copy.restart();
    assert_refused(&copy, "recovered from a backup");

    let standby = copy.standby().started();
    copy.db().run("SELECT snowflake_take_over()").id();
    copy.crash();
    let mut standby = promoted(standby);
    standby.restart();
    standby.db().id();
}

fn recovery_to_a_target_is_refused_even_if_it_restarts_first() {
    let (_source, copy) = with_archive();
    let mut copy = recovered(
        copy.with("recovery_target", "immediate").with("recovery_target_action", "promote"),
    );
    copy.restart();
    assert_refused(&copy, "recovered from a backup");
}

fn a_standby_promoted_beside_its_primary_is_refused_until_that_stops() {
    let in_parts =
        Server::new().with("snowflake_id.datacenter_id", "1").with("snowflake_id.machine_id", "7");
    // The second has made no ID, so its standby has no claim.
    for mut primary in [claimed(Server::worker(1)), in_parts.ready()] {
        let standby = promoted(primary.standby().started());
        assert_refused(&standby, "former primary is still running");
        primary.stop();
        standby.db().id();
    }
}

fn a_failover_goes_on_whatever_became_of_the_primary() {
    let mut primary = claimed(Server::worker(1));
    let [hung, looped, crashed, renumbered] = [(); 4].map(|()| primary.standby().started());

    primary.signal_all(libc::SIGSTOP);
    promoted(hung).db().run("SET statement_timeout = '20s'").id();
    primary.signal_all(libc::SIGCONT);

    let looped = promoted(looped);
    looped.db().run(&format!("ALTER SYSTEM SET primary_conninfo = '{}'", looped.conninfo()));
    looped.reload("primary_conninfo", &looped.conninfo());
    looped.db().id();

    primary.restart_with(&[("worker_id", "2")]);
    promoted(renumbered).db().id();

    primary.crash();
    let mut crashed = promoted(crashed);
    crashed.crash();
    crashed.start();
    crashed.db().id();
}

fn a_rewound_server_goes_on_at_its_next_promotion() {
    let mut old = claimed(Server::worker(1).with("wal_keep_size", "1GB"));
    let new = old.standby().started();
    let mut new = promoted(new);
    old.db().run("CREATE TABLE diverged ()");
    old.stop();
    let first = new.db().run("CHECKPOINT").id();

    let source = new.conninfo();
    output(old.program("pg_rewind").args(["-N", "-R", "-D", "data", "--source-server", &source]));
    let old = old.listen().started();
    new.db().wait_for("SELECT replay_lsn >= pg_current_wal_flush_lsn() FROM pg_stat_replication");
    new.stop();
    assert_rising(&[first, promoted(old).db().id()]);
}

fn a_claim_that_cannot_be_read_is_refused() {
    let mut server = claimed(Server::worker(1));
    let whole = fs::read_to_string(server.path(CLAIM)).unwrap();
    for text in ["", &whole[..whole.len() - 3], &whole.replace("claim 1", "claim 2")] {
        server.file(CLAIM, text);
        server.restart();
        assert_refused(&server, "cannot be read");
    }
    server.db().run("SELECT snowflake_take_over()").id();

    // As at the first start after an upgrade from a release without claims.
    fs::remove_file(server.path(CLAIM)).unwrap();
    server.restart();
    server.db().id();
    assert_eq!(fs::read_to_string(server.path(CLAIM)).unwrap(), whole);
}

#[test]
fn a_cancel_does_not_pass_for_a_primary_that_is_gone() {
    let primary = claimed(Server::worker(1));
    let standby = promoted(primary.standby().started());
    primary.signal_all(libc::SIGSTOP);
    standby.db().error("SET statement_timeout = '100ms'; SELECT snowflake_nextval()", "57014");
    primary.signal_all(libc::SIGCONT);
    assert_refused(&standby, "still running");
}

#[test]
fn a_standby_tells_beforehand_what_would_stop_its_ids() {
    let primary = Server::new().with("snowflake_id.worker_id_strategy", "map");
    let primary = claimed(primary.with("snowflake_id.worker_id_map", "a=1, b=2").on_host("a"));
    for (host, setting, value, cause) in [
        ("b", "max_lead", "1s", ""),
        ("c", "max_lead", "1s", "is not in the map"),
        ("b", "worker_id", "1", "disagrees"),
        ("b", "layout", "discord", "another layout"),
        ("b", "worker_id_strategy", "lease", "coordinator is not set"),
    ] {
        let standby =
            primary.standby().on_host(host).with(&format!("snowflake_id.{setting}"), value);
        let standby = standby.started();
        let warning = standby.db().text("SELECT warning FROM snowflake_status");
        assert_contains(&warning, cause);
        assert_eq!(warning.contains("After a promotion"), !cause.is_empty(), "{warning}");
    }
}
