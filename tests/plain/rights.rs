//! Installing is all or nothing, and gives other roles no hold on the generator.

use super::{INSERT, with_table};
use crate::support::process::output;
use crate::support::server::PLAIN_EDITION;
use crate::support::{Server, assert_contains, assert_rising};

fn dump(server: &Server) -> String {
    let dump = output(server.client("pg_dump").arg("--schema-only"));
    dump.lines().filter(|line| !line.starts_with('\\')).collect::<Vec<_>>().join("\n")
}

#[test]
fn no_other_role_moves_the_cursor_or_the_mark_chooses_a_worker_id_or_holds_the_lock() {
    let server = Server::plain(1).started();
    server.admin().run("CREATE ROLE clerk LOGIN");
    let mut db = server.db();
    for kind in ["TABLES", "SEQUENCES", "FUNCTIONS", "SCHEMAS"] {
        db.run(&format!("ALTER DEFAULT PRIVILEGES GRANT ALL ON {kind} TO clerk, PUBLIC"));
    }
    db.run(PLAIN_EDITION);
    let mut clerk = server.connect("clerk", "postgres");
    for sql in [
        "SELECT setval('snowflake_internal.counter', 0)",
        "SELECT nextval('snowflake_internal.high_water')",
        "SELECT snowflake_configure(2)",
        "SELECT snowflake_advance(1)",
        "SELECT snowflake_internal.store_settings(2, 'twitter')",
        "SELECT snowflake_internal.open_tick(0, true, 0)",
        "BEGIN; LOCK snowflake_internal.mutex IN SHARE UPDATE EXCLUSIVE MODE",
        "CREATE TABLE snowflake_internal.planted ()",
    ] {
        clerk.error(sql, "42501");
    }
    // These take their locks before any right is checked.
    clerk.run(
        "SET snowflake_id.worker_id = 2; BEGIN; PREPARE p AS SELECT FROM snowflake_internal.mutex FOR SHARE;
         DO $$ BEGIN PERFORM nextval('snowflake_internal.mutex'); EXCEPTION WHEN OTHERS THEN END $$",
    );
    clerk.expect("SELECT snowflake_worker_id(snowflake_nextval())", "1");
    db.run("SET statement_timeout = '10s'").id();
}

#[test]
fn a_hostile_search_path_changes_nothing() {
    let server = Server::plain(1).started();
    let mut db = server.db();
    db.run(
        "CREATE SCHEMA \"tr ap\"; SET search_path = \"tr ap\", pg_catalog;
         CREATE FUNCTION sprung() RETURNS void LANGUAGE plpgsql AS 'BEGIN RAISE ''sprung''; END';
         DO $$ DECLARE item record; BEGIN
             FOR item IN SELECT oprname, oprleft::regtype AS l, oprright::regtype AS r, oprresult::regtype AS result, oid FROM pg_operator
                 WHERE ARRAY[oprleft, oprright, oprresult]::regtype[] <@ '{int8, int4, numeric, text, name, bool, float8, oid}'
             LOOP
                 EXECUTE format('CREATE FUNCTION f%s(%s, %s) RETURNS %s LANGUAGE sql IMMUTABLE AS ''SELECT \"tr ap\".sprung(); SELECT NULL::%4$s'';
                     CREATE OPERATOR %s (LEFTARG = %2$s, RIGHTARG = %3$s, FUNCTION = f%1$s)', item.oid, item.l, item.r, item.result, item.oprname);
             END LOOP;
         END $$;
         CREATE FUNCTION setval(regclass, bigint) RETURNS bigint LANGUAGE sql AS 'SELECT sprung(); SELECT 0';
         CREATE FUNCTION current_setting(text) RETURNS text LANGUAGE sql AS 'SELECT sprung(); SELECT NULL';
         CREATE TEMP TABLE pg_proc (); SET standard_conforming_strings = off",
    );
    db.run(PLAIN_EDITION).expect("SHOW search_path", "\"tr ap\", pg_catalog");
    db.expect(
        "SELECT FROM snowflake_configure(39), snowflake_advance(1); SELECT snowflake_settled_id() IS NULL, snowflake_worker_id(snowflake_next_id()),
             snowflake_parse(snowflake_decode(snowflake_encode(snowflake_make('2012-11-06Z', 39, 5, 'twitter'))), 'leaf'),
             snowflake_worker_id(snowflake_batch(1)), snowflake_worker_id(snowflake_lastval()), snowflake_min_id('2000-01-01')",
        "\nf|39|(\"2012-11-06 00:00:00+00\",39,1,7,5)|39|39|0",
    );
}

#[test]
fn running_it_again_changes_nothing_and_over_the_library_is_refused() {
    let server = with_table(Server::plain(1));
    let mut db = server.db();
    let first = db.run("SELECT snowflake_configure(7); REVOKE ALL ON FUNCTION snowflake_batch FROM PUBLIC; GRANT ALL ON FUNCTION snowflake_advance TO postgres").get(INSERT);
    let before = dump(&server);
    db.run("CREATE SCHEMA elsewhere; SET search_path = elsewhere")
        .run(PLAIN_EDITION)
        .run("DROP SCHEMA elsewhere; RESET search_path");
    assert_contains(&server.admin().refuses(PLAIN_EDITION, "42501"), "belongs to another role");
    assert_eq!(dump(&server), before);
    assert_rising(&[first, db.get(INSERT)]);

    let library = Server::worker(1).ready();
    let functions = "SELECT oid, xmin FROM pg_proc WHERE oid > 16384 ORDER BY 1";
    let before = library.db().text(functions);
    let said = library
        .client("psql")
        .args(["-X", "-f", &library.file("plain.sql", PLAIN_EDITION)])
        .output()
        .unwrap();
    assert_contains(&String::from_utf8_lossy(&said.stderr), "has the snowflake_id library");
    library.db().expect(functions, &before);
}

#[test]
fn a_dump_carries_it_and_no_default_privilege_opens_the_admin_functions() {
    let (source, target) = (with_table(Server::plain(1)), Server::plain(1).started());
    target.admin().run("CREATE ROLE guest LOGIN");
    target.db().run("ALTER DEFAULT PRIVILEGES GRANT ALL ON FUNCTIONS TO guest; ALTER DEFAULT PRIVILEGES GRANT ALL ON SEQUENCES TO guest");
    source.admin().run(
        "DO $$ BEGIN FOR n IN 1..3000 LOOP PERFORM pg_current_xact_id(); COMMIT; END LOOP; END $$",
    );
    let old: i64 =
        source.db().run("SELECT snowflake_advance(snowflake_min_id(now() + '1h'))").get(INSERT);
    let file = source.path("dump");
    output(source.client("pg_dump").args(["-Fc", "-U", "owner", "-f"]).arg(&file));
    output(
        target
            .client("pg_restore")
            .args(["--no-acl", "--exit-on-error", "-U", "owner", "-d", "postgres"])
            .arg(&file),
    );

    let mut db = target.db();
    db.expect("SELECT id FROM t WHERE id <= snowflake_settled_id()", &old.to_string());
    assert_rising(&[old, db.get(INSERT)]);
    db.expect(
        "SELECT DISTINCT snowflake_worker_id(id) FROM t WHERE id <= snowflake_settled_id()",
        "1",
    );
    db.run("SELECT snowflake_configure(2), snowflake_advance(1)");
    let mut guest = target.connect("guest", "postgres");
    for call in ["configure(3)", "advance(1)"] {
        assert_contains(&guest.refuses(&format!("SELECT snowflake_{call}"), "42501"), "only owner");
    }
    guest.error("SELECT setval('snowflake_internal.counter', 0)", "42501");
    db.run("CREATE FUNCTION delegated(bigint) RETURNS void SECURITY DEFINER RETURN snowflake_advance($1)");
    guest.run("SELECT delegated(1)").id();
}

#[test]
fn it_runs_again_after_its_functions_schema_is_dropped_and_keeps_the_mark() {
    let server = Server::plain(1).ready();
    let old = server
        .db()
        .run("SELECT snowflake_configure(5), snowflake_advance(snowflake_min_id(now() + '1h'))")
        .id();
    server.admin().run("DROP SCHEMA public CASCADE; CREATE SCHEMA public AUTHORIZATION owner");
    let mut db = server.db();
    assert_rising(&[old, db.run(PLAIN_EDITION).id()]);
    db.expect("SELECT snowflake_worker_id(snowflake_nextval())", "5");
}

#[test]
fn the_library_is_refused_over_it_with_a_hint_that_stops_no_insert() {
    let server = Server::worker(1).started();
    assert_contains(
        &server.db().run(PLAIN_EDITION).refuses("CREATE EXTENSION snowflake_id", "42P06"),
        "a dump and a restore",
    );
}

#[test]
fn a_version_that_is_not_tested_is_refused() {
    let newer = PLAIN_EDITION.replace("current_setting('server_version_num')", "'190000'");
    Server::plain(1).started().db().refuses(&newer, "0A000");
}

#[test]
fn a_function_that_is_there_already_is_not_replaced() {
    let server = Server::plain(1).started();
    server.db().run("CREATE FUNCTION snowflake_next_id() RETURNS bigint RETURN 7");
    server.admin().refuses(PLAIN_EDITION, "42723");
    server.db().expect("SELECT snowflake_next_id(), to_regnamespace('snowflake_internal')", "7|");
}
