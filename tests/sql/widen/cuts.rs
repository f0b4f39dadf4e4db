//! A script may stop anywhere, or meet a changed schema. Nothing is lost, and nothing left behind.
//!
//! These try every few statements, and the slow tier tries each.

use super::{Fixture, OURS, abort, offline, online, place, run_on};
use crate::support::{Server, in_parallel};

const SOME: usize = 15;

/// Calls `cut` with the script and a place in it, on a new copy. A new script then completes the work.
fn at_each(stride: usize, mut cut: impl FnMut(&mut Fixture, &[String], usize)) {
    let mut fixture = Fixture::new();
    let (expected, script) = (fixture.expected(""), fixture.fresh().lines(&online()));
    assert!(script.len() > 30);
    for place in (0..script.len()).rev().step_by(stride) {
        assert!(run_on(&mut fixture.fresh(), &script[..place]).is_empty());
        cut(&mut fixture, &script, place);
        fixture.keeper().gexec(&online());
        fixture.keeper().expect(&online(), "");
        fixture.assert_state(&expected, &script[place]);
    }
}

pub fn cancel(stride: usize) {
    at_each(stride, |fixture, script, place| {
        // An open writer stops the statement at its first wait, if it has one.
        let mut writer = fixture.admin();
        writer.run(r#"BEGIN; LOCK customers, tenants, "O dd"."Or.ders", profiles, photos, versions, visits, notes IN ROW EXCLUSIVE MODE"#);
        let errors =
            run_on(fixture.keeper().run("SET statement_timeout = '200ms'"), &script[place..=place]);
        assert!(errors.iter().all(|code| code == "57014"), "{errors:?}");
        writer.run("ROLLBACK");
    });
}

pub fn crash(stride: usize) {
    at_each(stride, |fixture, _, _| {
        fixture.0.crash();
        fixture.0.start();
    });
}

pub fn skip(stride: usize) {
    at_each(stride, |fixture, script, place| {
        _ = run_on(&mut fixture.keeper(), &script[place + 1..])
    });
}

pub fn go_back(stride: usize) {
    at_each(stride, |fixture, _, _| {
        fixture.keeper().gexec(&abort());
        fixture.keeper().expect(&abort(), "");
        fixture.keeper().expect(OURS, "");
        fixture.keeper().run("TABLE very_best").gexec(&offline());
    });
}

pub fn promote(stride: usize) {
    at_each(stride, |fixture, _, _| {
        let standby = fixture.0.standby().started();
        standby.db().run("SELECT pg_promote()");
        fixture.0 = standby;
    });
}

#[test]
fn after_a_promotion() {
    promote(SOME + 14);
}

#[test]
fn after_a_cancel() {
    cancel(SOME);
}

#[test]
fn after_a_crash() {
    crash(SOME + 3);
}

#[test]
fn with_a_statement_left_out() {
    skip(SOME + 1);
}

#[test]
fn after_an_abort() {
    go_back(SOME + 2);
}

#[test]
fn an_abort_before_the_first_swap_leaves_all_as_it_was() {
    let fixture = Fixture::new();
    let mut db = fixture.fresh();
    let (before, mut script) = (fixture.state(), db.lines(&online()));
    script.retain(|line| !line.contains("'swap'"));
    assert!(run_on(&mut db, &script).is_empty());
    db.refuses(&offline(), "0A000");
    db.gexec(&abort());
    fixture.assert_state(&before, "aborted");
}

#[test]
fn two_scripts_at_once() {
    let fixture = Fixture::new();
    let (expected, script) = (fixture.expected(""), fixture.fresh().lines(&online()));
    in_parallel(2, |_| run_on(&mut fixture.keeper(), &script));
    fixture.keeper().gexec(&online());
    fixture.assert_state(&expected, "two at once");
}

#[test]
fn what_is_changed_midway_is_carried_over() {
    let fixture = Fixture::new();
    for (change, is_refused) in [
        ("CREATE INDEX added ON customers (name, referrer)", true),
        ("ALTER TABLE customers ADD CHECK (id < 2000000000)", false),
        (
            "ALTER TABLE customers DROP CONSTRAINT not_self; ALTER TABLE customers ALTER tenant DROP NOT NULL",
            false,
        ),
        ("ALTER INDEX \"the key\" SET (fillfactor = 60)", false),
        (
            "ALTER TABLE customers RENAME later TO sponsor; ALTER TABLE customers ALTER referrer SET DEFAULT 1",
            true,
        ),
        (
            "CREATE VIEW added AS SELECT id FROM customers; COMMENT ON COLUMN customers.tenant IS 'new'",
            false,
        ),
        ("CREATE TABLE added (c int REFERENCES customers)", false),
        ("ALTER TABLE customers SET (toast.autovacuum_enabled = off)", false),
        ("REINDEX INDEX \"the key\"", true),
    ] {
        let (expected, mut db) = (fixture.expected(change), fixture.fresh());
        let script = db.lines(&online());
        let (before, after) = script.split_at(place(&script, "swap", "customers"));
        assert!(run_on(&mut db, before).is_empty());
        let errors = run_on(db.run(change), after);
        assert_eq!(errors.first().map(String::as_str), is_refused.then_some("55000"), "{change}");
        db.gexec(&online());
        fixture.assert_state(&expected, change);
    }
}

#[test]
fn in_a_restored_dump() {
    let fixture = Fixture::new();
    let (expected, mut db) = (fixture.expected(""), fixture.fresh());
    let script = db.lines(&online());
    assert!(run_on(&mut db, &script[..place(&script, "swap", "customers")]).is_empty());
    let restored = Fixture(Server::worker(2).with("wal_level", "logical").started());
    restored.0.db().run("CREATE ROLE keeper LOGIN; CREATE ROLE clerk");
    fixture.0.copy_database("postgres", "work", &restored.0, "work");
    restored.keeper().gexec(&online());
    restored.assert_state(&expected, "restored");
}

#[test]
fn after_a_conversion_midway_a_new_script_only_tidies_up() {
    let server = Server::worker(1).ready();
    let mut db = server.db();
    let script = "SELECT snowflake_widen_script('{t.id}')";
    let steps = db
        .run("CREATE TABLE t (id serial PRIMARY KEY); INSERT INTO t DEFAULT VALUES")
        .lines(script);
    assert!(run_on(&mut db, &steps[..place(&steps, "swap", "t.id")]).is_empty());
    db.run("SELECT snowflake_convert('t'); INSERT INTO t DEFAULT VALUES");
    assert_eq!(db.gexec(script).len(), 1);
    db.expect(OURS, "");
    db.expect("SELECT count(*), min(t::text) FROM t", "2|(1)");
}

#[test]
fn a_table_is_analyzed_although_the_script_stops_at_its_swap() {
    let server = Server::worker(1).with("autovacuum", "off").ready();
    let mut db = server.db();
    for rest in ["snowflake_widen_script", "snowflake_widen_abort_script"] {
        db.run("DROP TABLE IF EXISTS t; CREATE TABLE t AS SELECT generate_series(1, 9) id; CREATE INDEX twice ON t ((id * 2))");
        let script = db.lines("SELECT snowflake_widen_script('{t.id}')");
        assert!(run_on(&mut db, &script[..=place(&script, "swap", "t.id")]).is_empty());
        db.gexec(&format!("SELECT {rest}('{{t.id}}')"));
        db.expect("SELECT count(*) FROM pg_stats WHERE tablename = 'twice'", "1");
    }
}
