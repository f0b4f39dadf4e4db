//! The table of releases, which drives the other tests of this tier.

use std::collections::BTreeSet;

use crate::support::Server;

pub struct Release {
    pub version: &'static str,
    /// The SQL that makes its catalog from that of the release before.
    pub catalog: &'static str,
    /// What [`CONTRACT`] printed.
    contract: &'static str,
    /// What [`PLAIN_OBJECTS`] printed, if it had a plain edition.
    plain: Option<&'static str>,
    /// Queries that use all that it added, and their results. They run in one transaction, after
    /// those of the earlier releases. `$` is an ID, `@` its time, and `#` an optional layout.
    pub queries: &'static [(&'static str, &'static str)],
    /// How it writes a mark: the default layout's fingerprint, and 2065-01-24 05:20 UTC.
    pub mark: &'static str,
    /// The kind, name, number and note of entries that it wrote in a store. Of the leases on worker
    /// IDs 6 and 7 only the latter is free, and the counter's next range is 42000 to 42499.
    pub entries: [(&'static str, &'static str, i64, &'static str); 3],
    /// The claim that it wrote for worker ID 1 on the first timeline of the host `pg-a`.
    pub claim: Option<&'static str>,
}

pub const RELEASES: &[Release] = &[
    Release {
        version: "0.1.0",
        catalog: include_str!("../fixtures/catalogs/0.1.0.sql"),
        contract: include_str!("../fixtures/contracts/0.1.0.txt"),
        plain: None,
        queries: &[
            ("SELECT * FROM snowflake_parse($#)", "2012-11-06 00:04:41.593+00|39|1|7|0"),
            ("SELECT snowflake_timestamp($#), snowflake_worker_id($#)", "2012-11-06 00:04:41.593+00|39"),
            ("SELECT snowflake_min_id(@#), snowflake_max_id(@#)", "265605588182892544|265605588187086847"),
            ("SELECT snowflake_make(@, 39, 0#) = $, snowflake_format($#)", "t|20121106000441593-39-0"),
            ("SELECT snowflake_from_uuid(snowflake_to_uuid($#)#) = $", "t"),
            ("SELECT id, snowflake_decrypt(id) FROM snowflake_encrypt(0) id", "7407393923982924685|0"),
            (
                "SELECT id, snowflake_decrypt(id, key)
                 FROM decode(pg_read_file('key'), 'hex') key, snowflake_encrypt(0, key) id",
                "7407393923982924685|0",
            ),
            ("SELECT snowflake_encode($), snowflake_decode('07BWYW0704W00') = $", "07BWYW0704W00|t"),
            ("SELECT snowflake_reset(), snowflake_advance($)", "|"),
            ("SELECT snowflake_nextval() = snowflake_lastval()", "t"),
            ("SELECT count(DISTINCT id) FROM snowflake_batch(3) id", "3"),
            ("CREATE TABLE t (id serial PRIMARY KEY); SELECT count(*) > 1 FROM snowflake_convert('t')", "t"),
            ("INSERT INTO t DEFAULT VALUES RETURNING snowflake_worker_id(id)", "39"),
            ("SELECT ready, worker_id, coordinator_problem FROM snowflake_status", "t|39|"),
            ("SELECT snowflake_counter_create('c', 5, 1), snowflake_counter_nextval('c')", "|5"),
            ("SELECT snowflake_counter_reserve('c', 2)", "[6,8)"),
            ("SELECT * FROM snowflake_counters", "c|1|1||0|1|"),
        ],
        mark: "431912::bigint << 44 | 3000000000000, true",
        entries: [
            ("lease", "6", 4_000_000_000_000, "v1 242094830915712376650239487126649871235 0"),
            ("lease", "7", 1_600_000_000_000, "v1 51723485098123409812734098127340981273 1500000000000"),
            ("counter", "invoices", 41_999, "v1 500"),
        ],
        claim: None,
    },
    Release {
        version: "0.2.0",
        catalog: include_str!("../fixtures/catalogs/0.2.0.sql"),
        contract: include_str!("../fixtures/contracts/0.2.0.txt"),
        plain: None,
        queries: &[
            ("SELECT snowflake_settled_id() < first_id, snowflake_next_id() > first_id FROM snowflake_writers", "t|t"),
            ("SELECT clock_steps_ahead, warning FROM snowflake_status", "0|"),
            (
                "CREATE TABLE copied (id bigint DEFAULT snowflake_nextval(),
                     number bigint DEFAULT snowflake_counter_nextval('c'), body text);
                 COPY copied (body) FROM 'key'; SELECT number, snowflake_counter_drop('c') FROM copied",
                "8|",
            ),
            (
                "SELECT count(*) FROM copied WHERE snowflake_timestamp(id#) > now() - interval '1 day'
                     AND snowflake_timestamp(id#) BETWEEN current_date - 1 AND localtimestamp + '1 day'",
                "1",
            ),
            (
                "CREATE TABLE u (id serial PRIMARY KEY CHECK (id > 0)); CREATE VIEW v AS TABLE u;
                 SELECT DISTINCT severity FROM snowflake_convert_check('u')",
                "note",
            ),
            ("SELECT count(*) > 3 FROM snowflake_convert('u')", "t"),
            ("INSERT INTO v DEFAULT VALUES RETURNING snowflake_worker_id(id)", "39"),
            (
                "CREATE TABLE p (id bigint PRIMARY KEY DEFAULT snowflake_nextval()) PARTITION BY RANGE (id);
                 SELECT count(*) FROM snowflake_create_partitions('p', '1 year', '2022-01-01', '2020-01-01')",
                "4",
            ),
            ("SELECT snowflake_drop_partitions('p', '2021-01-01')", "DROP TABLE public.p_2020;"),
            (
                "SELECT partition, snowflake_internal.rename_partition_index('p_pkey', partition, 'renamed'),
                     ends_at FROM snowflake_partitions",
                "p_2021||2022-01-01 00:00:00+00",
            ),
        ],
        mark: "431912::bigint << 44 | 3000000000000, true",
        // The lease on 7 was given back.
        entries: [
            ("lease", "6", 4_000_000_000_000, "v1 242094830915712376650239487126649871235 0"),
            ("lease", "7", 1_600_000_000_000, "v1 0 1500000000000"),
            ("counter", "invoices", 41_999, "v1 500"),
        ],
        claim: None,
    },
    Release {
        version: "0.3.0",
        catalog: include_str!("../fixtures/catalogs/0.3.0.sql"),
        contract: include_str!("../fixtures/contracts/0.3.0.txt"),
        plain: Some(include_str!("../fixtures/contracts/plain-0.3.0.txt")),
        queries: &[
            (
                "CREATE TABLE w (id smallserial PRIMARY KEY); INSERT INTO w VALUES (setval('w_id_seq', 32767));
                 SELECT name, generator, used, narrow_columns FROM snowflake_keys WHERE tbl = 'w'::regclass",
                "public.w.id|sequence|1|{public.w.id}",
            ),
            ("SELECT count(*) > 3 FROM snowflake_widen_script('{w.id}')", "t"),
            ("SELECT count(*) FROM snowflake_widen_abort_script('{w.id}')", "0"),
            (
                "DO 'BEGIN EXECUTE snowflake_widen_script(''{w.id}'', online => false); END';
                 INSERT INTO w DEFAULT VALUES RETURNING id",
                "32768",
            ),
            (
                "SELECT snowflake_detach_partitions('p', '2022-01-01')",
                "ALTER TABLE public.p DETACH PARTITION public.p_2021;",
            ),
        ],
        mark: "431912::bigint << 44 | 3000000000000, false",
        entries: [
            ("lease", "6", 4_000_000_000_000, "v1 242094830915712376650239487126649871235 0"),
            ("lease", "7", 1_600_000_000_000, "v1 0 1500000000000"),
            ("counter", "invoices", 41_999, "v1 500"),
        ],
        claim: None,
    },
    Release {
        version: "0.4.0",
        catalog: include_str!("../../sql/snowflake_id--0.3.0--0.4.0.sql"),
        contract: include_str!("../fixtures/contracts/0.4.0.txt"),
        plain: Some(include_str!("../fixtures/contracts/plain-0.4.0.txt")),
        queries: &[
            ("SELECT snowflake_take_over(), snowflake_timestamp(1000)", "|"),
            (
                "CREATE TABLE r (w_id integer);
                 SELECT name, tbl, col, probable_key, used FROM snowflake_references",
                "public.r.w_id|r|w_id|public.w.id|",
            ),
            ("SELECT count((tbl, step, done)) FROM snowflake_widenings", "0"),
        ],
        mark: "431912::bigint << 44 | 3000000000000, false",
        entries: [
            ("lease", "6", 4_000_000_000_000, "v1 242094830915712376650239487126649871235 0"),
            ("lease", "7", 1_600_000_000_000, "v1 0 1500000000000"),
            ("counter", "invoices", 41_999, "v1 500"),
        ],
        claim: Some(
            "snowflake_id claim 1\nworker 1\ntimeline 1\nhost \"pg-a\"\npath \"/srv/old data\"\ndisk born 1798600000123456789\nrefused none\n",
        ),
    },
];

/// One line for each function, column and setting, with all that a program depends on. The
/// helpers in `snowflake_internal` are no part of that, nor is a function's language.
pub const CONTRACT: &str = "
    WITH member AS (
        SELECT classid, objid FROM pg_depend JOIN pg_extension e ON e.oid = refobjid
        WHERE extname = 'snowflake_id' AND deptype = 'e')
    SELECT format('function %s(%s) -> %s; volatility %s, parallel %s, strict %s, definer %s, public %s',
        proname, pg_get_function_arguments(p.oid), pg_get_function_result(p.oid),
        provolatile, proparallel, proisstrict, prosecdef,
        has_function_privilege('public', p.oid, 'EXECUTE'))
    FROM pg_proc p JOIN member ON classid = 'pg_proc'::regclass AND objid = p.oid
    WHERE pronamespace = 'public'::regnamespace OR proname = 'rename_partition_index'
    UNION ALL
    SELECT format('column %s.%s %s; public %s', c.oid::regclass, attname, atttypid::regtype,
        has_table_privilege('public', c.oid, 'SELECT'))
    FROM pg_class c JOIN member ON classid = 'pg_class'::regclass AND objid = c.oid
    JOIN pg_attribute ON attrelid = c.oid AND attnum > 0
    WHERE relkind = 'v'
    UNION ALL
    SELECT format('setting %s %s; context %s, default %L, unit %L', name, vartype, context, boot_val, unit)
    FROM pg_settings WHERE name LIKE 'snowflake_id.%'
    ORDER BY 1";

/// The plain edition's functions. `tests/plain/upgrade.rs` has what it stores.
const PLAIN_OBJECTS: &str = "
    SELECT format('function %s(%s) -> %s; volatility %s, parallel %s, strict %s, public %s',
        proname, pg_get_function_identity_arguments(oid), pg_get_function_result(oid),
        provolatile, proparallel, proisstrict, has_function_privilege('public', oid, 'EXECUTE'))
    FROM pg_proc WHERE pronamespace = 'public'::regnamespace ORDER BY 1";

#[test]
fn every_version_has_a_row() {
    let mut versions = BTreeSet::new();
    for entry in std::fs::read_dir("sql").unwrap() {
        let name = entry.unwrap().file_name().into_string().unwrap();
        versions.extend(name.trim_end_matches(".sql").split("--").skip(1).map(String::from));
    }
    assert!(versions.contains(env!("CARGO_PKG_VERSION")), "no script leads to this version");
    for version in versions {
        assert!(RELEASES.iter().any(|release| release.version == version), "{version} has no row");
    }
}

#[track_caller]
fn assert_kept(version: &str, released: &str, now: &str) {
    let broken: Vec<_> =
        released.lines().filter(|line| !now.lines().any(|kept| kept == *line)).collect();
    assert!(!released.is_empty() && broken.is_empty(), "{version}: {broken:#?}\nnow:\n{now}");
}

#[test]
fn the_contract_of_every_release_holds() {
    let now = Server::worker(1).ready().db().text(CONTRACT);
    RELEASES.iter().for_each(|release| assert_kept(release.version, release.contract, &now));
}

#[test]
fn the_plain_edition_keeps_the_functions_of_every_release() {
    let now = Server::plain(39).ready().db().text(PLAIN_OBJECTS);
    for release in RELEASES {
        release.plain.inspect(|objects| assert_kept(release.version, objects, &now));
    }
}
