//! A copy of a database has no worker ID, and clones do not draw in step.

use std::collections::HashSet;

use super::{INSERT, with_table};
use crate::support::process::output;
use crate::support::server::PLAIN_EDITION;
use crate::support::{Server, assert_contains, assert_rising};

fn configured(server: Server) -> Server {
    let server = with_table(server.with("snowflake_id.worker_id", ""));
    server.db().run("SELECT snowflake_configure(7)");
    server
}

fn restore(source: &Server, options: &[&str]) -> Server {
    let target = Server::plain(1).with("snowflake_id.worker_id", "").started();
    let dump = output(source.client("pg_dump").args(options));
    output(target.client("psql").args([
        "-X",
        "-v",
        "ON_ERROR_STOP=1",
        "-f",
        &target.file("dump", dump),
    ]));
    target
}

#[test]
fn a_restored_dump_makes_no_id_until_it_is_configured() {
    for options in [&[][..], &["--schema-only"]] {
        let mut source = configured(Server::plain(1));
        // The second is a restore of a restore.
        for worker in [8, 9] {
            let old: i64 = source
                .db()
                .run("SELECT snowflake_advance(snowflake_min_id(now() + '1h'))")
                .get(INSERT);
            source = restore(&source, options);
            let mut db = source.db();
            assert_contains(&db.refuses_ids("55000"), "no worker ID");
            db.run(PLAIN_EDITION).refuses("SELECT snowflake_batch(5000)", "55000");
            db.run("SET snowflake_id.worker_id = 1").refuses_ids("55000");
            let new: i64 = db.run(&format!("SELECT snowflake_configure({worker})")).get(INSERT);
            db.expect(&format!("SELECT snowflake_worker_id({new})"), &worker.to_string());
            assert!(new > old || !options.is_empty());
        }
    }
}

#[test]
fn so_does_a_template_copy_unless_the_setting_agrees_but_not_a_renamed_database() {
    let server = configured(Server::plain(1));
    let old = server.db().get(INSERT);
    let mut admin = server.connect("postgres", "template1");
    admin
        .run("CREATE DATABASE copy TEMPLATE postgres")
        .run("ALTER DATABASE postgres RENAME TO renamed");
    server.connect("owner", "renamed").id();
    server.connect("owner", "copy").refuses_ids("55000");
    assert_rising(&[
        old,
        server.connect("owner", "copy").run("SET snowflake_id.worker_id = ' 7'").id(),
    ]);
}

#[test]
fn two_clones_begin_the_same_ticks_in_other_places() {
    let source = configured(Server::plain(1));
    source.db().run("SELECT snowflake_advance(snowflake_min_id(now() + '1h'))");
    let clone = source.backup(&[]).started();
    let [ours, theirs] = [source, clone].map(|server| {
        let mut db = server.db();
        let first = |_| db.run("SELECT snowflake_advance(snowflake_nextval())").id();
        (0..100).map(first).collect::<HashSet<_>>()
    });
    assert!(ours.intersection(&theirs).count() < 5);
    assert_eq!(
        ours.iter().map(|id| id >> 22).collect::<HashSet<_>>(),
        theirs.iter().map(|id| id >> 22).collect()
    );
}

#[test]
fn a_subscriber_of_all_tables_goes_on() {
    let [source, target] =
        [1, 2].map(|id| with_table(Server::plain(id).with("wal_level", "logical")));
    source.admin().run("CREATE PUBLICATION p FOR ALL TABLES");
    target
        .admin()
        .run(&format!("CREATE SUBSCRIPTION s CONNECTION '{}' PUBLICATION p", source.conninfo()));
    source.db().run(INSERT).run(PLAIN_EDITION).run("SELECT snowflake_configure(3)").run(INSERT);
    target.db().wait_for("SELECT count(*) = 2 FROM t");
}
