//! What is in the way comes back as it was.

use super::schema;
use crate::support::{Server, assert_contains, manual};

/// The lines of a dump that a conversion may not change.
fn lasting_lines(server: &Server) -> Vec<String> {
    let as_before = |line: &str| {
        let line = line.replace(" DEFAULT public.snowflake_nextval() NOT", " NOT");
        let line = line
            .replace("(id)::bigint", "id")
            .replace("(new.id)::bigint", "new.id")
            .replace("(16)::bigint", "16");
        let is_key_default = line.contains("nextval(") || line.contains("; Type: DEFAULT;");
        let is_noise = ["--", ""].contains(&line.trim());
        (!is_key_default && !is_noise)
            .then(|| line.replace("smallint", "bigint").replace("integer", "bigint"))
    };
    let dump = schema(server);
    let lasting = dump.split("\n-- Name: ").filter(|entry| {
        let title = entry.lines().next().unwrap();
        !title.contains("SEQUENCE")
    });
    lasting.flat_map(str::lines).filter_map(as_before).collect()
}

#[test]
fn a_whole_schema_converts_and_differs_only_in_types_and_defaults() {
    let server = Server::worker(1).with("wal_level", "logical").ready();
    let mut db = server.db();
    db.run(include_str!("schema.sql"));
    if db.major() >= 15 {
        db.run("CREATE PUBLICATION feed FOR TABLE orders (id, total) WHERE (id > 1), staff");
    }
    db.run("CREATE TEMP VIEW scratch AS TABLE orders");
    let before = lasting_lines(&server);
    db.run("SET DateStyle = 'SQL, DMY'; SET extra_float_digits = -5");

    let plan = db.text("SELECT snowflake_convert('staff', dry_run => true)");
    db.expect("SELECT snowflake_convert('staff')", &plan);
    db.script(&manual::blocks("docs/migrating.md", "A whole schema", "sql")[1]);

    let after = lasting_lines(&server);
    for (before, after) in before.iter().zip(&after) {
        assert_eq!(before, after);
    }
    assert_eq!(before.len(), after.len());
    assert!(!server.log().contains("leak"));
    db.expect(
        "SELECT current_user, \"Customer\", pg_typeof(\"Customer\") FROM best",
        "postgres|2|bigint",
    );
    db.expect("SELECT relispopulated FROM pg_class WHERE relname = 'later'", "f");
    db.expect(
        "WITH s AS (INSERT INTO staff DEFAULT VALUES RETURNING staff_id),
             c AS (INSERT INTO customers DEFAULT VALUES RETURNING id),
             o AS (INSERT INTO orders (customer, clerk) SELECT id, staff_id FROM c, s RETURNING id)
         INSERT INTO payments SELECT 1, id FROM o RETURNING \"order\" > 2^60",
        "t",
    );
    for table in ["staff", "customers", "orders"] {
        db.expect(
            &format!("SELECT snowflake_convert('{table}'), snowflake_convert_check('{table}')"),
            "",
        );
    }
}

#[test]
fn the_statistics_are_left_working() {
    let server = Server::worker(1).with("autovacuum", "off").ready();
    let mut db = server.db();
    db.run(
        "CREATE TABLE t (id serial PRIMARY KEY); CREATE TABLE child (t int REFERENCES t);
         INSERT INTO t SELECT generate_series(1, 100); INSERT INTO child TABLE t; ANALYZE;
         SELECT snowflake_convert('t'); INSERT INTO t DEFAULT VALUES",
    );
    db.expect(
        "SELECT count(*) FROM pg_stats WHERE tablename IN ('t', 'child') AND avg_width = 8",
        "2",
    );
}

#[test]
fn a_numeric_key_converts_when_all_its_values_fit() {
    let server = Server::worker(1).ready();
    let mut db = server.db();
    db.run(
        "CREATE TABLE t (id numeric(20,0) PRIMARY KEY); CREATE TABLE child (t numeric REFERENCES t);
         CREATE TABLE also (t int REFERENCES t);
         CREATE TABLE a (id numeric(20,0) PRIMARY KEY REFERENCES t); CREATE TABLE b (a numeric REFERENCES a);
         INSERT INTO t VALUES (7), (snowflake_max_id(now() + '1h')), (18446744073709551615);
         INSERT INTO child VALUES (7)",
    );
    assert_contains(
        &db.refuses("SELECT snowflake_convert('t', NULL, true)", "0A000"),
        "do not fit bigint",
    );
    db.run("DELETE FROM t WHERE id > 2^63; SELECT snowflake_convert('t')");
    db.expect(
        "INSERT INTO t DEFAULT VALUES RETURNING id > (SELECT max(id) FROM t), pg_typeof(id)",
        "t|bigint",
    );
    db.expect("SELECT t, pg_typeof(t) FROM child", "7|bigint");
}

#[test]
fn event_triggers_and_check_helpers_see_the_callers_search_path() {
    let server = Server::worker(1).ready();
    let mut db = server.db();
    db.run(
        "CREATE SCHEMA app; SET search_path = app, public;
         CREATE TABLE ddl_log (tag text);
         CREATE FUNCTION lowest() RETURNS bigint LANGUAGE sql IMMUTABLE AS 'SELECT 0';
         CREATE FUNCTION ok(bigint) RETURNS boolean LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN $1 > lowest(); END';
         CREATE TABLE t (id serial PRIMARY KEY CHECK (ok(id))); INSERT INTO t DEFAULT VALUES;
         CREATE FUNCTION log_ddl() RETURNS event_trigger LANGUAGE plpgsql
             AS 'BEGIN INSERT INTO ddl_log VALUES (tg_tag); END';
         CREATE EVENT TRIGGER log_ddl ON ddl_command_end EXECUTE FUNCTION log_ddl();
         SELECT snowflake_convert('t')",
    );
    db.expect("SELECT count(*), current_setting('search_path') FROM ddl_log", "3|app, public");
}

#[test]
fn rails_gets_a_default_that_it_does_not_take_for_a_sequence() {
    let server = Server::worker(1).ready();
    let mut db = server.db();
    db.run(
        "CREATE TABLE early (id bigserial PRIMARY KEY); SELECT snowflake_convert('early');
         CREATE TABLE ar_internal_metadata (); CREATE TABLE t (id bigserial PRIMARY KEY)",
    );
    let converted = "ALTER TABLE public.t ALTER COLUMN id SET DEFAULT public.snowflake_next_id();
DROP SEQUENCE public.t_id_seq;";
    db.expect("SELECT snowflake_convert('t')", converted);
    db.run("DROP TABLE ar_internal_metadata").expect("SELECT snowflake_convert('t')", "");
    db.run("CREATE TABLE ar_internal_metadata ()").expect("SELECT snowflake_convert('early')", "");
}

#[test]
fn the_recipe_for_a_whole_schema_rewrites_nothing_once_its_widening_is_refused() {
    let server = Server::worker(1).ready();
    let mut db = server.db();
    db.run("CREATE TABLE t (id serial PRIMARY KEY)");
    let recipe = manual::blocks("docs/migrating.md", "A whole schema", "sql").remove(1);
    db.script(&manual::statements(&recipe).pop().unwrap());
    db.expect("SELECT generator, narrow_columns FROM snowflake_keys", "sequence|{public.t.id}");
}
