//! A condition on an ID's time uses the index on the ID, and never changes a result.

use fastrand::Rng;

use crate::support::{Db, Server, assert_contains};

const ZONES: [&str; 4] = ["UTC", "America/New_York", "Asia/Kathmandu", "Pacific/Kiritimati"];

/// `@` is a condition on `t`.
const QUERIES: [&str; 12] = [
    "SELECT id FROM t WHERE @",
    "SELECT id FROM t WHERE NOT (@)",
    "SELECT id FROM t WHERE @ OR n = 3 OR (@ AND n > 9)",
    "SELECT id FROM t WHERE (@) IS NOT FALSE AND @",
    "SELECT id FROM parted t WHERE @",
    "SELECT id FROM guarded t WHERE @",
    "SELECT id FROM (SELECT DISTINCT id FROM t) t WHERE @",
    "SELECT coalesce(t.id, -k) FROM generate_series(0, 12) k LEFT JOIN t ON n = k AND @",
    "SELECT coalesce(t.id, -k) FROM generate_series(0, 12) k FULL JOIN t ON n = k AND @ WHERE @ OR t.id IS NULL",
    "SELECT k FROM generate_series(0, 12) k WHERE NOT EXISTS (SELECT FROM t WHERE n = k AND @)",
    "UPDATE parted t SET n = n WHERE @ RETURNING id",
    "DELETE FROM t WHERE @ RETURNING id",
];

/// Near the edges of ticks, of days and of the layout, and far beyond them.
fn random_time(rng: &mut Rng, edges: &[String]) -> (String, &'static str) {
    let sql_type = ["timestamptz", "timestamptz", "timestamp", "date"][rng.usize(..4)];
    let last = if sql_type == "date" { "5874897-12-31" } else { "294276-12-31 23:59:59.999999+00" };
    let text = match rng.u8(..12) {
        0 => ["'infinity'", "'-infinity'", "NULL", "'4713-01-01 BC'"][rng.usize(..4)].into(),
        1 => format!("'{last}'"),
        _ => format!("'{}'", edges[rng.usize(..edges.len())]),
    };
    (format!("{text}::{sql_type}"), sql_type)
}

fn sorted_rows(db: &mut Db, is_on: bool, sql: &str) -> Vec<String> {
    let settings = format!("BEGIN; SET LOCAL snowflake_id.enable_time_filters = {is_on}");
    let mut rows = db.run(&settings).lines(sql);
    db.run("ROLLBACK; DEALLOCATE ALL");
    rows.sort();
    rows
}

#[test]
fn results_are_the_same_with_the_setting_on_and_off() {
    for (seed, layout) in
        (0..).zip(["twitter", "sonyflake", "epoch=2026-03-08 unit=3600s time=12 sequence=3"])
    {
        let server = Server::worker(0).with("snowflake_id.layout", layout).ready();
        let (mut db, mut rng) = (server.db(), Rng::with_seed(seed));
        db.run(
            "CREATE TABLE t AS SELECT DISTINCT id, (id % 11)::int AS n
             FROM unnest('{-infinity, 2010-11-04 01:44Z, 2010-11-04 01:47:16.801Z, 2026-03-08 00:00Z, 2026-03-08 05:00Z, 2026-03-08 07:00Z, infinity}'::timestamptz[]) at,
                 unnest(ARRAY[snowflake_min_id(at), snowflake_max_id(at)]) edge, generate_series(-1, 1) step,
                 LATERAL (SELECT least(greatest(edge::numeric + step, 0), snowflake_max_id('infinity'))::bigint) i (id)
             UNION ALL SELECT NULL, 1;
             CREATE INDEX ON t (id);
             CREATE TABLE parted (LIKE t) PARTITION BY RANGE (id); CREATE TABLE rest PARTITION OF parted DEFAULT;
             SELECT snowflake_create_partitions('parted', '6 hours', '2026-03-08 12:00Z', '2026-03-08 00:00Z');
             INSERT INTO parted TABLE t;
             CREATE TABLE guarded AS TABLE t; CREATE INDEX ON guarded (id);
             ALTER TABLE guarded ENABLE ROW LEVEL SECURITY; CREATE POLICY even ON guarded USING (n % 2 = 0);
             CREATE ROLE clerk; GRANT ALL ON t, parted, guarded TO clerk;
             SET ROLE clerk; SET enable_seqscan = off; SET jit = off; SET plan_cache_mode = force_generic_plan",
        );
        let edges = db.lines(
            "SELECT DISTINCT snowflake_timestamp(id, current_setting('snowflake_id.layout')) + step::interval
             FROM t, unnest('{-1 us, 0, 1 us, 999 us, 1 ms}'::text[]) step WHERE id IS NOT NULL ORDER BY 1",
        );
        let (mut with_rows, mut rewritten) = (0, 0);
        for _ in 0..1200 {
            let (time, sql_type) = random_time(&mut rng, &edges);
            let (is_prepared, mut sql) =
                (rng.u8(..4) == 0, QUERIES[rng.usize(..QUERIES.len())].to_owned());
            while sql.contains('@') {
                let call = if rng.bool() {
                    "snowflake_timestamp(t.id)".into()
                } else {
                    format!("snowflake_timestamp(t.id, '{layout}')")
                };
                let x = if is_prepared {
                    "$1".into()
                } else if rng.bool() {
                    format!("(SELECT {time})")
                } else {
                    time.clone()
                };
                let operator = ["<", "<=", "=", ">=", ">", "<>"][rng.usize(..6)];
                let condition = match rng.u8(..5) {
                    0 => format!("{call} BETWEEN {x} AND {}", random_time(&mut rng, &edges).0),
                    1 | 2 => format!("{x} {operator} {call}"),
                    _ => format!("{call} {operator} {x}"),
                };
                sql = sql.replacen('@', &condition, 1);
            }
            if !is_prepared {
                let explain = format!("EXPLAIN (COSTS OFF) {sql}");
                let [off, on] = [false, true].map(|is_on| sorted_rows(&mut db, is_on, &explain));
                rewritten += usize::from(on != off);
            } else {
                sql = format!("PREPARE q ({sql_type}) AS {sql}; EXECUTE q ({time})");
            }
            let sql = format!("SET LOCAL TimeZone = '{}'; {sql}", ZONES[rng.usize(..ZONES.len())]);
            let expected = sorted_rows(&mut db, false, &sql);
            assert_eq!(sorted_rows(&mut db, true, &sql), expected, "{sql}");
            with_rows += usize::from(!expected.is_empty());
        }
        assert!(with_rows > 600 && rewritten > 450, "{with_rows} with rows, {rewritten} rewritten");
    }
}

/// A row for each minute of the last 20 days.
fn events(partitioning: &str) -> (Server, Db) {
    let server = Server::worker(1).not_preloaded().ready();
    let mut db = server.db();
    db.run(&format!(
        "CREATE TABLE t (id bigint PRIMARY KEY DEFAULT snowflake_nextval(), n int) {partitioning}"
    ));
    if !partitioning.is_empty() {
        db.run("SELECT snowflake_create_partitions('t', '1 day', now() + '1 day', now() - interval '21 days')");
    }
    db.run(
        "INSERT INTO t SELECT snowflake_make(now() - n * interval '1 min', 1, 0), n FROM generate_series(28800, 1, -1) n;
         CREATE VIEW v AS SELECT *, snowflake_timestamp(id) AS created_at FROM t; ANALYZE t",
    );
    // A new connection, which has not loaded the library.
    let db = server.db();
    (server, db)
}

fn plan(db: &mut Db, query: &str) -> serde_json::Value {
    let plans: serde_json::Value =
        db.text(&format!("EXPLAIN (ANALYZE, FORMAT JSON) {query}")).parse().unwrap();
    plans[0]["Plan"].clone()
}

#[test]
fn the_index_is_used_and_the_estimate_is_near_the_truth() {
    let (_server, mut db) = events("");
    for condition in [
        "created_at > now() - interval '5 hours'",
        "now() - interval '19 days' >= created_at",
        "created_at BETWEEN current_date - 3 AND localtimestamp - interval '2 days 1 min' + (current_date - now())",
        "snowflake_timestamp(id, 'twitter') BETWEEN now() - interval '30 hours' AND now() - interval '20 hours'",
    ] {
        let query = format!("SELECT * FROM v WHERE {condition}");
        let scan = plan(&mut db, &query);
        assert_contains(&scan.to_string(), "Index Cond");
        let ratio = scan["Plan Rows"].as_f64().unwrap() / scan["Actual Rows"].as_f64().unwrap();
        assert!((0.5..2.0).contains(&ratio), "{condition}: {ratio}");

        db.run("BEGIN; SET LOCAL snowflake_id.enable_time_filters = off");
        assert_eq!(plan(&mut db, &query)["Node Type"], "Seq Scan");
        db.run("COMMIT");
    }
}

#[test]
fn partitions_are_pruned_also_in_a_generic_plan() {
    let (_server, mut db) = events("PARTITION BY RANGE (id)");
    db.run("SET plan_cache_mode = force_generic_plan; PREPARE q (date) AS SELECT * FROM v WHERE created_at >= $1 AND created_at < $1 + 1");
    for query in [
        "EXECUTE q (current_date - 5)",
        "DELETE FROM v WHERE created_at = now() - interval '3 days'",
    ] {
        let text = db.text(&format!("EXPLAIN {query}"));
        assert_eq!(
            text.lines()
                .filter(|line| line.contains("Scan")
                    && line.contains(" on t_2")
                    && !line.contains("Bitmap Index"))
                .count(),
            1,
            "{text}"
        );
    }
}

#[test]
fn an_index_on_the_expression_and_errors_are_kept() {
    let (_server, mut db) = events("");
    db.run("CREATE TABLE u AS TABLE t; CREATE INDEX by_time ON u (snowflake_timestamp(id, 'twitter')); ANALYZE u");
    let recent = "WHERE snowflake_timestamp(id, 'twitter') > now() - interval '1 hour'";
    assert_contains(&db.text(&format!("EXPLAIN SELECT * FROM u {recent}")), "by_time");
    assert_contains(&db.text(&format!("EXPLAIN SELECT * FROM t {recent}")), "t_pkey");

    db.run("INSERT INTO t VALUES (-1)")
        .refuses("SELECT * FROM v WHERE created_at < '2020-01-01'", "22023");
    db.refuses("SELECT * FROM t WHERE snowflake_timestamp(id, 'js53') > now()", "22023");
    db.run("CREATE TABLE empty (LIKE t); SELECT * FROM empty WHERE snowflake_timestamp(id, 'oops') > now()");
    db.run("CREATE ROLE clerk; GRANT SELECT ON t TO clerk; REVOKE ALL ON FUNCTION snowflake_timestamp(bigint, text) FROM PUBLIC");
    db.error(&format!("SET ROLE clerk; SELECT * FROM t {recent}"), "42501");
}

#[test]
fn so_are_an_index_and_a_partition_key_on_a_function_that_wraps_it() {
    let (server, mut db) = events("PARTITION BY RANGE (id)");
    db.run(
        "CREATE FUNCTION born(bigint) RETURNS timestamptz IMMUTABLE LANGUAGE sql
             AS $$SELECT public.snowflake_timestamp($1, 'twitter')$$;
         CREATE TABLE u AS TABLE t; CREATE INDEX by_birth ON u (born(id)); ANALYZE u;
         CREATE TABLE w (LIKE t) PARTITION BY RANGE (born(id));
         CREATE TABLE w_old PARTITION OF w FOR VALUES FROM (MINVALUE) TO ('2020-01-01');
         CREATE TABLE w_new PARTITION OF w DEFAULT",
    );
    let mut plan = |table| {
        db.text(&format!(
            "EXPLAIN SELECT * FROM {table} WHERE born(id) > now() - interval '1 hour'"
        ))
    };
    assert_contains(&plan("u"), "by_birth");
    assert_contains(&plan("w"), "Subplans Removed: 1");

    // One partition's index counts, from when another connection makes it until it is dropped.
    let partition = server.db().text("SELECT tableoid::regclass FROM t ORDER BY id LIMIT 1");
    assert_contains(&plan("t"), "id_bound");
    server
        .db()
        .run(&format!("CREATE INDEX recent ON {partition} (n) WHERE born(id) > '2020-01-01'"));
    assert!(!plan("t").contains("id_bound"));
    server.db().run("DROP INDEX recent");
    assert_contains(&plan("t"), "id_bound");
}
