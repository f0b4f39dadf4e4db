//! `ALTER EXTENSION UPDATE` from the catalog of each release.

use std::path::Path;
use std::sync::Once;

use super::releases::RELEASES;
use crate::support::process::output;
use crate::support::stores::own_store;
use crate::support::{Db, Server, assert_contains, assert_rising};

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

/// A started server whose database `postgres` has the catalog of `version`.
fn with_catalog(version: &str, server: Server) -> (Server, Db) {
    static INSTALLED: Once = Once::new();
    INSTALLED.call_once(|| {
        let shared = output(server.program("pg_config").arg("--sharedir"));
        let mut script = String::new();
        for release in RELEASES.iter().filter(|it| it.version != env!("CARGO_PKG_VERSION")) {
            script += release.catalog;
            let name = format!("extension/snowflake_id--{}.sql", release.version);
            std::fs::write(Path::new(&shared).join(name), &script).unwrap();
        }
    });
    let server = server.started();
    let mut db = server.db();
    db.run(&format!("CREATE EXTENSION snowflake_id VERSION '{version}'"));
    (server, db)
}

/// The queries of the releases up to `version` give their results.
fn assert_answers(version: &str, db: &mut Db) {
    let count = RELEASES.iter().position(|release| release.version == version).unwrap() + 1;
    for (query, expected) in RELEASES[..count].iter().flat_map(|release| release.queries) {
        let query = query.replace('$', "265605588183052288");
        let query = query.replace('@', "'2012-11-06 00:04:41.593+00'");
        let layouts = if query.contains('#') { &["", ", 'twitter'"][..] } else { &[""] };
        layouts.iter().for_each(|layout| db.expect(&query.replace('#', layout), expected));
    }
}

fn for_queries() -> Server {
    let server = own_store().with("snowflake_id.worker_id", "39");
    server.file("data/key", "2b7e151628aed2a6abf7158809cf4f3c");
    server.with("snowflake_id.key_file", "key")
}

/// Runs `test` for each release.
fn for_each_release(test: fn(&str)) {
    RELEASES.iter().for_each(|release| test(release.version));
}

#[test]
fn inserts_and_feeds_go_on_between_the_restart_and_the_update() {
    for_each_release(|version| {
        let (server, mut db) = with_catalog(version, Server::worker(1));
        server.file("data/rows", "a\nb\n");
        db.run(
            "CREATE TABLE t (id bigint PRIMARY KEY DEFAULT snowflake_nextval(), body text);
             INSERT INTO t DEFAULT VALUES; COPY t (body) FROM 'rows'",
        );
        if version == "0.1.0" {
            assert_contains(&db.refuses("TABLE snowflake_status", "55000"), UPDATE);
        } else {
            db.expect("SELECT count(*) FROM t WHERE id <= snowflake_settled_id()", "3");
        }
        let before = db.get("SELECT max(id) FROM t");
        assert_rising(&[before, db.run(UPDATE).get("INSERT INTO t DEFAULT VALUES RETURNING id")]);
    });
}

#[test]
fn an_upgraded_database_answers_the_queries_of_its_release() {
    for_each_release(|version| {
        let (_server, mut db) = with_catalog(version, for_queries());
        assert_answers(version, db.run(UPDATE).run("BEGIN"));
    });
}

#[test]
fn an_upgraded_catalog_equals_a_fresh_one() {
    for_each_release(|version| {
        let (server, mut upgraded) = with_catalog(version, Server::worker(1));
        let (upgraded, fresh) =
            (upgraded.run(UPDATE).lines(CATALOG), server.database("fresh").lines(CATALOG));
        assert!(fresh.len() > 40);
        for (upgraded, fresh) in upgraded.iter().zip(&fresh) {
            assert_eq!(upgraded, fresh);
        }
        assert_eq!(upgraded.len(), fresh.len());
    });
}

#[test]
fn grants_revokes_and_views_of_a_dba_survive() {
    for_each_release(|version| {
        let (server, mut db) = with_catalog(version, Server::worker(1));
        db.run(
            "CREATE ROLE monitor LOGIN; CREATE ROLE clerk LOGIN;
         REVOKE SELECT ON snowflake_status FROM PUBLIC;
         GRANT SELECT ON snowflake_status TO monitor;
         REVOKE EXECUTE ON FUNCTION snowflake_nextval, snowflake_convert FROM PUBLIC;
         REVOKE EXECUTE ON FUNCTION snowflake_internal.status FROM PUBLIC;
         GRANT EXECUTE ON FUNCTION snowflake_advance, snowflake_internal.status TO monitor;
         CREATE VIEW health AS SELECT * FROM snowflake_status",
        );
        let helpers = "FROM pg_proc WHERE proname = 'rename_partition_index'";
        let closed = db.gexec(&format!(
            "SELECT format('REVOKE ALL ON FUNCTION %s FROM PUBLIC', oid::regproc) {helpers}"
        ));
        db.run(UPDATE).expect("SELECT ready, worker_id FROM health", "t|1");
        assert_eq!(
            closed.is_empty(),
            db.get::<bool>(&format!(
                "SELECT has_function_privilege('public', oid, 'EXECUTE') {helpers}"
            ))
        );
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
    });
}

#[test]
fn it_runs_beside_open_writers_and_leaves_the_mark_alone() {
    for_each_release(|version| {
        let (server, mut db) = with_catalog(version, Server::worker(1));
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
    });
}

#[test]
fn it_removes_what_an_unfinished_widening_has_added_and_names_what_that_has_left() {
    let (server, mut db) = with_catalog("0.3.0", Server::worker(1));
    db.run(
        r#"CREATE TABLE "T" (id int PRIMARY KEY, snowflake_widen_1 bigint, snowflake_widen_note text,
             CONSTRAINT snowflake_widen_equal_1 CHECK (snowflake_widen_1 IS NOT DISTINCT FROM id));
         CREATE UNIQUE INDEX snowflake_widen_16400_0a1b2c3d ON "T" (snowflake_widen_1);
         CREATE TRIGGER "~snowflake_widen_copy" BEFORE INSERT OR UPDATE ON "T" FOR EACH ROW EXECUTE FUNCTION snowflake_internal.fill_shadows();
         CREATE TABLE child (t bigint, snowflake_widen_2 text); CREATE MATERIALIZED VIEW m AS TABLE child WITH NO DATA;
         ALTER TABLE child ADD CONSTRAINT "Up" FOREIGN KEY (t) REFERENCES "T" NOT VALID;
         COMMENT ON CONSTRAINT "Up" ON child IS 'snowflake_widen_pending it''s mine';
         COMMENT ON COLUMN child.t IS 'snowflake_widen_pending'; COMMENT ON MATERIALIZED VIEW m IS 'snowflake_widen_pending'"#,
    );
    let mut cures: Vec<_> = server
        .notices(UPDATE)
        .iter()
        .filter_map(|said| Some(said.split_once("HINT: Run ")?.1.to_owned()))
        .collect();
    cures.sort();
    assert_eq!(
        cures,
        [
            r#"ALTER TABLE public.child VALIDATE CONSTRAINT "Up"."#,
            "REFRESH MATERIALIZED VIEW public.m."
        ]
    );
    db.expect(r#"INSERT INTO "T" VALUES (1, 'kept') RETURNING *"#, "1|kept");
    db.expect("INSERT INTO child VALUES (1, 'kept') RETURNING *", "1|kept");
    db.expect("SELECT description FROM pg_description WHERE description ~ 'pending|mine' AND objoid > 16384", "it's mine");
}
