//! Random DDL between any two steps. A job may be refused, but no row is lost and no index is wrong.

use super::ledger::differences;
use super::{AMCHECK, OURS, SCRIPT, run_on, run_until};
use crate::support::{Db, Server};

const TABLE: &str = "
    CREATE TYPE @.mood AS ENUM ('fine');
    CREATE TABLE @.t (id int PRIMARY KEY, a int, b int, note varchar(9000), mood @.mood DEFAULT 'fine');
    CREATE UNIQUE INDEX by_a ON @.t (a); CREATE INDEX by_b ON @.t (b, id);
    INSERT INTO @.t SELECT n, n, -n FROM generate_series(1, 300) n";

/// Each runs in both schemas, or fails in both.
const CHANGES: [&str; 27] = [
    "ALTER TABLE @.t ADD extra int DEFAULT 5",
    "ALTER TABLE @.t DROP extra",
    "ALTER TABLE @.t DROP mood",
    "DROP TYPE @.mood CASCADE",
    "ALTER TABLE @.t ALTER note TYPE text",
    "ALTER TABLE @.t ALTER note TYPE varchar(9000) COLLATE \"C\"",
    "ALTER TABLE @.t ALTER b TYPE bigint",
    "ALTER TABLE @.t RENAME a TO c; ALTER TABLE @.t RENAME b TO a; ALTER TABLE @.t RENAME c TO b",
    "ALTER TABLE @.t ALTER note SET STORAGE PLAIN",
    "ALTER TABLE @.t OWNER TO keeper",
    "ALTER TABLE @.t OWNER TO postgres",
    "ALTER TABLE @.t DISABLE TRIGGER ALL",
    "ALTER TABLE @.t ENABLE TRIGGER ALL",
    "ALTER TABLE @.t SET UNLOGGED",
    "ALTER TABLE @.t SET LOGGED",
    "ALTER TABLE @.t ADD CHECK (id > -9999)",
    "DROP INDEX @.by_a",
    "CREATE UNIQUE INDEX by_a ON @.t (a)",
    "CREATE INDEX by_note ON @.t (left(note, 9)) WHERE id % 2 = 0",
    "DROP INDEX CONCURRENTLY @.by_note",
    "REINDEX TABLE @.t",
    "REINDEX TABLE CONCURRENTLY @.t",
    "VACUUM @.t",
    "VACUUM FULL @.t",
    "CLUSTER @.t USING by_b",
    "TRUNCATE @.t",
    "BEGIN; TRUNCATE @.t; INSERT INTO @.t VALUES (1); ROLLBACK",
];

const WRITES: [&str; 4] = [
    "INSERT INTO @.t (id, a, b) VALUES (#, #, -#) ON CONFLICT DO NOTHING",
    "UPDATE @.t SET note = repeat(md5('#'), 9) WHERE id % 7 = # % 7",
    "UPDATE @.t SET id = -id WHERE id = #",
    "DELETE FROM @.t WHERE id % 50 = # % 50",
];

fn in_both(db: &mut Db, sql: &str) {
    let [own, kept] = ["public", "ledger"].map(|schema| run_on(db, &[sql.replace('@', schema)]));
    assert_eq!(own, kept, "{sql}");
}

fn assert_sound(db: &mut Db) {
    db.run(AMCHECK).expect(&differences("t"), "");
    for test in ["id > -9999", "a > -9999", "b > -9999", "left(note, 9) > '' AND id % 2 = 0"] {
        let scan = |is_heap: bool| {
            format!(
                "SET enable_seqscan = {is_heap}; SET enable_indexscan = {}; SET enable_bitmapscan = off; SELECT ctid FROM t WHERE {test} ORDER BY 1",
                !is_heap
            )
        };
        assert_eq!(db.lines(&scan(true)), db.lines(&scan(false)));
    }
    db.run("RESET ALL");
}

fn fresh(db: &mut Db) {
    in_both(db, "DROP TABLE IF EXISTS @.t; DROP TYPE IF EXISTS @.mood");
    in_both(db, TABLE);
}

fn server() -> Server {
    let server = Server::worker(1).with("autovacuum", "off").ready();
    server.db().run(
        "CREATE EXTENSION amcheck; CREATE SCHEMA ledger; CREATE ROLE keeper; CREATE TABLE ddl_log (tag text);
         CREATE FUNCTION log_ddl() RETURNS event_trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO public.ddl_log VALUES (tg_tag); END';
         CREATE EVENT TRIGGER log_ddl ON ddl_command_end EXECUTE FUNCTION log_ddl()",
    );
    server
}

pub fn run(seeds: std::ops::Range<u64>) {
    let server = server();
    let mut db = server.db();
    for seed in seeds {
        println!("seed {seed}");
        let mut random = fastrand::Rng::with_seed(seed);
        fresh(&mut db);
        for job in 0.. {
            let script = db.lines(SCRIPT);
            for statement in &script {
                let errors = run_on(&mut db, std::slice::from_ref(statement));
                assert!(
                    errors.iter().all(|code| code == "55000" && job < 3),
                    "{statement}: {errors:?}"
                );
                while job < 3 && random.u8(..4) == 0 {
                    in_both(&mut db, CHANGES[random.usize(..CHANGES.len())]);
                }
                in_both(
                    &mut db,
                    &WRITES[random.usize(..4)].replace('#', &random.u16(1..400).to_string()),
                );
            }
            assert_sound(&mut db);
            if script.is_empty() {
                break;
            }
        }
        db.expect(OURS, "");
    }
}

#[test]
fn rows_and_indexes_stay_right() {
    run(0..25);
}

#[test]
fn a_write_that_is_missed_stops_the_swap_although_its_cause_is_undone() {
    let server = server();
    let mut db = server.db();
    for (change, undoing) in [
        ("ALTER TABLE @.t DROP mood", "DROP TYPE @.mood CASCADE"),
        ("ALTER TABLE @.t OWNER TO keeper", "ALTER TABLE @.t OWNER TO postgres"),
        ("ALTER TABLE @.t DISABLE TRIGGER ALL", "ALTER TABLE @.t ENABLE TRIGGER ALL"),
    ] {
        fresh(&mut db);
        let rest = run_until(&mut db, "swap");
        [change, "DELETE FROM @.t WHERE id > 9", undoing]
            .iter()
            .for_each(|sql| in_both(&mut db, sql));
        db.refuses(&rest[0], "55000");
        db.gexec(SCRIPT);
        assert_sound(&mut db);
    }
}

#[test]
fn the_verification_finds_a_write_that_nothing_else_has_noticed() {
    let server = server();
    let mut db = server.db();
    for write in WRITES {
        fresh(&mut db);
        let rest = run_until(&mut db, "verify");
        db.run("UPDATE pg_class SET relhastriggers = false WHERE oid = 't'::regclass");
        in_both(
            &mut db,
            &write
                .replace("ON CONFLICT DO NOTHING", "")
                .replace("(#, #, -#)", "(0, 0, 0)")
                .replace('#', "8"),
        );
        db.run("UPDATE pg_class SET relhastriggers = true WHERE oid = 't'::regclass");
        assert_eq!(run_on(&mut db, &rest), ["55000"; 3]);
        db.gexec(SCRIPT);
        assert_sound(&mut db);
    }
}
