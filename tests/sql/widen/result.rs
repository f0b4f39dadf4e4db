//! The online script ends where a rewrite does.

use super::{Fixture, abort, offline, online, place, run_on};
use crate::support::process::output;
use crate::support::{Server, assert_contains, manual};

const FILES: &str =
    "SELECT relname, relfilenode FROM pg_class WHERE oid > 16384 AND relkind = 'r' ORDER BY 1";

#[test]
fn the_schema_and_the_rows_equal_those_of_a_rewrite_and_no_table_is_rewritten() {
    let fixture = Fixture::new();
    let expected = fixture.expected("");
    assert!(
        !expected
            .iter()
            .any(|line| line.starts_with("CREATE SEQUENCE") && line.contains("AS integer"))
    );
    for (role, isolation) in [("keeper", "read committed"), ("postgres", "serializable")] {
        let files = fixture.fresh().lines(FILES);
        // Each statement gets a new connection, with another search path.
        for statement in fixture.keeper().lines(&online()) {
            let settings = format!(
                "SET search_path = ''; SET quote_all_identifiers = on; SET default_transaction_isolation = '{isolation}'"
            );
            fixture.0.connect(role, "work").run(&settings).run(&statement);
        }
        fixture.assert_state(&expected, role);
        let mut db = fixture.keeper();
        assert_eq!(db.lines(FILES), files);
        [online(), offline(), abort()].iter().for_each(|script| db.expect(script, ""));
        db.run("SELECT setval('customers_id_seq', 3000000000), setval('tenants_id_seq', 3000000000)").expect(
            r#"WITH t AS (INSERT INTO tenants DEFAULT VALUES RETURNING id),
                   c AS (INSERT INTO customers (tenant) TABLE t RETURNING tenant, id)
               INSERT INTO "O dd"."Or.ders" (tenant, "Cust omer") TABLE c RETURNING "I""d", tenant, "Cust omer""#,
            "1001|3000000002|3000000001",
        );
    }
    assert!(!fixture.0.log().contains("leak"));
}

#[test]
fn what_only_newer_servers_have_is_carried_over_too() {
    let fixture = Fixture::new();
    let features = [
        (14, "CREATE TABLE a (c int REFERENCES customers); CREATE INDEX ON a (c) TABLESPACE elsewhere WHERE c > 0"),
        (15, "CREATE UNIQUE INDEX ON customers (referrer, name) NULLS NOT DISTINCT; CREATE PUBLICATION p FOR TABLE profiles (id) WHERE (id > 1)"),
        (15, "CREATE UNLOGGED TABLE b (id int GENERATED ALWAYS AS IDENTITY REFERENCES customers, t smallint,
              FOREIGN KEY (t, id) REFERENCES customers (tenant, id) ON DELETE SET NULL (t));
              CREATE TABLE b2 (id int GENERATED ALWAYS AS IDENTITY REFERENCES customers); ALTER SEQUENCE b2_id_seq SET UNLOGGED"),
        (18, "ALTER TABLE photos ADD CONSTRAINT named NOT NULL profile NOT VALID, ADD CHECK (profile < 0) NOT ENFORCED;
              COMMENT ON CONSTRAINT named ON photos IS 'one day'; ALTER TABLE versions ADD FOREIGN KEY (item_id) REFERENCES customers NOT ENFORCED;
              CREATE TABLE parted (c bigint REFERENCES customers) PARTITION BY LIST (c); CREATE TABLE part PARTITION OF parted DEFAULT"),
    ];
    let space = fixture.0.path("space");
    std::fs::create_dir(&space).unwrap();
    crate::support::process::give_away(&space);
    let mut db = fixture.0.connect("postgres", "original");
    db.run(&format!("CREATE TABLESPACE elsewhere OWNER keeper LOCATION '{}'", space.display()))
        .run("SET ROLE keeper");
    let major = db.major();
    features.iter().filter(|(since, _)| major >= *since).for_each(|(_, sql)| _ = db.run(sql));
    drop(db);

    let expected = fixture.expected("");
    fixture.fresh().gexec(&online());
    fixture.assert_state(&expected, "online");
}

#[test]
fn a_rewrite_is_one_block_that_commits_nothing_and_refuses_a_changed_schema() {
    let fixture = Fixture::new();
    let mut db = fixture.fresh();
    let (before, script) = (fixture.state(), db.lines(&offline()));
    assert_eq!(script.len(), 1);
    assert_eq!(script[0].matches("ALTER TABLE public.customers ALTER COLUMN").count(), 1);
    db.run("BEGIN").run(&script[0]).run("ROLLBACK");
    fixture.assert_state(&before, "rolled back");

    db.run("GRANT INSERT ON sales TO clerk").refuses(&script[0], "55000");
    db.gexec(&offline());
    db.expect("SELECT string_agg(attname, ' ' ORDER BY attnum) FROM pg_attribute WHERE attrelid = 'photos'::regclass AND attnum > 0", "profile size");
}

#[test]
fn a_users_triggers_do_not_fire_for_the_fill_and_lose_no_value() {
    let fixture = Fixture::new();
    let mut db = fixture.fresh();
    db.run(
        "CREATE FUNCTION negated() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.item_id := -NEW.item_id; RETURN NEW; END';
         CREATE TRIGGER \"éé\" BEFORE INSERT OR UPDATE ON versions FOR EACH ROW EXECUTE FUNCTION negated()",
    );
    let script = db.lines(&online());
    let (before, after) = script.split_at(place(&script, "swap", "versions"));
    assert!(run_on(&mut db, before).is_empty());
    db.run("INSERT INTO versions (item_id) VALUES (5)");
    fixture
        .admin()
        .run("SET session_replication_role = replica; INSERT INTO versions (item_id) VALUES (6)");
    assert!(run_on(&mut db, after).is_empty());
    db.expect("SELECT item_id FROM versions ORDER BY 1", "-2147483648\n-5\n6");
}

#[test]
fn the_fill_waits_for_no_row_and_comes_back_for_it() {
    let fixture = Fixture::new();
    let (mut db, mut writer) = (fixture.fresh(), fixture.keeper());
    let script = db.lines(&online());
    let fill = place(&script, "fill", "customers");
    assert!(run_on(&mut db, &script[..fill]).is_empty());
    writer.run("BEGIN; SELECT FROM customers WHERE id = 7 FOR UPDATE");
    let pid = db.pid();
    std::thread::scope(|scope| {
        scope.spawn(|| assert!(run_on(&mut db, &script[fill..]).is_empty()));
        fixture.admin().await_event(pid, "SnowflakeFillPause");
        fixture.admin().wait_for(
            "SELECT array_agg(id) = '{7}' FROM customers WHERE snowflake_widen_1 IS NULL",
        );
        writer.run("SELECT FROM customers FOR UPDATE; COMMIT");
    });
}

#[test]
fn the_swap_waits_for_a_snapshot_that_is_older_than_the_fill_and_for_no_other() {
    let server = Server::worker(1).ready();
    let (mut db, mut older, mut newer) = (server.db(), server.db(), server.db());
    // The build of a twin index would wait too.
    db.run("CREATE TABLE t (id int NOT NULL); INSERT INTO t VALUES (7)");
    older.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT");
    let script = db.lines("SELECT snowflake_widen_script('{t.id}')");
    let swap = place(&script, "swap", "t.id");
    assert!(run_on(&mut db, &script[..swap]).is_empty());
    newer.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT");
    db.run("SET lock_timeout = '100ms'").refuses(&script[swap], "55P03");
    let pid = db.run("RESET lock_timeout").pid();
    std::thread::scope(|scope| {
        scope.spawn(|| assert!(run_on(&mut db, &script[swap..]).is_empty()));
        server.db().await_event(pid, "SnowflakeLockPause");
        older.expect("SELECT id, pg_typeof(id) FROM t; COMMIT", "7|integer");
    });
    newer.expect("SELECT id, pg_typeof(id) FROM t", "7|bigint");
}

#[test]
fn a_users_names_that_begin_like_ours_are_the_users() {
    let server = Server::worker(1).ready();
    let mut db = server.db();
    db.run(
        "CREATE TABLE snowflake_widen_1 (id int CHECK (id > 0), snowflake_widen_note text UNIQUE, n int CHECK (n > 0));
         CREATE TABLE snowflake_widen_test (id int PRIMARY KEY); CREATE VIEW v AS TABLE snowflake_widen_test",
    );
    let objects = "SELECT conname FROM pg_constraint WHERE conname ~ '^snowflake' ORDER BY 1";
    let (before, keys) = (db.text(objects), "'{snowflake_widen_1.id, snowflake_widen_test.id}'");
    db.expect(&format!("SELECT snowflake_widen_abort_script({keys})"), "");
    db.gexec(&format!("SELECT snowflake_widen_script({keys})"));
    db.expect(objects, &before);
    db.expect("SELECT pg_typeof(max(id)) FROM v", "bigint");
}

#[test]
fn what_depends_on_a_key_but_not_on_its_column_is_made_anew() {
    let server = Server::worker(1).ready();
    let mut db = server.db();
    for online in [true, false] {
        db.run(
            "DROP TABLE IF EXISTS t, inbox CASCADE; CREATE TABLE inbox (code int);
             CREATE TABLE t (id serial, code int, n int, PRIMARY KEY (code) INCLUDE (id));
             CREATE VIEW v AS SELECT code, n FROM t GROUP BY code;
             CREATE RULE r AS ON INSERT TO inbox DO INSTEAD
                 INSERT INTO t (code) VALUES (new.code) ON CONFLICT ON CONSTRAINT t_pkey DO NOTHING",
        );
        db.gexec(&format!("SELECT snowflake_widen_script('{{t.id}}', {online})"));
        db.expect(
            "INSERT INTO inbox VALUES (5), (5); SELECT pg_typeof(id), v.code FROM t, v",
            "bigint|5",
        );
    }
}

#[test]
fn warnings_say_what_an_application_can_notice_once_each() {
    let server = Server::worker(1).with("wal_level", "logical").ready();
    server.db().run("SELECT pg_create_logical_replication_slot('s', 'pgoutput')").run(
        "CREATE TABLE a (id serial PRIMARY KEY, n int); CREATE TABLE b (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, a int REFERENCES a);
         CREATE TABLE history (LIKE a); CREATE TABLE likes (owner_type text, owner_id int);
         CREATE MATERIALIZED VIEW m AS TABLE a;
         CREATE FUNCTION by_order() RETURNS void LANGUAGE sql AS 'INSERT INTO a VALUES (1, 2)';
         CREATE FUNCTION by_star() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO history SELECT NEW.*; RETURN NEW; END';
         CREATE TRIGGER t AFTER INSERT ON b FOR EACH ROW EXECUTE FUNCTION by_star();
         CREATE FUNCTION by_list() RETURNS SETOF a LANGUAGE sql AS 'SELECT 1, 2';
         CREATE FUNCTION by_name() RETURNS SETOF a LANGUAGE sql AS 'INSERT INTO a (n) VALUES (2); SELECT * FROM a'",
    );
    let _standby = server.standby().started();
    server.db().wait_for("SELECT count(*) = 1 FROM pg_stat_replication WHERE state = 'streaming'");
    let said = server.notices("SELECT snowflake_widen_script('{a.id, b.id}')");
    let expected = [
        "extra columns, which *",
        "are its last",
        "40001",
        "23505",
        "on a standby",
        "logical slot's",
        "55000 from a swap",
        "only suspects: public.by_star()",
        "nextval or currval",
        "snowflake_references has 1",
    ];
    assert_eq!(said.len(), expected.len(), "{said:#?}");
    for part in expected {
        assert_eq!(said.iter().filter(|warning| warning.contains(part)).count(), 1, "{part}");
    }
}

#[test]
fn a_bad_name_is_refused() {
    let fixture = Fixture::new();
    let mut db = fixture.fresh();
    for (columns, code) in [
        ("'{nowhere.id}'", "42P01"),
        ("'{no.such.id}'", "42P01"),
        ("'{customers.nope}'", "42703"),
        ("'{customers.xmin}'", "42703"),
        ("'{sales.id}'", "42809"),
        ("'{customers}'", "22023"),
        ("'{a.b.c.d}'", "22023"),
        ("ARRAY['customers.id; DROP TABLE wide']", "22023"),
        ("ARRAY[repeat('a.', 1000000)]", "22023"),
        ("array_fill('customers.id'::text, '{10001}')", "22023"),
        ("'{NULL}'", "22023"),
        ("NULL", "22023"),
    ] {
        db.refuses(&format!("SELECT snowflake_widen_script({columns})"), code);
        db.refuses(&format!("SELECT snowflake_widen_abort_script({columns})"), code);
    }
    assert_contains(
        &db.refuses("SELECT snowflake_widen_script('{customers.name}')", "0A000"),
        "is of type text",
    );
    db.expect("SELECT snowflake_widen_script('{}')", "");
    let clean = db.text("SELECT snowflake_widen_script('{profiles.id}')");
    db.expect(
        r#"SELECT snowflake_widen_script(ARRAY[' PUBLIC . "profiles".Id ', 'profiles.id'])"#,
        &clean,
    );
}

#[test]
fn the_manuals_way_from_the_survey_to_the_conversion_works_in_psql() {
    let server = Server::worker(1).ready();
    let mut db = server.db();
    db.run("CREATE TABLE customers (id serial PRIMARY KEY); CREATE TABLE orders (customer int REFERENCES customers); INSERT INTO customers DEFAULT VALUES");
    let sections = ["Find the key", "Run the script", "Watch it", "Go back", "Convert"];
    let script =
        sections.map(|section| manual::blocks("docs/widen.md", section, "sql").concat()).concat();
    output(server.client("psql").args([
        "-X",
        "-v",
        "ON_ERROR_STOP=1",
        "-f",
        &server.file("script.sql", script),
    ]));
    db.expect("WITH c AS (INSERT INTO customers DEFAULT VALUES RETURNING id) INSERT INTO orders TABLE c RETURNING customer > 2^60", "t");
}

#[test]
fn no_setting_of_the_callers_changes_a_constant() {
    let server = Server::worker(1).ready();
    let mut db = server.db();
    let settings =
        "SET TimeZone = 'Asia/Kolkata'; SET DateStyle = 'SQL, DMY'; SET extra_float_digits = -3";
    for script in [
        "snowflake_widen_script('{t.id}')",
        "snowflake_widen_script('{t.id}', false)",
        "'SELECT snowflake_convert(''t'')'",
    ] {
        db.run("DROP TABLE IF EXISTS t; CREATE TABLE t (id serial PRIMARY KEY, at timestamptz, x float8 CHECK (id > 0 OR at > '2020-03-04Z' OR x > '0.1234567890123456'))");
        let check = "RESET ALL; SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = 't'::regclass AND contype = 'c'";
        let before = db.text(check);
        db.run(settings).gexec(&format!("SELECT {script}"));
        db.expect(check, &before);
    }
}
