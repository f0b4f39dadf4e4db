//! `snowflake_keys` and `snowflake_references`.

use crate::support::{Server, assert_contains, manual};

const KEYS: &str =
    "SELECT name, generator, round(used::numeric, 2), narrow_columns FROM snowflake_keys";

#[test]
fn each_key_is_measured_against_its_narrowest_holder() {
    let server = Server::worker(1).ready();
    let mut db = server.db();
    db.run(
        r#"CREATE TABLE a (id bigserial PRIMARY KEY); CREATE TABLE a_ref (a smallint REFERENCES a); SELECT setval('a_id_seq', 16384);
        CREATE TABLE "B b" ("I d" int GENERATED ALWAYS AS IDENTITY, plain int DEFAULT 1);
        CREATE TABLE c (id bigint PRIMARY KEY DEFAULT snowflake_next_id()); CREATE TABLE c_ref (c int REFERENCES c);
        CREATE SEQUENCE down INCREMENT -1; CREATE TABLE d (id smallint DEFAULT nextval('down')); SELECT setval('down', -8192);
        CREATE SEQUENCE whole AS int MINVALUE -2147483648; CREATE TABLE e (id int DEFAULT nextval('whole')); SELECT setval('whole', 0);
        CREATE SEQUENCE short MAXVALUE 100; CREATE TABLE f (id bigint DEFAULT nextval('short')); SELECT setval('short', 100);
        CREATE TABLE g (id serial, day int) PARTITION BY LIST (day); CREATE TABLE g1 PARTITION OF g DEFAULT;
        CREATE SEQUENCE few; CREATE TABLE h (id numeric(3, 0) DEFAULT nextval('few')); SELECT setval('few', 900);
        CREATE SEQUENCE vast MINVALUE -9223372036854775808 START 1; CREATE TABLE i (id int DEFAULT nextval('vast')); SELECT setval('vast', 1);
        CREATE TABLE of_extension (id serial); ALTER EXTENSION snowflake_id ADD TABLE of_extension;
        CREATE VIEW v AS TABLE a; ALTER VIEW v ALTER id SET DEFAULT nextval('few')"#,
    );
    let mut other = server.db();
    other.run("CREATE TEMP TABLE theirs (id serial)");
    assert_eq!(
        db.lines(KEYS),
        [
            r#"public."B b"."I d"|identity|0.00|{"public.\"B b\".\"I d\""}"#,
            "public.a.id|sequence|0.50|{public.a_ref.a}",
            "public.c.id|snowflake||{public.c_ref.c}",
            "public.d.id|sequence|0.25|{public.d.id}",
            "public.e.id|sequence|0.50|{public.e.id}",
            "public.f.id|sequence|1.00|{}",
            "public.g.id|sequence|0.00|{public.g.id,public.g1.id}",
            "public.h.id|sequence|0.90|{public.h.id}",
            "public.i.id|sequence|0.50|{public.i.id}",
        ]
    );
    db.run(
        "CREATE TABLE restarted (id smallserial); ALTER SEQUENCE restarted_id_seq RESTART 30000",
    );
    db.expect(
        "SELECT used > 0.9 FROM snowflake_keys WHERE name ~ 'restarted'; DROP TABLE restarted",
        "t",
    );
    db.error("INSERT INTO f DEFAULT VALUES", "2200H");
    db.run("INSERT INTO g (day) VALUES (1)").expect(
        "SELECT tbl, col, pg_typeof(col), rewrite_bytes FROM snowflake_keys WHERE rewrite_bytes > 0",
        "g|id|name|8192",
    );
    let alert = &manual::blocks("docs/operations.md", "Keys that are running out", "sql")[0];
    let names: Vec<_> =
        db.lines(alert).iter().map(|row| row.split('|').next().unwrap().to_owned()).collect();
    assert_eq!(names, ["public.f.id", "public.h.id"]);
}

#[test]
fn any_role_reads_it_also_on_a_standby() {
    let server = Server::worker(1).ready();
    server.db().run(
        "CREATE ROLE clerk LOGIN; CREATE SCHEMA closed; CREATE TABLE closed.t (id serial);
         CREATE TABLE u (id smallserial); SELECT setval('u_id_seq', 32767); GRANT USAGE ON u_id_seq TO clerk",
    );
    for server in [&server.standby().started(), &server] {
        assert_eq!(
            server.connect("clerk", "postgres").lines(KEYS),
            ["closed.t.id|sequence||{closed.t.id}", "public.u.id|sequence|1.00|{public.u.id}"]
        );
    }
}

#[test]
fn every_way_to_a_sequence_makes_a_key_and_is_widened_with_it() {
    let server = Server::worker(1).ready();
    let mut db = server.db();
    db.run(
        "CREATE SEQUENCE a AS int; CREATE TABLE by_text (id int DEFAULT nextval('a'::text));
         CREATE SEQUENCE b AS int; CREATE DOMAIN counted AS bigint DEFAULT nextval('b'); CREATE TABLE by_domain (id counted);
         CREATE TABLE parent (id serial); CREATE TABLE same () INHERITS (parent);
         CREATE SEQUENCE c AS int; CREATE TABLE own (id int DEFAULT nextval('c')) INHERITS (parent);
         CREATE TABLE only_owns (id int); CREATE SEQUENCE d AS int OWNED BY only_owns.id",
    );
    db.expect(
        "SELECT string_agg(tbl::text, ' ') FROM snowflake_keys WHERE generator = 'sequence'",
        "by_domain by_text only_owns own parent",
    );
    db.gexec("SELECT snowflake_widen_script(array_agg(name), online => false) FROM snowflake_keys");
    db.expect("SELECT DISTINCT data_type FROM pg_sequences WHERE schemaname = 'public'", "bigint");
}

#[test]
fn a_sequence_that_was_set_back_is_measured_against_its_start() {
    let server = Server::worker(1).ready();
    let mut db = server.db();
    db.run(
        "CREATE TABLE t (id serial PRIMARY KEY); ALTER SEQUENCE t_id_seq MINVALUE -2147483648 RESTART -2147483648;
         SELECT setval('t_id_seq', -3)",
    );
    db.expect("SELECT used > 0.999 FROM snowflake_keys", "t");
    for report in [
        "SELECT snowflake_widen_script('{t.id}')",
        "SELECT snowflake_convert('t', dry_run => true)",
    ] {
        assert_contains(&server.notices(report).concat(), "will meet the old keys at 1");
    }
}

#[test]
fn references_without_a_foreign_key_keep_the_alert_on_after_a_conversion() {
    let server = Server::worker(1).ready();
    let mut db = server.db();
    db.run(
        r#"CREATE TABLE orders (id serial PRIMARY KEY); CREATE TABLE users (id serial PRIMARY KEY);
        CREATE TABLE lines (order_id int, "lastOrderId" real, order_ids int[], owner_id smallint, purchase int, quantity int,
            user_id int REFERENCES users, wide_order_id bigint, paid int);
        CREATE TABLE child () INHERITS (lines);
        INSERT INTO lines (order_id, order_ids, purchase, quantity) SELECT 2e9 + n, ARRAY[1e9], 1.2e9 + n, n FROM generate_series(1, 50) n;
        ANALYZE; CREATE ROLE clerk LOGIN"#,
    );
    let view = "SELECT col, probable_key, round(used::numeric, 2) FROM snowflake_references";
    assert_eq!(
        db.lines(view),
        [
            "lastOrderId|public.orders.id|",
            "order_id|public.orders.id|0.93",
            "order_ids|public.orders.id|0.47",
            "owner_id||",
            "purchase||0.56"
        ]
    );
    server
        .connect("clerk", "postgres")
        .expect("SELECT count(*), count(used) FROM snowflake_references", "4|0");

    let report = "SELECT count(*) FILTER (WHERE object ~ 'lines'), max(problem) FILTER (WHERE object = 'snowflake_references')
                  FROM snowflake_convert_check('orders')";
    db.expect(
        report,
        "3|snowflake_references lists 2 more that may hold a key without a foreign key",
    );
    db.run("SELECT snowflake_convert('orders')").expect(report, "3|");
    let alert = &manual::blocks("docs/operations.md", "Keys that are running out", "sql")[0];
    assert_contains(&db.text(alert), "public.lines.order_id|");
}
