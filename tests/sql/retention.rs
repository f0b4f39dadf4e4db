//! Dropping and detaching partitions loses no live row.

use crate::support::{Db, Server, assert_contains};

const FATES: [&str; 2] = ["drop", "detach"];

fn with_months(server: &Server) -> Db {
    let mut db = server.db();
    db.run(
        "DROP TABLE IF EXISTS t, t_2025_01, t_2025_02 CASCADE;
         CREATE TABLE t (id bigint PRIMARY KEY DEFAULT snowflake_nextval()) PARTITION BY RANGE (id);
         SELECT snowflake_create_partitions('t', '1 month', '2025-03-01Z', '2025-01-01Z')",
    );
    db
}

#[test]
fn bounds_of_another_kind_are_refused() {
    let server = Server::worker(1).ready();
    let mut db = server.db();
    let now = "(extract(epoch FROM now()) * 1000)::bigint";
    for (name, bounds) in [
        ("p_2026_12", format!("({now} - 1000) TO ({now} + 1000)")),
        ("p_2010_11_04", "(0) TO (1000000)".into()),
        ("p_2010_11_04", format!("({now}) TO ({now} + 1000)")),
        ("wide", "(1) TO (9000000000000000000)".into()),
        ("open", "(snowflake_min_id(now() - interval '1 day')) TO (MAXVALUE)".into()),
    ] {
        db.run("DROP TABLE IF EXISTS p; CREATE TABLE p (at bigint) PARTITION BY RANGE (at)");
        db.run(&format!("CREATE TABLE {name} PARTITION OF p FOR VALUES FROM {bounds}"));
        for fate in FATES {
            db.refuses(&format!("SELECT snowflake_{fate}_partitions('p', now())"), "42809");
        }
        db.run("ALTER TABLE p ALTER at SET DEFAULT (snowflake_nextval() >> 22) + 1288834974657");
        db.refuses("SELECT snowflake_drop_partitions('p', now())", "42809");
        db.expect("TABLE snowflake_partitions; TABLE snowflake_keys", "");
    }
}

#[test]
fn a_foreign_key_a_present_partition_or_a_dated_name_shows_that_bounds_are_ids() {
    let server = Server::worker(1).ready();
    let mut db = with_months(&server);
    for (sign, listed) in [
        ("ALTER TABLE p ADD FOREIGN KEY (id) REFERENCES t", "1"),
        (
            "CREATE TABLE present PARTITION OF p FOR VALUES FROM (snowflake_min_id(now())) TO (snowflake_min_id(now() + '9 years'))",
            "0",
        ),
        ("ALTER TABLE old RENAME TO p_2024_01_2", "0"),
    ] {
        db.run(
            "DROP TABLE IF EXISTS p; CREATE TABLE p (id bigint) PARTITION BY RANGE (id);
             CREATE TABLE old PARTITION OF p FOR VALUES FROM (snowflake_min_id('2024-01-01 00:00+08')) TO (snowflake_min_id('2024-02-01Z'))",
        );
        let drop = "SELECT snowflake_drop_partitions('p', '2025-01-01')";
        db.refuses(drop, "42809");
        db.run(sign).expect(
            "SELECT count(*) FROM snowflake_partitions WHERE parent = 'p'::regclass",
            listed,
        );
        assert_contains(&db.text(drop), "DROP TABLE");
    }
}

#[test]
fn a_partition_that_is_detached_while_the_job_waits_is_kept() {
    let server = Server::worker(1).ready();
    for isolation in ["READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE"] {
        let (mut db, mut keeper) = (with_months(&server), server.db());
        let pid = db.run(&format!("BEGIN ISOLATION LEVEL {isolation}")).pid();
        keeper.run("BEGIN; ALTER TABLE t DETACH PARTITION t_2025_01");
        std::thread::scope(|scope| {
            scope.spawn(|| {
                db.expect(
                    "SELECT snowflake_drop_partitions('t', now()); COMMIT",
                    "DROP TABLE public.t_2025_02;",
                )
            });
            server.db().wait_for(&format!(
                "SELECT wait_event_type = 'Lock' FROM pg_stat_activity WHERE pid = {pid}"
            ));
            keeper.run("COMMIT");
        });
        db.run("TABLE t_2025_01");
    }
}

#[test]
fn a_partition_whose_detach_is_pending_is_kept() {
    let server = Server::worker(1).ready();
    let (mut db, mut reader) = (with_months(&server), server.db());
    reader.run("BEGIN; TABLE t");
    db.run("SET lock_timeout = '100ms'")
        .error("ALTER TABLE t DETACH PARTITION t_2025_01 CONCURRENTLY", "55P03");
    reader.run("COMMIT");
    let said = server.notices("SELECT snowflake_drop_partitions('t', now())");
    assert_contains(&said.concat(), "public.t_2025_01 is skipped: it is being detached");
    db.expect("SELECT partition FROM snowflake_partitions", "t_2025_01");
}

#[test]
fn so_is_one_with_a_part_whose_detach_is_pending() {
    let server = Server::worker(1).ready();
    let (mut db, mut reader) = (with_months(&server), server.db());
    db.run(
        "CREATE TABLE old PARTITION OF t FOR VALUES FROM (0) TO (snowflake_min_id('2024-01-01Z')) PARTITION BY HASH (id);
         CREATE TABLE kept PARTITION OF old FOR VALUES WITH (MODULUS 2, REMAINDER 0)",
    );
    reader.run("BEGIN; TABLE t");
    db.run("SET lock_timeout = '100ms'")
        .error("ALTER TABLE old DETACH PARTITION kept CONCURRENTLY", "55P03");
    reader.run("COMMIT");
    let said = server.notices("SELECT snowflake_drop_partitions('t', now())");
    assert_contains(&said.concat(), "public.old is skipped");
    db.run("TABLE kept");
}

#[test]
fn a_temporary_table_is_not_taken_for_a_permanent_one_of_its_name() {
    let server = Server::worker(1).ready();
    let mut db = with_months(&server);
    db.run(
        "SET search_path = public, pg_temp;
         CREATE TEMP TABLE t (LIKE public.t INCLUDING ALL) PARTITION BY RANGE (id);
         SELECT snowflake_create_partitions('pg_temp.t', '1 month', '2025-02-01Z', '2025-01-01Z');
         CREATE TABLE k (id serial PRIMARY KEY); CREATE TEMP TABLE k (id serial PRIMARY KEY);
         SELECT snowflake_convert('pg_temp.k')",
    );
    db.expect(
        "SELECT snowflake_drop_partitions('pg_temp.t', now())",
        "DROP TABLE pg_temp.t_2025_01;",
    );
    db.run("TABLE public.t_2025_01").expect("SELECT pg_typeof(max(id)) FROM public.k", "integer");
}

#[test]
fn a_detached_partition_keeps_its_rows_and_holds_back_no_other_table() {
    let server = Server::worker(1).ready();
    let mut db = with_months(&server);
    db.run(
        "CREATE TABLE kinds (id int PRIMARY KEY);
         CREATE TABLE lines (t bigint REFERENCES t ON DELETE CASCADE, kind int) PARTITION BY RANGE (t);
         SELECT snowflake_create_partitions('lines', '1 month', '2025-03-01Z', '2025-01-01Z');
         ALTER TABLE lines_2025_01 ADD CONSTRAINT own FOREIGN KEY (kind) REFERENCES kinds;
         INSERT INTO t VALUES (snowflake_min_id('2025-01-05Z')); INSERT INTO lines TABLE t",
    );
    let detach =
        |table, rest| format!("SELECT snowflake_detach_partitions('{table}', '2025-02-01Z'{rest})");
    db.error(&detach("t", ""), "23503");
    let planned = db.text(&detach("lines", ", dry_run => true"));
    db.expect(&detach("lines", ""), &planned);
    db.expect(
        "SELECT conname FROM pg_constraint WHERE conrelid = 'lines_2025_01'::regclass",
        "own",
    );
    db.run(&detach("t", ""))
        .run("DELETE FROM t_2025_01")
        .expect("SELECT count(*) FROM lines_2025_01", "1");
    db.expect("SELECT partition FROM snowflake_partitions", "t_2025_02\nlines_2025_02");
}

#[test]
fn a_referring_row_that_a_policy_hides_keeps_its_partition() {
    let server = Server::worker(1).ready();
    let mut db = with_months(&server);
    db.run(
        "INSERT INTO t VALUES (snowflake_min_id('2025-01-05Z')); CREATE TABLE lines (t bigint REFERENCES t); INSERT INTO lines TABLE t;
         CREATE ROLE keeper; GRANT SELECT ON lines TO keeper; ALTER TABLE lines ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
         ALTER TABLE t OWNER TO keeper; ALTER TABLE t_2025_01 OWNER TO keeper",
    );
    let drop = "SELECT snowflake_drop_partitions('t', '2025-02-01Z')";
    db.error(drop, "23503");
    db.run("SET ROLE keeper").error(drop, "42501");
    db.run("RESET ROLE; ALTER TABLE lines OWNER TO keeper")
        .run("SET ROLE keeper")
        .error(drop, "23503");
}

#[test]
fn a_superusers_job_needs_no_right_of_the_owners() {
    let server = Server::worker(1).ready();
    server.db().run(
        "CREATE ROLE keeper; CREATE SCHEMA closed;
         CREATE TABLE closed.t (id bigint DEFAULT snowflake_nextval() CHECK (id > 0)) PARTITION BY RANGE (id);
         ALTER TABLE closed.t OWNER TO keeper; SELECT snowflake_create_partitions('closed.t', '1 year', '2021-01-01', '2020-01-01')",
    );
    server.db().expect("SELECT count(*) FROM snowflake_detach_partitions('closed.t', now())", "1");
}

#[test]
fn bounds_of_another_layout_are_refused() {
    let server = Server::worker(1).ready();
    let mut db = server.db();
    for (name, from, layout) in [
        ("2024_12", "snowflake_min_id(''2024-12-01'', %1$L)", "discord"),
        ("2024_12", "snowflake_min_id(''2024-12-01'', %1$L)", "twitter epoch=2010-12-04"),
        ("2024_12_01_2", "MINVALUE", "discord"),
    ] {
        db.run("DROP TABLE IF EXISTS t; CREATE TABLE t (id bigint DEFAULT snowflake_nextval()) PARTITION BY RANGE (id)");
        db.gexec(&format!(
            "SELECT format('CREATE TABLE t_{name} PARTITION OF t FOR VALUES FROM ({from}) TO (snowflake_min_id(''2025-01-01'', %1$L))', '{layout}')"
        ));
        for tool in ["drop", "detach"] {
            let refusal = db.refuses(
                &format!("SELECT snowflake_{tool}_partitions('t', '2024-12-15')"),
                "42809",
            );
            assert_contains(&refusal, "another layout");
        }
    }
}

#[test]
fn rows_that_it_cannot_date_or_drop_draw_a_warning() {
    let server = Server::worker(1).ready();
    let mut db = server.db();
    db.run(
        "CREATE TABLE t (id bigint DEFAULT snowflake_nextval()) PARTITION BY RANGE (id);
         CREATE TABLE first PARTITION OF t FOR VALUES FROM (MINVALUE) TO (snowflake_min_id('2020-01-01'));
         CREATE TABLE rest PARTITION OF t DEFAULT;
         INSERT INTO t VALUES (1790000000000), (snowflake_min_id('2020-06-01'))",
    );
    let warnings = server.notices("SELECT snowflake_drop_partitions('t', '2021-01-01')").concat();
    assert_contains(&warnings, "public.first is skipped: it has no lower bound");
    assert_contains(&warnings, "public.rest holds rows that are due");
    db.expect("SELECT count(*) FROM t", "2");
}
