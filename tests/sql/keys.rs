//! `snowflake_keys`.

use crate::support::{Server, manual};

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
