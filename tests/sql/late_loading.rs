//! A server that preloads nothing.

use std::sync::Barrier;

use postgres::NoTls;

use crate::support::{
    Db, Server, assert_contains, assert_rising, assert_rising_and_distinct, in_parallel, manual,
};

const DESCRIBE: &str = "SELECT worker_id, layout ~ '2015', current_setting('snowflake_id.max_lead') FROM snowflake_status";

fn late() -> Server {
    Server::new().not_preloaded()
}

/// Nothing about it is the default.
fn configured(server: Server) -> Server {
    let server = server.with("snowflake_id.worker_id", "5").with("snowflake_id.layout", "discord");
    server.with("snowflake_id.max_lead", "2s")
}

#[test]
fn the_readmes_statements_give_ids_in_the_very_next_one() {
    let server = late().started();
    let mut db = server.db();
    db.script(&manual::blocks("README.md", "Install", "sql")[0]);
    db.expect("SELECT snowflake_worker_id(snowflake_nextval())", "1");
    server.db().expect("SELECT ready, worker_id, warning FROM snowflake_status", "t|1|");
}

#[test]
fn a_reload_corrects_the_settings_until_the_first_id_and_not_after() {
    let mut server = late().ready();
    let (mut db, mut other) = (server.db(), server.db());
    assert_contains(&db.refuses_ids("55000"), "reload the configuration");
    let set = |db: &mut Db, line: &str| {
        db.run(&format!("ALTER SYSTEM SET snowflake_id.{line}")).run("SELECT pg_reload_conf()");
    };
    set(&mut db, "worker_id = 9");
    db.expect(DESCRIBE, "9|f|1s");
    set(&mut db, "layout = discord");
    set(&mut db, "worker_id = 5");
    let first = db.id();

    set(&mut db, "worker_id = 4");
    set(&mut db, "layout = twitter");
    db.wait_for("SELECT current_setting('snowflake_id.layout') = 'twitter'");
    for db in [&mut db, &mut other, &mut server.db()] {
        db.expect(DESCRIBE, "5|t|1s");
        db.expect(
            "SELECT worker_id, created_at < now() + '3s' FROM snowflake_parse(snowflake_nextval())",
            "5|t",
        );
        let warning = db.text("SELECT warning FROM snowflake_status");
        assert_eq!(warning.matches("takes effect at the next restart").count(), 2, "{warning}");
    }

    // A call that fails latches nothing.
    server.restart();
    let mut db = server.db();
    assert_contains(&db.refuses_ids("55000"), "another layout");
    set(&mut db, "layout = discord");
    assert_rising(&[first, db.id()]);
}

#[test]
fn many_first_callers_share_one_cursor() {
    let mut server = configured(late()).ready();
    let mut lists = vec![];
    for _ in 0..3 {
        server.restart();
        let barrier = Barrier::new(32);
        let (mut dbs, ids): (Vec<_>, Vec<_>) = in_parallel(32, |_| {
            let mut db = server.db();
            barrier.wait();
            let ids = db.ids(2000);
            (db, ids)
        })
        .into_iter()
        .unzip();
        lists.extend(ids);
        // The mark alone would keep separate cursors apart, but not in order.
        assert_rising(&(0..96).map(|turn| dbs[turn % 32].id()).collect::<Vec<_>>());
    }
    assert_rising_and_distinct(&lists);
}

#[test]
fn a_parallel_worker_can_be_the_first_to_load_it() {
    let mut server = configured(late()).ready();
    server.db().run(
        "CREATE FUNCTION epoch() RETURNS text LANGUAGE plpgsql PARALLEL SAFE AS
         $$ BEGIN RETURN concat_ws(' ', snowflake_timestamp(1::bigint << 40)::date, pg_backend_pid()); END $$",
    );
    for setting in ["", "SET snowflake_id.layout = 'mastodon'"] {
        server.restart();
        let mut db = server.db();
        db.run(setting).run(
            "SELECT set_config(name, 'on', false) FROM pg_settings
             WHERE name IN ('force_parallel_mode', 'debug_parallel_query')",
        );
        let (leader, answer) = (db.pid(), db.text("SELECT epoch()"));
        assert!(
            answer.starts_with("2015-01-01 ") && !answer.ends_with(&format!(" {leader}")),
            "{answer}"
        );
        db.expect("SELECT snowflake_worker_id(snowflake_nextval())", "5");
    }
}

#[test]
fn no_route_lets_a_role_change_a_setting() {
    let mut by_command_line = late();
    by_command_line.arguments = [
        "-c",
        "snowflake_id.worker_id=5",
        "--snowflake_id.layout=discord",
        "-csnowflake_id.max-lead=2s",
    ]
    .map(String::from)
    .into();
    let lines = [
        "worker_id = 9",
        "layout = mastodon",
        "max_lead = 7",
        "worker_id_strategy = hostname",
        "machine_id = 9",
    ];
    let each = |command: &str| lines.map(|line| format!("{command} snowflake_id.{line};")).concat();
    let options = lines.map(|line| format!("-c snowflake_id.{}", line.replace(' ', ""))).join(" ");

    for server in [configured(late()), by_command_line] {
        let mut server = server.ready();
        server.db().run("CREATE ROLE clerk LOGIN");
        for (by_admin, options, by_clerk) in [
            (String::new(), "", each("SET")),
            (String::new(), "", format!("BEGIN; SAVEPOINT s; {}", each("SET LOCAL"))),
            (String::new(), &*options, String::new()),
            (each("ALTER ROLE clerk SET"), "", String::new()),
            (each("ALTER DATABASE postgres SET") + "ALTER ROLE clerk RESET ALL", "", String::new()),
        ] {
            server.db().run(&by_admin);
            // So that this connection is the one to latch.
            server.restart();
            let mut clerk =
                Db(server.config("clerk", "postgres").options(options).connect(NoTls).unwrap());
            clerk.run(&by_clerk).expect("SELECT snowflake_worker_id(snowflake_nextval())", "5");
            clerk.run("ROLLBACK; RESET ALL").expect(DESCRIBE, "5|t|2s");
            clerk.error("SET snowflake_id.worker_id = 9", "55P02");
        }
    }
}

#[test]
fn a_connection_that_cannot_learn_the_servers_value_latches_nothing() {
    let server = configured(late()).ready();
    let tampering = || {
        Db(server
            .config("postgres", "postgres")
            .options("-c snowflake_id.layout=mastodon")
            .connect(NoTls)
            .unwrap())
    };
    server.file("data/postgresql.auto.conf", "this is no setting at all");
    assert_contains(&tampering().refuses_ids("55000"), "could not determine");
    server.file("data/postgresql.auto.conf", "");
    std::fs::remove_file(server.path("data/postgresql.conf")).unwrap();
    let mut db = tampering();
    assert_contains(&db.refuses_ids("55000"), "could not determine");
    server.db().id();
    db.expect(
        "SELECT worker_id, created_at < now() + '5s' FROM snowflake_parse(snowflake_nextval())",
        "5|t",
    );
}

#[test]
fn set_does_not_bring_a_change_into_force_before_its_reload() {
    let server = configured(late()).ready();
    server.configure("snowflake_id.worker_id", "6");
    let mut db = server.db();
    db.run("SET snowflake_id.worker_id = 9")
        .expect("SELECT snowflake_worker_id(snowflake_nextval())", "5");
}

#[test]
fn a_rejected_layout_is_never_replaced_by_the_default() {
    let server = Server::worker(1).not_preloaded().ready();
    let mut early = server.db();
    early.run("TABLE snowflake_status");
    server.reload("snowflake_id.layout", "discrod");
    early.wait_for("SELECT NOT ready FROM snowflake_status");
    for db in [&mut early, &mut server.db()] {
        assert_contains(&db.refuses_ids("55000"), "\"discrod\" is not a preset");
    }
}

#[test]
fn secrets_are_hidden_once_it_is_loaded_and_the_coordinator_needs_preloading() {
    let server = Server::worker(1).not_preloaded();
    let mut server = server.with("snowflake_id.coordinator", "redis://127.0.0.1:1").ready();
    server.db().run("CREATE ROLE clerk LOGIN");
    let mut clerk = server.connect("clerk", "postgres");
    clerk.expect("SELECT ready, warning ~ 'shared_preload_libraries' FROM snowflake_status", "t|t");
    clerk.error("SHOW snowflake_id.coordinator", "42501");
    clerk.expect("SELECT count(*) FROM snowflake_counters", "0");
    let counter = clerk.refuses("SELECT snowflake_counter_nextval('c')", "55000");
    server.restart_with(&[("worker_id_strategy", "lease")]);
    for error in [counter, server.db().refuses_ids("55000")] {
        assert_contains(&error, "Add snowflake_id to shared_preload_libraries");
    }
}

#[test]
fn the_manuals_change_to_a_map_takes_a_restart_after_the_first_id() {
    let mut server = late().started();
    server.db().script(&manual::blocks("README.md", "Install", "sql")[0]);
    let worker = "SELECT snowflake_worker_id(snowflake_nextval())";
    server.db().expect(worker, "1");
    let host = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap();
    let change = manual::blocks("docs/worker-ids.md", "`map`", "sql").remove(0);
    server.db().script(&change.replace("pg-b", host.trim()));
    server
        .db()
        .run("SELECT pg_reload_conf()")
        .wait_for("SELECT warning ~ 'restart' FROM snowflake_status");
    server.db().expect(worker, "1");
    server.restart();
    server.db().expect(worker, "2");
}
