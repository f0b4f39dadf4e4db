//! `snowflake_create_partitions`, `snowflake_drop_partitions` and `snowflake_partitions`.

use crate::support::{Db, Server, assert_contains, in_parallel, manual};

const BOUNDS: &str = "SELECT partition, starts_at, ends_at FROM snowflake_partitions";
const TABLE: &str = "
    DROP TABLE IF EXISTS t CASCADE;
    CREATE TABLE t (id bigint PRIMARY KEY DEFAULT snowflake_nextval(), n int CHECK (n > 0),
        twice int GENERATED ALWAYS AS (n * 2) STORED) PARTITION BY RANGE (id)";

fn with_table() -> (Server, Db) {
    let server = Server::worker(1).ready();
    let mut db = server.db();
    db.run(TABLE);
    (server, db)
}

fn create(arguments: &str) -> String {
    format!("SELECT snowflake_create_partitions('t', {arguments})")
}

#[test]
fn periods_follow_the_zones_calendar() {
    let (_server, mut db) = with_table();
    for (arguments, expected) in [
        (
            "'1 month', '2028-03-01 00:00Z', '2028-01-31 23:00Z'",
            "t_2028_01|2028-01-01 00:00|2028-02-01 00:00 t_2028_02|2028-02-01 00:00|2028-03-01 00:00",
        ),
        ("'3 months', '2027-06-01Z', '2027-05-31Z'", "t_2027_04|2027-04-01 00:00|2027-07-01 00:00"),
        (
            "'1 year', '2027-06-01Z', '2027-06-01Z', ' asia/shanghai '",
            "t_2027|2026-12-31 16:00|2027-12-31 16:00",
        ),
        (
            "'1 week', '2027-01-02Z', '2027-01-01Z'",
            "t_2026_12_28|2026-12-28 00:00|2027-01-04 00:00",
        ),
        (
            "'1 day', '2027-03-28 12:00Z', '2027-03-28 11:00Z', 'CET'",
            "t_2027_03_28|2027-03-27 23:00|2027-03-28 22:00",
        ),
        (
            "'24 hours', '2027-11-07 12:00Z', '2027-11-07 11:00Z', 'America/New York'",
            "t_2027_11_07|2027-11-07 04:00|2027-11-08 05:00",
        ),
        (
            "'1 hour', '2027-03-14 07:30Z', '2027-03-14 06:30Z', 'America/New_York'",
            "t_2027_03_14_01|2027-03-14 06:00|2027-03-14 07:00 t_2027_03_14_03|2027-03-14 07:00|2027-03-14 08:00",
        ),
        (
            "'1 hour', '2027-11-07 06:30Z', '2027-11-07 05:30Z', 'America/New_York'",
            "t_2027_11_07_00|2027-11-07 04:00|2027-11-07 06:00 t_2027_11_07_01|2027-11-07 06:00|2027-11-07 07:00",
        ),
        (
            "'1 hour', '2027-03-28 01:30Z', '2027-03-28 00:30Z', 'Antarctica/Troll'",
            "t_2027_03_28_00|2027-03-28 00:00|2027-03-28 01:00 t_2027_03_28_03|2027-03-28 01:00|2027-03-28 02:00",
        ),
    ] {
        let planned = db.run(TABLE).text(&create(&format!("{arguments}, dry_run => true")));
        db.expect(BOUNDS, "");
        db.expect(&create(arguments), &planned);
        assert_eq!(db.lines(BOUNDS).join(" ").replace(":00+00", ""), expected, "{arguments}");
        db.expect(&create(arguments), "");
    }
}

#[test]
fn only_gaps_are_filled_and_a_period_in_the_default_partition_is_skipped() {
    let (server, mut db) = with_table();
    db.run(
        "CREATE TABLE old PARTITION OF t FOR VALUES FROM (MINVALUE) TO (snowflake_min_id('2027-01-10Z'));
         CREATE TABLE t_2027_01 PARTITION OF t FOR VALUES FROM (snowflake_min_id('2027-01-15Z')) TO (snowflake_min_id('2027-01-20Z'));
         CREATE TABLE rest PARTITION OF t DEFAULT;
         INSERT INTO t VALUES (snowflake_min_id('2027-02-14Z'));
         CREATE TABLE unrelated (id bigint) PARTITION BY RANGE (id); CREATE TABLE u PARTITION OF unrelated DEFAULT",
    );
    let warnings = server.notices(&create("'1 month', '2027-04-01Z', '2026-12-01Z'"));
    assert_eq!(warnings.len(), 1);
    assert_contains(&warnings[0], "WARNING: the period 2027_02 of public.t is skipped");
    assert_eq!(
        db.text(BOUNDS).replace(" 00:00:00+00", "").lines().collect::<Vec<_>>(),
        [
            "old|-infinity|2027-01-10",
            "t_2027_01_2|2027-01-10|2027-01-15",
            "t_2027_01|2027-01-15|2027-01-20",
            "t_2027_01_3|2027-01-20|2027-02-01",
            "t_2027_03|2027-03-01|2027-04-01",
            "rest||",
        ]
    );
}

#[test]
fn any_name_works_and_a_partition_is_like_its_parent() {
    let (server, mut db) = with_table();
    db.run(r#"CREATE ROLE keeper LOGIN; CREATE SCHEMA "A; b" AUTHORIZATION keeper"#);
    for ending in ["1", "2"] {
        let table = format!(r#""A; b"."{}""'{ending}""#, "é".repeat(30));
        db.run(&format!(
            r#"CREATE TABLE {table} ("I d" bigint PRIMARY KEY DEFAULT snowflake_next_id()) PARTITION BY RANGE ("I d");
               CREATE TABLE "A; b".rest{ending} PARTITION OF {table} DEFAULT; ALTER TABLE {table} OWNER TO keeper;
               SELECT snowflake_create_partitions($${table}$$, '1 day', now() + '2 days')"#
        ));
        let partition =
            db.text(&format!("INSERT INTO {table} DEFAULT VALUES RETURNING tableoid::regclass"));
        assert_contains(&partition, "é_20");
        let insert = format!("INSERT INTO {partition} DEFAULT VALUES");
        server
            .connect("keeper", "postgres")
            .run(&insert)
            .error(&format!("INSERT INTO {partition} TABLE {partition}"), "23505");
    }
}

#[test]
fn callers_take_turns_and_block_no_insert() {
    let (server, mut db) = with_table();
    let week = create("'1 day', current_date + 7, current_date");
    let made = in_parallel(3, |_| server.db().lines(&week).len());
    assert_eq!(made.iter().sum::<usize>(), 14);

    let (mut writer, insert) = (server.db(), "INSERT INTO t (n) VALUES (1)");
    writer.run("SET lock_timeout = '5s'; BEGIN").run(insert);
    db.run("SET lock_timeout = '5s'; BEGIN").run(&create("'1 day', current_date + 9"));
    writer.run("COMMIT").run(insert);
    db.run("COMMIT")
        .expect("SELECT max(ends_at) = current_date + 9 FROM snowflake_partitions", "t");
}

#[test]
fn neither_function_deadlocks_with_a_writer_of_a_linked_table() {
    let (server, mut db) = with_table();
    db.run("CREATE TABLE rest PARTITION OF t DEFAULT; CREATE TABLE child (t bigint REFERENCES t)");
    for call in [
        create("'1 month', '2025-02-01Z', '2025-01-01Z'"),
        "SELECT snowflake_drop_partitions('t', now())".into(),
    ] {
        let (mut writer, pid) = (server.db(), db.pid());
        writer.run("BEGIN; INSERT INTO child VALUES (NULL)");
        std::thread::scope(|scope| {
            scope.spawn(|| assert_eq!(db.lines(&call).len(), 2));
            server.db().wait_for(&format!(
                "SELECT waitstart < clock_timestamp() - interval '200ms' FROM pg_locks WHERE pid = {pid} AND NOT granted"
            ));
            writer.run("LOCK t, rest IN ROW EXCLUSIVE MODE NOWAIT; COMMIT");
        });
    }
}

#[test]
fn old_partitions_are_dropped_but_not_the_default_or_serial_keys() {
    let (server, mut db) = with_table();
    db.run(
        "CREATE TABLE serial PARTITION OF t FOR VALUES FROM (MINVALUE) TO (snowflake_min_id('2025-01-01Z'));
         CREATE TABLE rest PARTITION OF t DEFAULT; INSERT INTO t VALUES (7)",
    );
    db.run(&create("'1 month', '2025-04-01Z', '2025-01-01Z'"));
    let drop = |arguments| format!("SELECT snowflake_drop_partitions('t', {arguments})");
    db.expect(&drop("'2025-02-28 23:59:59.999Z', dry_run => true"), "DROP TABLE public.t_2025_01;");
    assert_contains(&server.notices(&drop("'2025-03-01Z'")).concat(), "public.serial is skipped");
    db.expect("SELECT partition FROM snowflake_partitions", "serial\nt_2025_03\nrest");
    db.expect(&drop("'2025-03-01Z'"), "");

    db.run("CREATE TABLE child (t bigint REFERENCES t); INSERT INTO child VALUES (NULL); DELETE FROM t");
    db.run("INSERT INTO t VALUES (snowflake_min_id('2025-03-05Z')); UPDATE child SET t = (SELECT id FROM t)");
    db.error(&drop("now()"), "23503");
    db.run("DELETE FROM child")
        .run(&drop("now()"))
        .expect("SELECT partition FROM snowflake_partitions", "rest");
}

#[test]
fn a_bad_interval_zone_or_table_is_refused_and_nothing_changes() {
    let (server, mut db) = with_table();
    for (arguments, cause) in [
        ("'0', now()", "calendar period"),
        ("'-1 month', now()", "calendar period"),
        ("'1 month 1 day', now()", "calendar period"),
        ("'90 minutes', now()", "calendar period"),
        ("'5 hours', now()", "calendar period"),
        ("NULL, now()", "null"),
        ("'1 day', 'infinity'", "finite"),
        ("'1 day', '2020-01-01'", "not after"),
        ("'1 hour', now() + '2 years'", "10,000"),
        ("'1 day', '200000-01-01'", "10,000"),
        ("'1 day', now(), now(), 'UTC+8'", "west of Greenwich"),
        ("'1 day', now(), now(), 'Mars/Olympus'", "pg_timezone_names"),
    ] {
        assert_contains(&db.refuses(&create(arguments), "22023"), cause);
    }
    db.run("CREATE TABLE plain (id bigint); CREATE TABLE narrow (id int) PARTITION BY RANGE (id); CREATE ROLE clerk LOGIN");
    for table in ["plain", "narrow"] {
        db.refuses(
            &format!("SELECT snowflake_create_partitions('{table}', '1 day', now())"),
            "42809",
        );
        db.refuses(&format!("SELECT snowflake_drop_partitions('{table}', now())"), "42809");
    }
    server.connect("clerk", "postgres").refuses(&create("'1 day', now()"), "42501");
    server.connect("clerk", "postgres").expect(BOUNDS, "");
}

#[test]
fn a_new_partition_has_its_parents_replica_identity_and_the_newest_ones_options() {
    let (_server, mut db) = with_table();
    for (identity, expected) in [("FULL", "f|f"), ("USING INDEX t_pkey", "i|t"), ("DEFAULT", "d|f")]
    {
        db.run(TABLE).run(&format!("ALTER TABLE t REPLICA IDENTITY {identity}"));
        db.run(&create("'1 month', '2025-03-01Z', '2025-01-01Z'"));
        db.run("ALTER TABLE t_2025_01 SET (fillfactor = 50); ALTER TABLE t_2025_02 SET (fillfactor = 70, autovacuum_enabled = off)");
        db.run(&create("'1 day', now()")).expect(
            "INSERT INTO t DEFAULT VALUES;
             SELECT reloptions, relreplident, indisreplident FROM t JOIN pg_class c ON c.oid = t.tableoid JOIN pg_index ON indrelid = c.oid",
            &format!("{{fillfactor=70,autovacuum_enabled=off}}|{expected}"),
        );
    }
}

#[test]
fn naming_a_partitions_index_renames_no_table() {
    let server = Server::worker(1).ready();
    let mut db = server.db();
    db.run(
        "CREATE TABLE p (id int PRIMARY KEY) PARTITION BY LIST (id); CREATE TABLE p1 PARTITION OF p DEFAULT;
         CREATE TABLE precious ()",
    );
    db.error(
        "SELECT snowflake_internal.rename_partition_index('p_pkey', 'p1', 'precious')",
        "42P07",
    );
}

#[test]
fn extreme_times_and_periods_give_what_the_layout_can_hold() {
    let (_server, mut db) = with_table();
    for (arguments, count) in [
        ("'100000 years', now()", 2),
        ("'1 year', '0100-01-01 BC', '0101-01-01 BC'", 0),
        ("'2000000000 days', '294000-01-01', now()", 2),
        ("'1 hour', '294000-01-02', '294000-01-01'", 0),
    ] {
        assert_eq!(
            db.lines(&create(&format!("{arguments}, dry_run => true"))).len(),
            count,
            "{arguments}"
        );
    }
}

#[test]
fn the_manuals_alert_fires_for_any_time_without_a_partition() {
    let (_server, mut db) = with_table();
    let alert =
        manual::blocks("docs/time.md", "Keeping them up", "sql")[1].replace("{events}", "{t}");
    let range = |name, from: &str, to: &str| {
        format!("CREATE TABLE {name} PARTITION OF t FOR VALUES FROM ({from}) TO ({to})")
    };
    let [soon, later] = [5, 9].map(|days| format!("snowflake_min_id(current_date + {days})"));
    for (change, fires) in [
        (String::new(), true),
        ("CREATE TABLE rest PARTITION OF t DEFAULT".into(), true),
        (range("open", &later, "MAXVALUE"), true),
        (range("first", "MINVALUE", &soon), true),
        (range("gap", &soon, &later), false),
    ] {
        assert_eq!(db.run(&change).lines(&alert).len(), usize::from(fires), "{change}");
    }
}

#[test]
fn a_table_in_use_becomes_the_first_partition_with_no_scan_that_blocks_writers() {
    let server = Server::worker(1).ready();
    let (mut db, mut writer) = (server.db(), server.db());
    db.run(
        "CREATE TABLE events (id bigint PRIMARY KEY DEFAULT snowflake_nextval(), n int CHECK (n > 0),
             counted int GENERATED ALWAYS AS IDENTITY, numbered serial);
         CREATE INDEX ON events (n); INSERT INTO events (n) SELECT generate_series(1, 1000)",
    );
    let files = "SELECT relfilenode FROM pg_class WHERE oid > 16384 AND relkind IN ('r', 'i') ORDER BY oid LIMIT 3";
    let (before, insert) =
        (db.text(files), writer.0.prepare("INSERT INTO events (n) VALUES (1)").unwrap());
    let recipe =
        manual::blocks("docs/time.md", "Partitioning a table that is in use", "sql").remove(0);
    let (checking, swapping) = recipe.split_once('\n').unwrap().1.split_once("BEGIN;").unwrap();
    let check = &manual::statements(checking)[0];
    for (object, named) in [
        ("ALTER TABLE events ENABLE ROW LEVEL SECURITY", "row security"),
        ("CREATE VIEW recent AS TABLE events", "view recent"),
        ("CREATE TABLE notes (event bigint REFERENCES events)", "notes_event_fkey"),
    ] {
        assert_contains(db.run("BEGIN").run(object).error(check, "P0001").message(), named);
    }
    for statement in manual::statements(checking) {
        writer.0.execute(&insert, &[]).unwrap();
        db.script(&statement);
    }
    let scans =
        format!("SELECT pg_stat_get_xact_numscans({})", db.text("SELECT 'events'::regclass::oid"));
    let scanned = db.run("BEGIN").text(&scans);
    db.script(swapping.strip_suffix("COMMIT;\n").unwrap());
    db.expect(&scans, &scanned);
    db.run("COMMIT").expect(files, &before);

    writer.0.execute(&insert, &[]).unwrap();
    db.run("INSERT INTO events VALUES (snowflake_min_id(now() + '3 months'))");
    db.expect("SELECT count(DISTINCT counted), count(DISTINCT numbered), count(DISTINCT tableoid) FROM events", "1006|1006|2");
}

#[test]
fn a_default_partition_is_scanned_once_and_an_access_method_passed_on() {
    let server = Server::worker(1).ready();
    let mut db = server.db();
    let method = if db.major() >= 17 { "other" } else { "heap" };
    db.run(&format!(
        "CREATE ACCESS METHOD other TYPE TABLE HANDLER heap_tableam_handler;
         CREATE TABLE t (id bigint DEFAULT snowflake_nextval()) PARTITION BY RANGE (id) {};
         CREATE TABLE rest PARTITION OF t DEFAULT; INSERT INTO t VALUES (5)",
        if method == "other" { "USING other" } else { "" }
    ));
    let mut db = server.db();
    db.run("BEGIN; SELECT snowflake_create_partitions('t', '1 month', '2022-01-01', '2020-01-01')");
    db.expect(
        "SELECT pg_stat_get_xact_numscans('rest'::regclass), count(*) FROM snowflake_partitions",
        "1|25",
    );
    db.expect("SELECT count(*) FROM pg_constraint WHERE conrelid = 'rest'::regclass", "0");
    db.expect(
        "SELECT amname FROM pg_am a JOIN pg_class ON relam = a.oid WHERE relname = 't_2020_01'",
        method,
    );
}
