//! The report, and that `snowflake_convert` agrees with it.

use super::{FRESH, problems, schema};
use crate::support::{Server, assert_contains};

const WIDE: &str = "ALTER TABLE t ALTER id TYPE bigint;";
const TAKES_INT: &str = "CREATE FUNCTION ok(int) RETURNS bool IMMUTABLE RETURN true;";

#[test]
fn whatever_blocks_is_named_and_nothing_changes() {
    let server = Server::worker(1).with("allow_system_table_mods", "on").ready();
    let mut db = server.db();
    for (obstacle, name) in [
        ("CREATE TABLE p (t int REFERENCES t) PARTITION BY RANGE ((t + 1))", "public.p.t is in the partition key"),
        ("ALTER TABLE t ADD CHECK (id < 1000000)", "would not fit check constraint t_id_check"),
        ("ALTER TABLE t ADD n int, ADD CHECK (id < 1000000 AND n > 0)", "would not fit check constraint"),
        ("ALTER TABLE child ADD CHECK (t % 2 = 0)", "public.child.t would not fit"),
        ("TAKES_INT ALTER TABLE t ADD CHECK (ok(id))", "t_id_check on public.t would not fit bigint"),
        ("CREATE INDEX i ON t ((id * 1000))", "index public.i: bigint out of range"),
        ("ALTER TABLE t ADD n int; CREATE INDEX i ON t ((id * 1000 + n)) WHERE n > 0", "out of range"),
        ("WIDE CREATE INDEX i ON t ((id::int))", "index public.i: integer out of range"),
        ("TAKES_INT CREATE INDEX ON child (ok(t))", "function public.ok(bigint) does not exist"),
        ("CREATE INDEX i ON t USING brin (id int4_bloom_ops)", "operator class int4_bloom_ops"),
        ("ALTER TABLE t ADD twice int GENERATED ALWAYS AS (id * 2) STORED", "twice"),
        ("WIDE ALTER TABLE t ADD copy int GENERATED ALWAYS AS (id) STORED", "generated column copy"),
        ("WIDE ALTER TABLE t ADD code varchar(9) GENERATED ALWAYS AS (id) STORED", "generated column code"),
        ("CREATE DOMAIN small AS int; CREATE TABLE d (t small REFERENCES t)", "public.d.t is of type public.small"),
        ("CREATE DOMAIN low AS bigint CHECK (VALUE < 1000); CREATE TABLE d (t low REFERENCES t)", "domain public.low"),
        (
            "CREATE TABLE p (t bigint REFERENCES t) PARTITION BY RANGE (t);
             CREATE TABLE p1 PARTITION OF p FOR VALUES FROM (1) TO (1000000)",
            "would not fit any partition of public.p",
        ),
        (
            "CREATE TABLE p (region text, t bigint REFERENCES t) PARTITION BY LIST (region);
             CREATE TABLE eu PARTITION OF p FOR VALUES IN ('eu') PARTITION BY RANGE ((t / 10));
             CREATE TABLE eu1 PARTITION OF eu FOR VALUES FROM (MINVALUE) TO (1000000)",
            "would not fit any partition of public.eu",
        ),
        (
            "CREATE TABLE p (t bigint REFERENCES t) PARTITION BY LIST (t);
             CREATE TABLE p1 PARTITION OF p FOR VALUES IN (1, NULL, 2);
             CREATE TABLE p2 PARTITION OF p (CHECK (t < 1000)) DEFAULT",
            "public.p2.t would not fit check constraint",
        ),
        (
            "CREATE FOREIGN DATA WRAPPER w; CREATE SERVER s FOREIGN DATA WRAPPER w;
             CREATE FOREIGN TABLE far () INHERITS (t) SERVER s",
            "public.far is a foreign table",
        ),
        ("CREATE FUNCTION f() RETURNS int RETURN (SELECT max(id) FROM t)", "public.t.id is used by function public.f()"),
        (
            "CREATE VIEW v AS TABLE t; CREATE FUNCTION f() RETURNS SETOF v LANGUAGE sql AS 'TABLE v'",
            "public.v is used by function public.f()",
        ),
        ("TAKES_INT CREATE VIEW v AS TABLE t; CREATE VIEW w AS SELECT ok(id) FROM v", "view public.w would not fit"),
        ("TAKES_INT CREATE POLICY mine ON child USING (ok(t))", "policy mine on table public.child would not fit"),
        ("TAKES_INT CREATE RULE r AS ON INSERT TO t DO ALSO SELECT ok(new.id)", "rule r on table public.t would not fit"),
        (
            "TAKES_INT CREATE TRIGGER w BEFORE UPDATE ON t FOR EACH ROW WHEN (ok(old.id))
                 EXECUTE FUNCTION suppress_redundant_updates_trigger()",
            "trigger w on table public.t would not fit",
        ),
        (
            "CREATE VIEW v AS TABLE t; CREATE VIEW w AS TABLE v; CREATE OR REPLACE VIEW v AS TABLE t UNION TABLE w",
            "a view that reads itself",
        ),
        ("CREATE VIEW v AS TABLE t; ALTER EXTENSION snowflake_id ADD VIEW v", "belongs to an extension"),
        ("CREATE EXTENSION bloom; CREATE INDEX i ON child USING bloom (t)", "no match for bigint"),
        (
            "CREATE UNIQUE INDEX i ON child (t); UPDATE pg_index SET indisvalid = false WHERE indexrelid = 'i'::regclass",
            "unique but not valid",
        ),
        ("CREATE TABLE archive (old child)", "used by public.archive.old"),
        (
            "CREATE TYPE pair AS (c child[]); CREATE DOMAIN kept AS pair; CREATE TABLE archive (old kept)",
            "the row type of public.child is used by public.archive.old",
        ),
        ("CREATE TABLE up (id int PRIMARY KEY); ALTER TABLE t ADD FOREIGN KEY (id) REFERENCES up", "values from public.up"),
        (
            "REVOKE ALL ON FUNCTION snowflake_nextval FROM PUBLIC; CREATE ROLE r; GRANT INSERT ON t TO r",
            "role r may insert",
        ),
        // The part of Citus's catalog that tells a distribution column.
        (
            "WIDE CREATE TABLE pg_catalog.pg_dist_partition AS
             SELECT 't'::regclass AS logicalrelid, '{VAR :varno 1 :varattno 1 :vartype 20}' AS partkey",
            "public.t.id is a Citus distribution column",
        ),
    ] {
        db.run(FRESH).run(&obstacle.replace("WIDE", WIDE).replace("TAKES_INT", TAKES_INT));
        let before = schema(&server);
        assert_contains(&db.text(&problems("blocks")), name);
        for dry_run in [true, false] {
            let convert = format!("SELECT snowflake_convert('t', NULL, {dry_run})");
            assert_contains(&db.refuses(&convert, "0A000"), name);
        }
        assert_eq!(schema(&server), before);
    }
}

#[test]
fn what_takes_any_bigint_is_no_obstacle() {
    let server = Server::worker(1).ready();
    let mut db = server.db();
    db.run(FRESH).run(
        "CREATE DOMAIN required AS text NOT NULL; CREATE DOMAIN positive AS bigint CHECK (VALUE > 0);
         ALTER TABLE t ADD note required DEFAULT '', ADD up int REFERENCES t, ADD paid int CHECK (paid IS NOT NULL) DEFAULT 0,
             ADD CHECK (up < id), ADD CHECK (id IS NULL OR note IS NOT NULL), ADD CHECK (up IS NULL OR paid > 0);
         CREATE INDEX ON t ((id % 16), lower(note)); CREATE INDEX ON t ((id * 1000)) WHERE id < 1000;
         CREATE TABLE d (t positive REFERENCES t, shard int GENERATED ALWAYS AS (t % 16) STORED);
         CREATE TABLE p (t bigint REFERENCES t) PARTITION BY LIST ((t % 2));
         CREATE TABLE p0 PARTITION OF p FOR VALUES IN (0); CREATE TABLE p1 PARTITION OF p FOR VALUES IN (1)",
    );
    db.expect(&problems("blocks"), "");
    db.expect(&problems("breaks"), "");
    db.run("SELECT snowflake_convert('t'); INSERT INTO t DEFAULT VALUES");
    db.run("INSERT INTO d SELECT id FROM t; INSERT INTO p SELECT id FROM t");
}

#[test]
fn what_will_probably_break_is_named_and_draws_a_warning() {
    let server = Server::worker(1).with("wal_level", "logical").ready();
    let mut db = server.db();
    db.run(
        r#"CREATE TABLE staff (staff_id serial PRIMARY KEY); CREATE TABLE shifts (who smallint REFERENCES staff);
        CREATE TABLE store (manager_staff_id smallint, "deputyStaffId" int, staff_count int, owner_staff_id bigint);
        CREATE TABLE badge (n bigint DEFAULT nextval('staff_staff_id_seq'));
        CREATE FUNCTION by_argument(int) RETURNS bool LANGUAGE sql AS 'SELECT EXISTS (SELECT FROM Staff WHERE staff_id = $1)';
        CREATE FUNCTION by_result(OUT who integer) LANGUAGE sql AS 'SELECT who FROM public."shifts"';
        CREATE FUNCTION by_variable() RETURNS trigger LANGUAGE plpgsql AS 'DECLARE n INT4 := NEW.who; BEGIN RETURN NEW; END';
        CREATE TRIGGER t BEFORE INSERT ON shifts FOR EACH ROW EXECUTE FUNCTION by_variable();
        CREATE FUNCTION unrelated(int) RETURNS int LANGUAGE sql AS 'SELECT max(staff_count) FROM store';
        CREATE FUNCTION wide(bigint) RETURNS bigint LANGUAGE sql AS 'SELECT count(*) FROM staff';
        CREATE FUNCTION is_employed(bigint) RETURNS bool LANGUAGE sql STABLE AS 'SELECT EXISTS (SELECT FROM staff WHERE staff_id = $1)';
        CREATE TABLE visits (who int REFERENCES staff CHECK (is_employed(who)));
        CREATE VIEW padded AS SELECT unrelated(who) FROM shifts;
        CREATE PUBLICATION everything FOR ALL TABLES"#,
    );
    let breaks = "FROM snowflake_convert_check('staff') WHERE severity = 'breaks'";
    assert_eq!(
        db.lines(&format!("SELECT object {breaks}")),
        [
            "check constraint visits_who_check on public.visits",
            "default value for column n of table public.badge",
            "publication everything",
            "view public.padded",
            "functions",
            "public.store.\"deputyStaffId\"",
            "public.store.manager_staff_id",
        ]
    );
    let problems = db.lines(&format!("SELECT 'WARNING: ' || problem {breaks}"));
    let said = server.notices("SELECT snowflake_convert('staff')");
    let warnings = said.iter().filter(|notice| notice.starts_with("WARNING"));
    assert_eq!(
        warnings.map(|warning| warning.lines().next().unwrap()).collect::<Vec<_>>(),
        problems
    );
}

#[test]
fn the_check_and_a_dry_run_change_nothing_and_tell_what_would_happen() {
    let server = Server::worker(1).ready();
    let mut db = server.db();
    db.run(
        "CREATE TABLE t (id int GENERATED BY DEFAULT AS IDENTITY PRIMARY KEY);
         CREATE TABLE narrow (t int REFERENCES t); CREATE TABLE wide (t bigint REFERENCES t);
         CREATE VIEW v AS TABLE narrow; CREATE TABLE keyless ()",
    );
    let before = schema(&server);
    let mut writer = server.db();
    writer.run("BEGIN; INSERT INTO t DEFAULT VALUES; TABLE v");
    let notes = db.run("SET lock_timeout = '5s'; BEGIN READ ONLY").lines(&problems("note"));
    db.expect(
        "SELECT count(*) FROM pg_locks WHERE pid = pg_backend_pid() AND relation = 't'::regclass",
        "0",
    );
    let planned = db.run("COMMIT").text("SELECT snowflake_convert('t', dry_run => true)");
    writer.run("ROLLBACK");
    assert_eq!(schema(&server), before);

    let expected = [
        "tables locked until the transaction ends: public.narrow (0 bytes), public.t (24 kB), public.wide (0 bytes)",
        "tables rewritten: public.narrow (0 bytes), public.t (24 kB)",
        "view public.v is dropped and recreated",
        "sequence public.t_id_seq",
        "prepared again",
        "lastInsertId",
        "have no time",
        "fixed steps",
    ];
    let said = server.notices("SELECT snowflake_convert('t', dry_run => true)");
    assert_eq!((notes.len(), said.len()), (expected.len(), expected.len()));
    for ((note, notice), part) in notes.iter().zip(said).zip(expected) {
        assert_contains(note, part);
        assert_contains(&notice, &format!("NOTICE: {note}"));
    }

    db.run("BEGIN").expect("SELECT snowflake_convert('t')", &planned);
    db.expect(
        "SELECT string_agg(relname, ' ' ORDER BY relname) FROM pg_locks JOIN pg_class ON oid = relation
         WHERE mode = 'AccessExclusiveLock' AND relkind = 'r'",
        "narrow t wide",
    );
    db.expect(
        "SELECT severity, problem FROM snowflake_convert_check('keyless')",
        "blocks|public.keyless has no primary key of one column",
    );
}
