//! Upgrading a database of 0.3.0 while it is written and polled.

use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use super::INSERT;
use crate::release::packages::copy_of_server;
use crate::support::process::{output, scratch};
use crate::support::server::PLAIN_EDITION;
use crate::support::{Server, assert_contains, assert_rising_and_distinct, in_parallel, until};

const OLD: &str = include_str!("../fixtures/catalogs/plain-0.3.0.sql");
const OBJECTS: &str = "
    SELECT proname::text FROM pg_proc WHERE pronamespace = 'snowflake_internal'::regnamespace
    UNION ALL SELECT concat(relname, ' ', obj_description(oid, 'pg_class')) FROM pg_class
    WHERE relnamespace = 'snowflake_internal'::regnamespace ORDER BY 1";

fn under_load(server: &Server, upgrade: &str) {
    let mut db = server.db();
    db.run("CREATE TABLE t (id bigint PRIMARY KEY DEFAULT snowflake_nextval())");
    let (count, writing, is_done) =
        (AtomicUsize::new(0), AtomicUsize::new(3), AtomicBool::new(false));
    let mut lists = in_parallel(5, |n| {
        let (mut db, mut ids, mut errors) = (server.db(), vec![0], 0);
        match n {
            0 => {
                until("there are rows", || count.load(SeqCst) > 200);
                let before = db.run(upgrade).get::<i64>("SELECT count(*) FROM t") as usize;
                until("there are more", || count.load(SeqCst) > before + 200);
                is_done.store(true, SeqCst);
            }
            1 => until("all rows have come", || {
                let (is_last, after) = (writing.load(SeqCst) == 0, ids.last().unwrap());
                let poll = format!(
                    "SELECT ARRAY(SELECT id FROM t WHERE id > {after} AND id <= snowflake_settled_id() ORDER BY id)"
                );
                db.try_get::<Vec<i64>>(&poll)
                    .map(|rows| ids.extend(rows))
                    .map_err(|_| errors += 1)
                    .is_ok()
                    && is_last
            }),
            _ => {
                while !is_done.load(SeqCst) {
                    db.try_get(&format!("{INSERT}, pg_sleep(random() / 500)"))
                        .map_or_else(|_| errors += 1, |id| ids.push(id));
                    count.fetch_add(1, SeqCst);
                }
                writing.fetch_sub(1, SeqCst);
            }
        }
        assert!(errors <= 1, "only a call that is under way may fail");
        ids.split_off(1)
    });
    assert_rising_and_distinct(&lists.split_off(2));
    assert_eq!(lists[1], db.get::<Vec<i64>>("SELECT array_agg(id ORDER BY id) FROM t"));
    db.expect("SELECT DISTINCT snowflake_worker_id(id) FROM t", "39");
    db.expect(OBJECTS, &Server::plain(1).ready().db().text(OBJECTS));
}

#[test]
fn the_bare_form_by_running_the_file() {
    let server = Server::plain(1).started();
    server.db().run(OLD);
    under_load(&server, PLAIN_EDITION);
}

#[test]
fn the_extension_by_its_update() {
    let root = scratch();
    let bin = copy_of_server(root.path());
    output(
        Command::new("make").args(["install-plain", &format!("DESTDIR={}", root.path().display())]),
    );
    let shared = output(Command::new(bin.join("pg_config")).arg("--sharedir"));
    std::fs::write(format!("{shared}/extension/snowflake_id--0.3.0-plain.sql"), OLD).unwrap();
    let server = Server::from_programs(bin).not_preloaded().started();
    let mut db = server.db();
    db.run("CREATE EXTENSION snowflake_id VERSION '0.3.0-plain'");
    assert_contains(&db.refuses(PLAIN_EDITION, "42710"), "UPDATE");
    under_load(&server, "ALTER EXTENSION snowflake_id UPDATE");
    db.run("SELECT snowflake_configure(2); DROP EXTENSION snowflake_id CASCADE")
        .expect("SELECT to_regnamespace('snowflake_internal')", "");
}

#[test]
fn no_writer_queues_behind_it_for_an_open_transaction() {
    let server = Server::plain(1).started();
    let (mut db, mut open) = (server.db(), server.db());
    db.run(OLD).run("SET statement_timeout = '20s'");
    open.run("BEGIN").id();
    std::thread::scope(|scope| {
        scope.spawn(|| _ = server.db().run(PLAIN_EDITION));
        db.wait_for("SELECT count(*) > 0 FROM pg_locks WHERE NOT granted");
        db.id();
        open.run("COMMIT");
    });
}
