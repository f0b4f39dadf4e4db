//! This library under the catalog of 0.1.0, and `ALTER EXTENSION UPDATE` from it.

use std::path::Path;
use std::sync::Once;

use crate::support::process::output;
use crate::support::stores::own_store;
use crate::support::{Db, Server, assert_rising};

const UPDATE: &str = "ALTER EXTENSION snowflake_id UPDATE";

/// Every member of the extension, with its definition, comment and privileges.
const CATALOG: &str = "
    SELECT concat_ws(E'\\n', pg_describe_object(classid, objid, 0),
        (SELECT description FROM pg_description WHERE (classoid, objoid) = (classid, objid)),
        (SELECT concat(pg_get_functiondef(oid), prosupport, proacl) FROM pg_proc
         WHERE (tableoid, oid) = (classid, objid)),
        (SELECT concat(pg_get_viewdef(oid), relkind, reloptions, relacl) FROM pg_class
         WHERE (tableoid, oid) = (classid, objid)),
        (SELECT nspacl::text FROM pg_namespace WHERE (tableoid, oid) = (classid, objid)),
        (SELECT initprivs::text FROM pg_init_privs WHERE (classoid, objoid) = (classid, objid)))
    FROM pg_depend JOIN pg_extension e ON e.oid = refobjid
    WHERE extname = 'snowflake_id' AND deptype = 'e'
    UNION ALL
    SELECT concat_ws(' ', extversion, extconfig::regclass[]) FROM pg_extension
    ORDER BY 1";

/// A started server whose database `postgres` has the catalog of 0.1.0.
fn with_old_catalog(server: Server) -> (Server, Db) {
    static INSTALLED: Once = Once::new();
    INSTALLED.call_once(|| {
        let shared = output(server.program("pg_config").arg("--sharedir"));
        let script = Path::new(&shared).join("extension/snowflake_id--0.1.0.sql");
        std::fs::write(script, include_str!("../fixtures/snowflake_id--0.1.0.sql")).unwrap();
    });
    let server = server.started();
    let mut db = server.db();
    db.run("CREATE EXTENSION snowflake_id VERSION '0.1.0'");
    (server, db)
}

#[test]
fn the_library_answers_every_function_and_view_of_the_old_catalog() {
    let server = own_store().with("snowflake_id.worker_id", "39").with("track_functions", "all");
    let (server, mut db) = with_old_catalog(server.with("snowflake_id.key_file", "key"));
    let key = "2b7e151628aed2a6abf7158809cf4f3c";
    server.file("data/key", key);
    db.run("BEGIN; CREATE TABLE t (id serial PRIMARY KEY)");
    let mut check = |call: &str, expected: &str| {
        db.expect(&format!("SELECT {}", call.replace('$', "265605588183052288")), expected)
    };

    for layout in ["", ", 'twitter'"] {
        let at = "'2012-11-06 00:04:41.593+00'";
        for (call, expected) in [
            ("* FROM snowflake_parse($#)", "2012-11-06 00:04:41.593+00|39|1|7|0"),
            ("snowflake_timestamp($#)", "2012-11-06 00:04:41.593+00"),
            ("snowflake_worker_id($#)", "39"),
            ("snowflake_min_id(@#)", "265605588182892544"),
            ("snowflake_max_id(@#)", "265605588187086847"),
            ("snowflake_make(@, 39, 0#)", "265605588183052288"),
            ("snowflake_format($#)", "20121106000441593-39-0"),
            ("snowflake_from_uuid(snowflake_to_uuid($#)#)", "265605588183052288"),
        ] {
            check(&call.replace('#', layout).replace('@', at), expected);
        }
    }
    for key in [String::new(), format!(", '\\x{key}'")] {
        let both = format!("id, snowflake_decrypt(id{key}) FROM snowflake_encrypt(0{key}) id");
        check(&both, "7407393923982924685|0");
    }
    for (call, expected) in [
        ("snowflake_encode($), snowflake_decode('07BWYW0704W00') = $", "07BWYW0704W00|t"),
        ("snowflake_reset(), snowflake_advance($)", "|"),
        ("snowflake_nextval() = snowflake_lastval()", "t"),
        ("count(DISTINCT id) FROM snowflake_batch(3) id", "3"),
        ("count(*) FROM snowflake_convert('t')", "2"),
        (
            "ready, worker_id, (SELECT count(*) FROM json_each(to_json(s))) FROM snowflake_status s",
            "t|39|13",
        ),
        ("snowflake_counter_create('c', 5, 1), snowflake_counter_nextval('c')", "|5"),
        ("snowflake_counter_reserve('c', 2)", "[6,8)"),
        ("* FROM snowflake_counters", "c|1|1||0|1|"),
    ] {
        check(call, expected);
    }
    db.expect(
        "SELECT count(*), array_agg(oid::regprocedure) FILTER (WHERE pg_stat_get_xact_function_calls(oid) IS NULL)
         FROM pg_proc WHERE probin = 'snowflake_id'",
        "34|",
    );
}

#[test]
fn an_upgraded_catalog_equals_a_fresh_one() {
    let (server, mut upgraded) = with_old_catalog(Server::worker(1));
    let (upgraded, fresh) =
        (upgraded.run(UPDATE).lines(CATALOG), server.database("fresh").lines(CATALOG));
    assert!(fresh.len() > 40);
    for (upgraded, fresh) in upgraded.iter().zip(&fresh) {
        assert_eq!(upgraded, fresh);
    }
    assert_eq!(upgraded.len(), fresh.len());
}

#[test]
fn grants_revokes_and_views_of_a_dba_survive() {
    let (server, mut db) = with_old_catalog(Server::worker(1));
    db.run(
        "CREATE ROLE monitor LOGIN; CREATE ROLE clerk LOGIN;
         REVOKE SELECT ON snowflake_status FROM PUBLIC;
         GRANT SELECT ON snowflake_status TO monitor;
         REVOKE EXECUTE ON FUNCTION snowflake_nextval, snowflake_convert FROM PUBLIC;
         REVOKE EXECUTE ON FUNCTION snowflake_internal.status FROM PUBLIC;
         GRANT EXECUTE ON FUNCTION snowflake_advance, snowflake_internal.status TO monitor;
         CREATE VIEW health AS SELECT * FROM snowflake_status",
    );
    db.run(UPDATE).expect("SELECT ready, worker_id FROM health", "t|1");
    let mut monitor = server.connect("monitor", "postgres");
    monitor.expect("SELECT ready, snowflake_advance(1) FROM snowflake_status", "t|");
    for call in [
        "* FROM snowflake_status",
        "snowflake_internal.status()",
        "snowflake_nextval()",
        "snowflake_convert(NULL)",
    ] {
        server.connect("clerk", "postgres").error(&format!("SELECT {call}"), "42501");
    }
}

#[test]
fn it_runs_beside_open_writers_and_leaves_the_mark_alone() {
    let (server, mut db) = with_old_catalog(Server::worker(1));
    let insert = "INSERT INTO t DEFAULT VALUES RETURNING id";
    let mark =
        "SELECT last_value, pg_relation_filenode(tableoid) FROM snowflake_internal.high_water";
    db.run("CREATE TABLE t (id bigint PRIMARY KEY DEFAULT snowflake_nextval())");
    let mut writer = server.db();
    let first: i64 = writer.run("BEGIN").get(insert);

    let before = db.text(mark);
    db.run("SET lock_timeout = '5s'; BEGIN").run(UPDATE).expect(
        "SELECT count(*) FROM pg_locks
         WHERE pid = pg_backend_pid() AND relation = 'snowflake_internal.high_water'::regclass",
        "0",
    );
    server.db().expect(mark, &before);
    let during = server.db().run("SET lock_timeout = '5s'").get(insert);
    db.run("COMMIT");
    assert_rising(&[first, during, writer.get(insert), db.get(insert)]);
}
