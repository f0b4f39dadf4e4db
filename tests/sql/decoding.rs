//! The functions that read and rewrite IDs, through SQL.

use crate::support::server::IS_PLAIN;
use crate::support::{Server, assert_contains};

crate::both_editions!(
    published_ids_decode_to_their_published_parts,
    outside_the_layouts_years_the_bounds_are_its_lowest_and_highest_id,
    one_call_site_follows_a_changing_argument,
    encodings_have_known_values_and_read_what_people_type,
    a_time_range_uses_the_primary_key_and_prunes_partitions,
    the_forms_with_a_layout_work_in_an_index_and_a_generated_column,
    parallel_workers_decode,
    base32_survives_being_read_aloud_or_pasted_in_any_encoding,
);

const TWEET: i64 = 265605588183052288;

fn published_ids_decode_to_their_published_parts() {
    let server = Server::worker(1).ready();
    let mut db = server.db();
    for (layout, id, columns, expected) in [
        (
            "twitter",
            TWEET,
            "worker_id, datacenter_id, machine_id, sequence",
            "1352160281593|39|1|7|0",
        ),
        ("twitter", 265605588182892544, "worker_id, sequence", "1352160281593|0|0"),
        (
            "discord",
            175928847299117063,
            "datacenter_id, machine_id, sequence",
            "1462015105796|1|0|7",
        ),
        ("sonyflake", 314948827708654619, "datacenter_id, machine_id", "1597253729980|0|1051"),
        ("instagram", 3870172288071432645, "machine_id, sequence", "1775580510621|958|453"),
        ("cosid", 295913926632165376, "machine_id, sequence", "1647754577924|5|0"),
    ] {
        let parts = format!("FROM snowflake_parse({id}, '{layout}')");
        db.expect(
            &format!("SELECT (extract(epoch FROM created_at) * 1000)::bigint, {columns} {parts}"),
            expected,
        );
        db.expect(
            &format!("SELECT snowflake_make(created_at, worker_id, sequence, '{layout}') {parts}"),
            &id.to_string(),
        );
    }
    db.expect(
        &format!("SELECT (snowflake_parse({TWEET})).worker_id, snowflake_worker_id({TWEET})"),
        "39|39",
    );
    db.expect("SELECT snowflake_parse(NULL) IS NULL, snowflake_timestamp(1, NULL) IS NULL", "t|t");
}

#[test]
fn no_result_depends_on_time_zone_or_date_style() {
    let server = Server::worker(1).ready();
    let mut db = server.db();
    for (zone, style) in
        [("UTC", "ISO, MDY"), ("Asia/Kathmandu", "German, DMY"), ("America/Los_Angeles", "SQL")]
    {
        db.run(&format!("SET TimeZone = '{zone}'; SET DateStyle = '{style}'")).expect(
            &format!(
                "SELECT snowflake_format({TWEET}), snowflake_min_id(at), snowflake_max_id(at),
                     extract(epoch FROM snowflake_timestamp(0, 'epoch=2026-01-02'))::bigint
                 FROM (SELECT timestamptz '2012-11-06 00:04:41.593999Z') t (at)"
            ),
            "20121106000441593-39-0|265605588182892544|265605588187086847|1767312000",
        );
    }
}

fn outside_the_layouts_years_the_bounds_are_its_lowest_and_highest_id() {
    let server = Server::worker(1).ready();
    server.db().expect(
        "SELECT snowflake_min_id(at), snowflake_max_id(at), snowflake_min_id(at, 'js53')
         FROM unnest('{-infinity,4000-01-01 BC,2010-11-04 01:42:54.656999,2100-01-01,infinity}'::timestamptz[]) at",
        "0|0|0\n0|0|0\n0|0|0\n9223372036854775807|9223372036854775807|9007199254740991\n\
         9223372036854775807|9223372036854775807|9007199254740991",
    );
}

#[test]
fn arguments_out_of_range_are_refused_with_the_cause() {
    let server = Server::worker(1).ready();
    let mut db = server.db();
    db.run("CREATE TABLE toasted AS SELECT repeat('x', 10000000) long");
    for (call, cause) in [
        ("parse(-1)", "negative"),
        ("timestamp(-1)", "negative"),
        ("worker_id(-1, 'discord')", "negative"),
        ("format(-1)", "negative"),
        ("encode(-1)", "negative"),
        ("to_uuid(-1)", "negative"),
        ("parse(9007199254740992, 'js53')", "0 to 9007199254740991"),
        ("to_uuid(9007199254740992, 'js53')", "0 to 9007199254740991"),
        ("parse(1, 'twiter')", "not a preset"),
        ("parse(1, '')", "empty"),
        ("parse(1, repeat(' ', 257))", "256 bytes"),
        ("parse(1, long) FROM toasted", "256 bytes"),
        ("make('2010-01-01', 0, 0)", "years"),
        ("make('infinity', 0, 0)", "excludes the far future"),
        ("make(now(), 1024, 0)", "worker ID is 1024"),
        ("make(now(), -1, 0)", "worker ID is -1"),
        ("make(now(), 0, 4096)", "sequence number is 4096"),
        ("format(9223372036854775807, 'unit=1s')", "too late"),
        ("to_uuid(9223372036854775807, 'unit=1s')", "too late"),
        ("encode(1, 'base64')", "base62"),
        ("decode('1', long) FROM toasted", "base62"),
    ] {
        assert_contains(&db.refuses(&format!("SELECT snowflake_{call}"), "22023"), cause);
    }
    db.refuses("SELECT snowflake_decode(long) FROM toasted", "22P02");
}

#[test]
fn a_long_argument_is_refused_before_it_is_fetched() {
    let server = Server::worker(1).ready();
    let mut db = server.db();
    db.run(
        "CREATE TABLE toasted (long text); ALTER TABLE toasted ALTER long SET STORAGE EXTERNAL;
         INSERT INTO toasted VALUES (repeat('x', 100000))",
    );
    let mut db = server.db();
    let fetched = "SELECT pg_stat_get_xact_blocks_fetched(reltoastrelid) > 0 FROM pg_class WHERE relname = 'toasted'";
    db.run(
        "BEGIN; DO $$ BEGIN PERFORM snowflake_parse(1, long) FROM toasted; ASSERT false;
         EXCEPTION WHEN invalid_parameter_value THEN END $$",
    );
    db.expect(fetched, "f");
    db.run("SELECT md5(long) FROM toasted").expect(fetched, "t");
}

fn one_call_site_follows_a_changing_argument() {
    let server = Server::worker(1).ready();
    let mut db = server.db();
    db.run(
        "CREATE FUNCTION year_of(layout text) RETURNS int LANGUAGE plpgsql
         AS 'BEGIN RETURN extract(year FROM (snowflake_parse(0, layout)).created_at); END'",
    );
    db.expect(
        "SELECT year_of(l), extract(year FROM snowflake_timestamp(0, l)), length(snowflake_encode(0, f))
         FROM (VALUES ('twitter', 'base32'), ('discord', 'base62'), ('twitter', 'base32')) t (l, f)",
        "2010|2010|13\n2015|2015|11\n2010|2010|13",
    );
}

fn encodings_have_known_values_and_read_what_people_type() {
    let server = Server::worker(1).ready();
    let mut db = server.db();
    db.expect(
        &format!("SELECT snowflake_encode(id), snowflake_encode(id, ' Base62 ') FROM unnest('{{0,{TWEET},{}}}'::int8[]) id", i64::MAX),
        "0000000000000|00000000000\n07BWYW0704W00|0JcTXKG5ofo\n7ZZZZZZZZZZZZ|AzL8n0Y58m7",
    );
    db.expect(&format!("SELECT snowflake_decode(E' 0JcTXKG5ofo\\r\\n', 'BASE62') = {TWEET}"), "t");
    db.expect(
        "SELECT snowflake_decode(E'\u{a0}oOo0-0000-iIlLz\\t') = snowflake_decode('000000001111Z')",
        "t",
    );
    for (arguments, cause) in [
        ("''", "13 characters"),
        ("'00000000000000'", "13 characters"),
        ("'000000000000'", "13 characters"),
        ("repeat('-', 100) || '0000000000000'", "13 characters"),
        ("'000000000000U'", "alphabet"),
        ("'000000 000000'", "13 characters"),
        ("'00000000000é0'", "alphabet"),
        ("'8000000000000'", "63 bits"),
        ("'ZZZZZZZZZZZZZ'", "63 bits"),
        ("'AzL8n0Y58m8', 'base62'", "63 bits"),
        ("'zzzzzzzzzzz', 'base62'", "63 bits"),
        ("'00000-00000', 'base62'", "alphabet"),
    ] {
        assert_contains(
            &db.refuses(&format!("SELECT snowflake_decode({arguments})"), "22P02"),
            cause,
        );
    }
}

#[test]
fn uuids_are_version_7_with_the_ids_time_and_order() {
    let server = Server::worker(1).ready();
    let mut db = server.db();
    db.expect(
        &format!("SELECT snowflake_to_uuid({TWEET})"),
        "013ad308-83f9-7000-8000-000000027000",
    );
    db.run("CREATE TABLE t AS SELECT id, snowflake_to_uuid(id) u FROM snowflake_batch(10000) id");
    db.expect(
        "SELECT array_agg(id ORDER BY id) = array_agg(snowflake_from_uuid(u) ORDER BY u) FROM t",
        "t",
    );
    db.refuses("SELECT snowflake_from_uuid(gen_random_uuid())", "22P02");
    db.refuses("SELECT snowflake_from_uuid(snowflake_to_uuid(1), 'discord')", "22P02");
    if db.get("SELECT current_setting('server_version_num')::int >= 180000") {
        db.expect("SELECT DISTINCT uuid_extract_version(u), uuid_extract_timestamp(u) = snowflake_timestamp(id) FROM t", "7|t");
        db.refuses("SELECT snowflake_from_uuid(uuidv7())", "22P02");
    }
}

fn a_time_range_uses_the_primary_key_and_prunes_partitions() {
    let server = Server::worker(1).ready();
    let mut db = server.db();
    db.run("CREATE TABLE t (id bigint PRIMARY KEY, filler int) PARTITION BY RANGE (id)");
    for month in 1..=3 {
        let bound = |month| format!("(snowflake_min_id('2026-{month}-01'))");
        db.run(&format!(
            "CREATE TABLE m{month} PARTITION OF t FOR VALUES FROM {} TO {}",
            bound(month),
            bound(month + 1)
        ));
    }
    db.run(
        "INSERT INTO t SELECT snowflake_make(at, 1, 0)
         FROM generate_series(timestamptz '2026-01-01', '2026-03-31', '2min') at;
         ANALYZE t",
    );
    for layout in ["", ", 'twitter'"] {
        let query = format!(
            "SELECT * FROM t WHERE id BETWEEN snowflake_min_id('2026-02-10 10:00'{layout})
                                          AND snowflake_max_id('2026-02-10 11:00'{layout})"
        );
        let plan = db.text(&format!("EXPLAIN (COSTS OFF) {query}"));
        assert!(plan.contains("m2_pkey") && !plan.contains("m1") && !plan.contains("m3"), "{plan}");
        assert_eq!(db.lines(&query).len(), 31);
    }
}

fn the_forms_with_a_layout_work_in_an_index_and_a_generated_column() {
    let server = Server::worker(5).ready();
    let mut db = server.db();
    db.run(
        "CREATE TABLE t (id bigint, worker int GENERATED ALWAYS AS (snowflake_worker_id(id, 'twitter')) STORED);
         CREATE INDEX by_time ON t (snowflake_timestamp(id, 'twitter'));
         INSERT INTO t SELECT snowflake_batch(10000);
         ANALYZE t",
    );
    db.expect("SELECT DISTINCT worker FROM t", "5");
    assert_contains(
        &db.text("EXPLAIN SELECT * FROM t WHERE snowflake_timestamp(id, 'twitter') < '2020-01-01'"),
        "by_time",
    );
    db.error("CREATE INDEX ON t (snowflake_timestamp(id))", "42P17");
}

fn parallel_workers_decode() {
    let server = Server::worker(5).ready();
    let mut db = server.db();
    db.run(
        "CREATE TABLE t AS SELECT snowflake_batch(100000) id;
         SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0;
         SET min_parallel_table_scan_size = 0; SET parallel_leader_participation = off",
    );
    let query = "SELECT count(*) FROM t WHERE (snowflake_parse(id)).worker_id = 5 AND snowflake_timestamp(id) > '2020-01-01'";
    assert_contains(&db.text(&format!("EXPLAIN ANALYZE {query}")), "Workers Launched: 2");
    db.expect(query, "100000");
}

fn base32_survives_being_read_aloud_or_pasted_in_any_encoding() {
    let server = Server::worker(1).ready();
    server.db().run("CREATE DATABASE windows ENCODING 'WIN1252' TEMPLATE template0");
    for database in ["postgres", "windows"] {
        let mut db = server.connect(server.user(), database);
        server.install(&mut db);
        for text in [
            "07BW YW07 04W00",
            "o7bw\u{2013}yw07 \u{2014} 04w00",
            "0 7 B W Y W 0 7\u{a0}0 4 W 0 0\n",
        ] {
            db.expect(&format!("SELECT snowflake_decode('{text}')"), "265605588183052288");
        }
        db.refuses("SELECT snowflake_decode('07BW YW07 04W0')", "22P02");
        let quoted = if IS_PLAIN.get() { "\"twitter\"" } else { "\u{201c}twitter\u{201d}" };
        db.expect(&format!("SELECT snowflake_worker_id(4096, '{quoted}')"), "1");
    }
}

#[test]
fn the_references_casts_work() {
    let server = Server::worker(1).ready();
    let casts = crate::support::manual::blocks("docs/reference.md", "Casts", "sql");
    assert_eq!(server.db().script(&casts[0]), "39|39|265605588183052288");
}
