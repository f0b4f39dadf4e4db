//! An error that passes through the library reaches the client as PostgreSQL made it.

use crate::support::{Server, assert_contains};

const TABLE: &str = "CREATE TABLE t (id serial PRIMARY KEY)";

fn on_ddl(action: &str) -> String {
    format!(
        "CREATE FUNCTION on_ddl() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN {action}; END $$;
         CREATE EVENT TRIGGER on_ddl ON ddl_command_start EXECUTE FUNCTION on_ddl()"
    )
}

#[test]
fn a_users_error_keeps_its_sqlstate_fields_and_context() {
    let server = Server::worker(1).ready();
    let mut db = server.db();
    db.run(TABLE).run(&on_ddl(
        "RAISE 'frozen' USING ERRCODE = 'U0001', TABLE = 't', SCHEMA = 's', COLUMN = 'c', CONSTRAINT = 'k',
             DETAIL = 'd', HINT = 'h'",
    ));
    let first = db.lines("SELECT snowflake_convert('t', dry_run => true)").remove(0);
    let direct = db.error(&format!("DO $do$ BEGIN EXECUTE $${first}$$; END $do$"), "U0001");
    let ours = db.error("DO $$ BEGIN PERFORM snowflake_convert('t'); END $$", "U0001");
    for error in [&direct, &ours] {
        let names = [error.schema(), error.table(), error.column(), error.constraint()];
        assert_eq!(names, ["s", "t", "c", "k"].map(Some));
        assert_eq!(
            (error.message(), error.detail(), error.hint()),
            ("frozen", Some("d"), Some("h"))
        );
    }
    let [direct, ours] = [&direct, &ours].map(|it| Vec::from_iter(it.where_().unwrap().lines()));
    assert_eq!(direct[..2], ours[..2]);
    assert_eq!(ours[2], "SQL statement \"SELECT snowflake_convert('t')\"");
    assert_eq!(ours.len(), 4);
}

#[test]
fn a_refresh_that_fails_names_its_statement() {
    let server = Server::worker(1).ready();
    let mut db = server.db();
    db.run(TABLE)
        .run("CREATE MATERIALIZED VIEW m AS SELECT 1 / id FROM t; INSERT INTO t VALUES (0)");
    let error = db.error("SELECT snowflake_convert('t')", "22012");
    assert_contains(error.where_().unwrap(), "REFRESH MATERIALIZED VIEW public.m");
}

#[test]
fn names_are_readable_in_any_encoding() {
    let server = Server::worker(1).started();
    for (encoding, name) in [("LATIN1", "größe"), ("EUC_JP", "größe注文"), ("SQL_ASCII", "größe")]
    {
        let create =
            format!("CREATE DATABASE \"{encoding}\" ENCODING '{encoding}' TEMPLATE template0");
        server.db().run(&create);
        let mut db = server.connect("postgres", encoding);
        db.run(&format!("CREATE EXTENSION snowflake_id; CREATE TABLE {name} (id serial)"));
        assert_contains(&db.refuses(&format!("SELECT snowflake_convert('{name}')"), "22023"), name);
        // The message quotes 200 bytes of this, which end inside a character.
        db.refuses(
            &format!(
                "SELECT snowflake_widen_script(ARRAY['x' || repeat('{}', 500)])",
                if encoding == "EUC_JP" { "注" } else { "x" }
            ),
            "22023",
        );
        db.run(&on_ddl(&format!("RAISE '{name}'")));
        let error = db.error(&format!("SELECT snowflake_convert('{name}', 'id')"), "P0001");
        assert_eq!(error.message(), name);
    }
}

#[test]
fn errors_that_are_caught_leave_no_memory_behind() {
    let server = Server::worker(1).ready();
    let mut db = server.db();
    db.run(
        "DO $$ BEGIN FOR n IN 1..100 LOOP
             BEGIN PERFORM snowflake_parse(-n); EXCEPTION WHEN invalid_parameter_value THEN END;
         END LOOP; END $$;
         CREATE TABLE t (id serial PRIMARY KEY CHECK (id::int > 0)); SELECT snowflake_convert_check('t')",
    );
    db.expect("SELECT count(*) FROM pg_backend_memory_contexts WHERE name ~ '^snowflake_id'", "0");
}

#[test]
fn an_event_triggers_lock_timeout_does_not_keep_ours() {
    let server = Server::worker(1).ready();
    let mut db = server.db();
    db.run("CREATE TABLE p (id bigint DEFAULT snowflake_nextval()) PARTITION BY RANGE (id)");
    db.run(TABLE).run(&on_ddl("SET LOCAL lock_timeout = '5s'"));
    db.gexec("SELECT snowflake_widen_script('{t.id}')");
    db.run("SELECT snowflake_convert('t'), snowflake_create_partitions('p', '1 day', now())");
    db.expect("SHOW lock_timeout", "0");
}
