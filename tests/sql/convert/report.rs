//! What the report lists really fails after the change, and nothing else is listed.

use super::{FRESH, problems};
use crate::support::{Db, Server, assert_contains, manual};

/// Whether each case's statement gives true for a new order.
fn proofs(db: &mut Db) -> Vec<(String, bool)> {
    let order: i64 = db.get("INSERT INTO shop_order DEFAULT VALUES RETURNING id::bigint");
    db.run(&format!("INSERT INTO lines VALUES ({order}); INSERT INTO refunds VALUES ({order})"));
    let cases = db.lines("SELECT * FROM cases ORDER BY object COLLATE \"C\"");
    let prove = |case: String| {
        let (object, proof) = case.split_once('|').unwrap();
        let proof = proof.replace('@', &order.to_string());
        let rows = db.run("BEGIN").0.simple_query(&proof).unwrap_or_default();
        db.run("ROLLBACK");
        let holds = rows.iter().any(
            |row| matches!(row, postgres::SimpleQueryMessage::Row(row) if row.get(0) == Some("t")),
        );
        (object.to_owned(), holds)
    };
    cases.into_iter().map(prove).collect()
}

#[test]
fn an_old_application_gets_each_real_fault_once_and_no_look_alike() {
    let server = Server::worker(1).ready();
    let mut db = server.db();
    let before = proofs(db.run(include_str!("old_shop.sql")));
    assert_eq!(before.iter().find(|(_, holds)| !holds), None);

    let report = "FROM snowflake_convert_check('shop_order') WHERE severity <> 'note'";
    let mut objects = db.lines(&format!("SELECT object {report}"));
    // The surest come first.
    let place = |object: &str| objects.iter().position(|it| it == object);
    assert!(place("view public.united") < place("functions"));
    assert!(place("functions") < place("public.shipments.order_id"));
    // The suspects have every function that fails, and may have more.
    let suspects = db.text(&format!("SELECT problem {report} AND object = 'functions'"));
    let is_suspect = |object: &&String| {
        object.strip_prefix("function ").is_some_and(|it| suspects.contains(it))
            && !objects.contains(object)
    };
    let failing: Vec<_> =
        before.iter().map(|(object, _)| object).filter(is_suspect).cloned().collect();
    objects.retain(|object| object != "functions");
    objects.extend(failing);
    objects.sort();
    assert_eq!(
        objects,
        before.into_iter().map(|(object, _)| object).collect::<Vec<_>>(),
        "{}",
        db.text(&format!("SELECT problem {report}"))
    );

    let refusal = db.refuses("SELECT snowflake_convert('shop_order')", "0A000");
    assert_contains(&refusal, "over_view");
    assert_contains(&refusal, "inexact");
    db.run("DROP VIEW over_view, inexact; SELECT snowflake_convert('shop_order')");
    assert_eq!(proofs(&mut db).iter().find(|(_, holds)| *holds), None);
}

const WIDE: &str = "ALTER TABLE t ALTER id TYPE bigint; CREATE TABLE log (n int, code varchar(12));
    CREATE FUNCTION nothing() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';";
const INSERT: &str = "INSERT INTO t VALUES (snowflake_nextval())";

#[test]
fn what_is_sure_to_fail_a_write_blocks_also_on_a_key_that_is_wide() {
    let server = Server::worker(1).ready();
    let mut db = server.db();
    for (object, code) in [
        (
            "CREATE TRIGGER it AFTER INSERT ON t FOR EACH ROW WHEN (new.id::int > 0) EXECUTE FUNCTION nothing()",
            "22003",
        ),
        ("CREATE RULE it AS ON INSERT TO t DO ALSO INSERT INTO log VALUES (new.id)", "22003"),
        (
            "CREATE RULE it AS ON INSERT TO t DO ALSO INSERT INTO log (code) SELECT 'n' || new.id",
            "22001",
        ),
        ("CREATE RULE it AS ON INSERT TO t WHERE new.id * 100 > 0 DO ALSO SELECT 1", "22003"),
        (
            "ALTER TABLE t ADD twice numeric GENERATED ALWAYS AS (id * 2.0) STORED; CREATE INDEX it ON t ((twice::int))",
            "22003",
        ),
        (
            "ALTER TABLE t ADD code text GENERATED ALWAYS AS ('n' || id::text) STORED CONSTRAINT it CHECK (length(code) < 12)",
            "23514",
        ),
        ("ALTER TABLE t ADD CONSTRAINT it CHECK ((to_jsonb(t) ->> 'id')::int > 0)", "22003"),
    ] {
        db.run(FRESH).run(WIDE).run(object).run("INSERT INTO t VALUES (1)");
        let blocks = db.lines(&problems("blocks"));
        assert!(blocks.len() == 1 && blocks[0].contains("it"), "{object}: {blocks:?}");
        db.refuses("SELECT snowflake_convert('t')", "0A000");
        db.error(INSERT, code);
    }
    for object in [
        "CREATE TRIGGER it AFTER INSERT ON t FOR EACH ROW WHEN (new.id::int > 0) EXECUTE FUNCTION nothing(); ALTER TABLE t DISABLE TRIGGER it",
        "ALTER TABLE t ADD flag bool; CREATE RULE it AS ON INSERT TO t WHERE new.flag DO ALSO INSERT INTO log VALUES (new.id)",
    ] {
        db.run(FRESH).run(WIDE).run(object).expect(&problems("blocks"), "");
        assert_eq!(db.lines(&problems("breaks")).len(), 1, "{object}");
    }
}

#[test]
fn a_row_filter_that_would_jam_its_slot_blocks() {
    let server = Server::worker(1).with("wal_level", "logical").ready();
    let mut db = server.db();
    let publication = "CREATE PUBLICATION p FOR TABLE t WHERE (id * 100 > 0)";
    if db.run(FRESH).run(WIDE).major() < 15 {
        return drop(db.error(publication, "42601"));
    }
    assert_contains(
        &db.run(publication).text(&problems("blocks")),
        "publication p: bigint out of range",
    );
    db.run("SELECT pg_create_logical_replication_slot('s', 'pgoutput')").run(INSERT);
    db.error("SELECT pg_logical_slot_get_binary_changes('s', NULL, NULL, 'proto_version', '1', 'publication_names', 'p')", "22003");
}

#[test]
fn negative_keys_are_reported() {
    let server = Server::worker(1).ready();
    let mut db = server.db();
    db.run(FRESH).run("INSERT INTO t VALUES (0)").expect(&problems("breaks"), "");
    assert_contains(
        &db.run("INSERT INTO t VALUES (-5)").text(&problems("breaks")),
        "negative keys, such as -5",
    );
    db.run("SELECT snowflake_convert('t')").error("SELECT snowflake_timestamp(id) FROM t", "22023");
}

#[test]
fn the_list_for_a_whole_schema_has_each_object_once() {
    let server = Server::worker(1).ready();
    let mut db = server.db();
    db.run("CREATE TABLE a (id serial); CREATE TABLE b (id serial); CREATE TABLE likes (owner_type text, owner_id int)");
    db.run("CREATE VIEW v AS SELECT a.id * 100 AS x, b.id * 100 AS y FROM a, b");
    let list = db.lines(&manual::blocks("docs/migrating.md", "A whole schema", "sql")[0]);
    assert!(list.len() == 1 && list[0].contains("view public.v"), "{list:?}");
}

#[test]
fn no_text_of_a_function_upsets_it() {
    let server = Server::worker(1).ready();
    let mut db = server.db();
    db.run(FRESH).run("SET check_function_bodies = off");
    let pieces = "t id child NEW . , ( ) [ ] ; :: := = .. * + - ' \" $1 $a$ /* -- é int declare begin return query for in loop case \
                  then end select into from insert values update set as cast cursor alias execute nextval lastval copy \n";
    let pieces: Vec<_> = pieces.split(' ').collect();
    let mut random = fastrand::Rng::with_seed(1);
    for number in 0..1500 {
        let body: Vec<_> =
            (0..random.usize(..25)).map(|_| *random.choice(&pieces).unwrap()).collect();
        let language = ["sql", "plpgsql"][number % 2];
        db.run(&format!("CREATE FUNCTION f{number}(int) RETURNS int LANGUAGE {language} AS $body$ TABLE t; {} $body$", body.join(" ")));
    }
    assert!(!db.lines(&problems("note")).is_empty());
    assert!(!db.lines("SELECT snowflake_widen_script('{t.id}')").is_empty());
}

#[test]
fn names_stay_whole_in_any_encoding() {
    let server = Server::worker(1).ready();
    for encoding in ["LATIN1", "SQL_ASCII", "EUC_JP"] {
        server
            .db()
            .run(&format!("CREATE DATABASE {encoding} ENCODING '{encoding}' TEMPLATE template0"));
        let mut db = server.connect("postgres", &encoding.to_lowercase());
        db.run(
            "CREATE EXTENSION snowflake_id; CREATE TABLE \"é'\" (\"ü.\" serial PRIMARY KEY CHECK (\"ü.\" > 0));
             CREATE VIEW ñ AS SELECT *, 'ß' AS s FROM \"é'\"; INSERT INTO ñ DEFAULT VALUES",
        );
        db.gexec("SELECT snowflake_widen_script(ARRAY[name]) FROM snowflake_keys");
        assert_contains(
            &db.text("SELECT snowflake_convert(tbl, col) FROM snowflake_keys"),
            "\"é'\" ALTER COLUMN \"ü.\"",
        );
        db.expect("SELECT *, pg_typeof(\"ü.\") FROM ñ", "1|ß|bigint");
    }
}

#[test]
fn the_hint_for_a_big_table_points_to_widening_online() {
    let server = Server::worker(1).ready();
    let mut db = server.db();
    let hints =
        "SELECT count(*) FROM snowflake_convert_check('t') WHERE hint ~ 'snowflake_widen_script'";
    db.run(FRESH).expect(hints, "0");
    db.run("ALTER TABLE child SET (fillfactor = 10), ADD pad char(800) DEFAULT ''; INSERT INTO child SELECT FROM generate_series(1, 13000)");
    db.expect(hints, "1");
}

const LOG: &str = "
    ALTER TABLE t ADD code varchar(12) UNIQUE, ADD path int[], ADD n int NOT NULL DEFAULT 1, ADD s text DEFAULT 'a';
    CREATE TABLE log (ref int, m text, amount numeric(10, 0)); CREATE TABLE history (LIKE t); CREATE DOMAIN small AS int;
    CREATE FUNCTION named(q text, p int) RETURNS void LANGUAGE sql AS ''; CREATE FUNCTION named(q text, p text) RETURNS void LANGUAGE sql AS '';
    CREATE FUNCTION logs(p bigint) RETURNS void LANGUAGE sql AS 'INSERT INTO log (ref) VALUES (p)';
    CREATE FUNCTION logs_row(r anyelement) RETURNS void LANGUAGE plpgsql AS 'BEGIN INSERT INTO log (ref) VALUES (r.id); END';
    CREATE ROLE clerk; GRANT ALL ON SCHEMA public TO clerk; GRANT ALL ON t, t_id_seq TO clerk";

/// Whether the report has a finding, and whether inserts then fail, after `change`.
fn outcome(db: &mut Db, change: &str, insert: &str) -> (bool, bool) {
    db.run("BEGIN").run(FRESH).run(LOG).run(change).run(insert).run(insert).run("RESET ROLE");
    let is_reported =
        !db.lines("SELECT FROM snowflake_convert_check('t') WHERE severity <> 'note'").is_empty();
    let fails =
        db.0.batch_execute(&format!("SELECT snowflake_convert('t'); {insert}; {insert}")).is_err();
    db.run("ROLLBACK");
    (is_reported, fails)
}

#[test]
fn a_function_is_a_suspect_if_it_has_the_table_and_something_narrow() {
    let server = Server::worker(1).ready();
    let mut db = server.db();
    db.run(FRESH)
        .run(LOG)
        .run("CREATE TABLE audit (t_id int); CREATE SCHEMA other; CREATE TABLE other.t (id int)");
    for (head, body, is_suspect) in [
        ("f()", "DECLARE n int; BEGIN SELECT id INTO n FROM t", true),
        ("f(n smallint)", "BEGIN PERFORM FROM public.\"t\"", true),
        ("f()", "DECLARE n small; BEGIN EXECUTE 'TABLE T' INTO n", true),
        ("f()", "BEGIN INSERT INTO audit SELECT id FROM t", true),
        ("f()", "BEGIN INSERT INTO history TABLE t", true),
        ("f()", "BEGIN PERFORM named('', id) FROM t", true),
        ("f()", "BEGIN PERFORM pg_advisory_xact_lock(1, id) FROM t", true),
        ("other.f()", "DECLARE n int; BEGIN PERFORM FROM public.t", true),
        ("f()", "DECLARE n bigint; /* int */ BEGIN SELECT id INTO n FROM t", false),
        ("f()", "DECLARE n int; BEGIN PERFORM FROM other.t", false),
        ("other.f()", "DECLARE n int; BEGIN PERFORM FROM t", false),
    ] {
        db.run(&format!(
            "BEGIN; CREATE FUNCTION {head} RETURNS void LANGUAGE plpgsql AS $$ {body}; END $$"
        ));
        let report = db.text(
            "SELECT problem, hint FROM snowflake_convert_check('t') WHERE object = 'functions'",
        );
        assert_eq!(
            report.contains(".f(") && report.contains("plpgsql_check"),
            is_suspect,
            "{body}"
        );
        db.run("ROLLBACK");
    }
    db.run("CREATE FUNCTION other.f(int) RETURNS void LANGUAGE sql SET search_path = public, other AS 'TABLE t'");
    assert_contains(&db.text(&problems("breaks")), "narrow type: other.f(integer)");
}

#[test]
fn a_condition_is_reported_if_and_only_if_it_then_fails() {
    let server = Server::worker(1).ready();
    let mut db = server.db();
    let insert = "INSERT INTO t DEFAULT VALUES";
    for (change, insert, fails) in [
        ("ALTER TABLE t ADD CHECK (length(s || id::text) <= 12)", insert, true),
        ("ALTER TABLE t ADD CHECK (s = 'legacy' OR id < 1000000)", insert, true),
        ("ALTER TABLE t ADD CHECK (id < n::bigint * 1000000)", insert, true),
        ("ALTER TABLE t ADD CHECK (id < 1000000 OR n IS NOT NULL)", insert, false),
        (
            "ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON t USING (id < 1000000000)",
            "SET LOCAL ROLE clerk; INSERT INTO t DEFAULT VALUES",
            true,
        ),
        (
            "CREATE VIEW v AS SELECT id FROM t WHERE id < 1000000 WITH CHECK OPTION",
            "INSERT INTO v DEFAULT VALUES",
            true,
        ),
        (
            "CREATE VIEW v AS SELECT id FROM t WHERE id > 0 WITH CHECK OPTION",
            "INSERT INTO v DEFAULT VALUES",
            false,
        ),
        (
            "CREATE VIEW v AS SELECT (ARRAY[1, 2])[id] FROM t",
            "INSERT INTO t DEFAULT VALUES; TABLE v",
            true,
        ),
    ] {
        assert_eq!(outcome(&mut db, change, insert), (fails, fails), "{change}");
    }
}

#[test]
fn counted_keys_that_would_be_taken_for_ids_are_reported() {
    let server = Server::worker(1).ready();
    let mut db = server.db();
    db.run(FRESH).run(WIDE).run("INSERT INTO t VALUES (2000000000000)");
    assert_contains(&db.text(&problems("breaks")), "would be taken for IDs");
}
