//! The mark travels with every copy of a whole database.

use crate::support::process::output;
use crate::support::server::from_environment;
use crate::support::{Server, assert_rising};

#[test]
fn a_dump_by_an_owner_who_is_no_superuser_carries_the_mark() {
    let source = Server::worker(1).ready();
    let role = "CREATE ROLE keeper LOGIN";
    source.db().run(role);
    let before = source.database("shop").run("ALTER DATABASE shop OWNER TO keeper").id();

    let mut target = Server::worker(1).with_clock();
    target.start_at(-3600.0);
    target.db().run(role);
    assert_rising(&[before, source.copy_database("keeper", "shop", &target, "shop").id()]);
}

#[test]
fn pg_upgrade_carries_the_mark() {
    let old = Server::from_programs(from_environment("SNOWFLAKE_OLDER_BINDIR"));
    let mut old = old.with("snowflake_id.worker_id", "1").ready();
    let before: i64 = old
        .db()
        .run(
            "CREATE TABLE t (id bigint DEFAULT snowflake_nextval());
             CREATE INDEX ON t (snowflake_timestamp(id, 'twitter'))",
        )
        .get("INSERT INTO t DEFAULT VALUES RETURNING id");
    // Debian's 15.20 gives every column an option, pg_attver, that 18.6 refuses.
    old.db().run("UPDATE pg_attribute SET attoptions = NULL WHERE attrelid = 't'::regclass");
    old.stop();
    assert!(old.path("data/snowflake_id.claim").exists());

    // The new cluster is not configured yet, as is usual at this point.
    let new = Server::new().not_preloaded();
    let mut upgrade = new.program("pg_upgrade");
    upgrade.args(["-U", "postgres", "-D", "data", "-d"]).arg(old.path("data"));
    output(upgrade.arg("-b").arg(old.bin()).arg("-B").arg(new.bin()));

    let new = new.with("shared_preload_libraries", "snowflake_id");
    let mut new = new.with("snowflake_id.worker_id", "1").with_clock();
    new.start_at(-3600.0);
    let mut db = new.db();
    assert_rising(&[before, db.get("INSERT INTO t DEFAULT VALUES RETURNING id")]);
}

#[test]
fn a_database_made_from_a_template_carries_the_mark() {
    let mut server = Server::worker(1).with_clock().ready();
    let before = server.database("original").id();
    server.db().run("CREATE DATABASE copy TEMPLATE original");
    server.stop();
    server.start_at(-3600.0);
    assert_rising(&[before, server.connect("postgres", "copy").id()]);
}

#[test]
fn a_clone_for_each_test_adds_up_to_no_lead() {
    let server = Server::worker(1).ready();
    let mut admin = server.db();
    drop(server.database("model"));
    let id_in = |database| server.connect("postgres", database).id();
    for busy_seconds in [0, 10] {
        server.connect("postgres", "model").run(&format!(
            "DO $$ BEGIN FOR n IN 1..{busy_seconds} * 20 LOOP
                 PERFORM snowflake_nextval(), pg_sleep(0.05); COMMIT;
             END LOOP; END $$"
        ));
        for round in 0..25 {
            let in_model = id_in("model");
            admin.run("CREATE DATABASE clone TEMPLATE model");
            let in_clone = id_in("clone");
            assert!(in_clone > in_model);
            let is_near =
                format!("SELECT snowflake_timestamp({in_clone}) < now() + '3s' -- round {round}");
            admin.expect(&is_near, "t");
            admin.run("DROP DATABASE clone");
        }
    }
}
