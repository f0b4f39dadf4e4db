//! The online script ends where a rewrite does.

use super::{Fixture, SCRIPT, abort, offline, online, place, run_on};
use crate::support::process::output;
use crate::support::{Server, assert_contains, manual};

#[test]
fn the_schema_and_the_rows_equal_those_of_a_rewrite() {
    let fixture = Fixture::new();
    let expected = fixture.expected("");
    assert!(
        !expected
            .iter()
            .any(|line| line.starts_with("CREATE SEQUENCE") && line.contains("AS integer"))
    );
    for (role, isolation) in [("keeper", "read committed"), ("postgres", "serializable")] {
        fixture.fresh();
        // Each statement gets a new connection, with another search path.
        for statement in fixture.keeper().lines(&online()) {
            let settings = format!(
                "SET search_path = ''; SET quote_all_identifiers = on; SET default_transaction_isolation = '{isolation}'"
            );
            fixture.0.connect(role, "work").run(&settings).run(&statement);
        }
        fixture.assert_state(&expected, role);
        let mut db = fixture.keeper();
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
              ALTER TABLE customers ADD shout text GENERATED ALWAYS AS (upper(name)) VIRTUAL"),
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
fn until_the_swap_nobody_sees_a_change() {
    let fixture = Fixture::new();
    let mut db = fixture.fresh();
    let seen = "SELECT count(*) FROM pg_publication_tables UNION ALL SELECT count(*) FROM pg_stat_user_tables
                UNION ALL SELECT count(*) FROM information_schema.triggers UNION ALL SELECT count(*) FROM information_schema.columns";
    let (mut before, counts, mut script) = (fixture.state(), db.text(seen), db.lines(&online()));
    script.retain(|line| !line.contains("'swap'"));
    assert!(run_on(&mut db, &script).is_empty());
    db.expect(seen, &counts);
    fixture
        .admin()
        .run("GRANT SELECT ON ALL TABLES IN SCHEMA information_schema TO clerk; ANALYZE");
    before.extend(db.lines(super::OURS));
    // The copies change the order in which a dump has the tables.
    let mut during = fixture.state();
    [&mut before, &mut during].into_iter().for_each(|state| state.sort());
    assert_eq!(before, during);

    let mut clerk = fixture.0.connect("clerk", "work");
    clerk.expect("SELECT count(*) FROM pg_stats WHERE tablename ~ '^snowflake_'", "0");
    let copy = db.text("SELECT 'information_schema.snowflake_copy_' || 'customers'::regclass::oid");
    clerk.error(&format!("TABLE {copy}"), "55000");
}

#[test]
fn the_table_keeps_its_identity_and_a_history_trigger_its_columns() {
    let server = Server::worker(1).ready();
    let mut db = server.db();
    db.run(
        "CREATE TABLE t (id serial PRIMARY KEY, amount int); CREATE TABLE history (id bigint, amount int);
         CREATE FUNCTION keep() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN EXECUTE 'INSERT INTO history SELECT ($1).*' USING NEW; RETURN NEW; END $$;
         CREATE TRIGGER keep AFTER INSERT ON t FOR EACH ROW EXECUTE FUNCTION keep()",
    );
    let table = db.text("SELECT 't'::regclass::oid");
    for (number, statement) in db.lines(SCRIPT).iter().enumerate() {
        db.run(statement).run(&format!("INSERT INTO t VALUES ({number}, -1)"));
    }
    db.expect(
        "SELECT count(*), max(amount), 't'::regclass::oid FROM t NATURAL JOIN history",
        &format!("7|-1|{table}"),
    );
}

#[test]
fn each_schema_of_the_conversions_tests_ends_as_after_a_rewrite() {
    let fixture = Fixture(Server::worker(1).with("wal_level", "logical").started());
    fixture
        .0
        .database("original")
        .run("CREATE EXTENSION amcheck")
        .run(include_str!("../convert/schema.sql"));
    let [rewritten, copied] = [false, true].map(|online| {
        fixture
            .0
            .db()
            .run("DROP DATABASE IF EXISTS work WITH (FORCE)")
            .run("CREATE DATABASE work TEMPLATE original");
        fixture.admin().gexec(&format!(
            "SELECT snowflake_widen_script(ARRAY(SELECT name FROM snowflake_keys), {online})"
        ));
        fixture.state()
    });
    assert!(!copied.iter().any(|line| line.contains(" id integer")));
    fixture.assert_state(&rewritten, "online");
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
fn the_script_warns_only_of_what_is_left_to_notice() {
    let server = Server::worker(1).ready();
    server.db().run("CREATE TABLE t (id serial PRIMARY KEY); CREATE TABLE u (t int REFERENCES t)");
    assert_eq!(server.notices(SCRIPT), [""; 0]);
    server.db().run("CREATE MATERIALIZED VIEW m AS TABLE t");
    assert_contains(
        &server.notices(SCRIPT).concat(),
        "public.m cannot be read until it is refreshed",
    );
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
    let sections = ["Survey", "Check", "Run the script", "Watch it", "Convert"];
    let script = sections
        .map(|section| manual::blocks("docs/migrating.md", section, "sql").concat())
        .concat();
    let psql = |script: String| {
        let file = server.file("script.sql", script);
        output(server.client("psql").args(["-X", "-v", "ON_ERROR_STOP=1", "-f", &file]));
    };
    let insert = "WITH c AS (INSERT INTO customers DEFAULT VALUES RETURNING id) INSERT INTO orders TABLE c RETURNING customer";
    psql(script);
    assert!(db.get::<i64>(insert) > 1 << 60);
    psql(manual::blocks("docs/migrating.md", "Going back", "sql").concat());
    db.expect(insert, "2");

    db.run("DROP TABLE customers, orders; CREATE TABLE customers (id serial PRIMARY KEY); CREATE TABLE orders (customer int REFERENCES customers)");
    psql(manual::blocks("README.md", "Migrating", "sql").remove(0));
    assert!(db.get::<i64>(insert) > 1 << 60);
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
