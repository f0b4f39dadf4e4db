//! The schema tools, on generated schemas.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use crate::support::{Db, Server, pause};
use crate::table::{Table, target};
use crate::{seconds, start};

/// Each table has a key, a reference to an earlier one, a check, a view and a function.
fn application(db: &mut Db, tables: usize) {
    for n in 0..tables {
        db.run(&format!(
            "CREATE TABLE t{n} (id serial PRIMARY KEY, parent int REFERENCES t{}, total int CHECK (total >= 0), note text);
             CREATE INDEX ON t{n} (parent); CREATE VIEW v{n} AS SELECT id, parent, total * 100 AS cents FROM t{n};
             CREATE FUNCTION f{n}(most int) RETURNS bigint LANGUAGE plpgsql AS
                 'BEGIN RETURN (SELECT max(id) FROM t{n} WHERE total < most); END'",
            n / 4
        ));
    }
    db.run("ANALYZE");
}

pub fn run() {
    let server = start(Server::worker(1).with("max_locks_per_transaction", "256"));
    let mut db = server.db();
    application(&mut db, 400);
    Table::measure(
        "The report on a key with four references, among 400 tables",
        ["ms"],
        &["snowflake_convert_check"],
        21,
        |_| {
            [seconds(
                &mut db,
                &format!("SELECT snowflake_convert_check('t{}')", fastrand::usize(1..99)),
            ) * 1000.0]
        },
    );
    default_only(&server);

    let mut db = server.database("referring");
    for count in [100, 1000] {
        db.run(&format!("CREATE TABLE key{count} (id serial PRIMARY KEY)"));
        (0..count).for_each(|n| {
            _ = db.run(&format!(
                "CREATE TABLE r{count}_{n} (id serial PRIMARY KEY, k int REFERENCES key{count})"
            ))
        });
    }
    db.run(
        "ANALYZE; CREATE TABLE p (id bigint DEFAULT snowflake_nextval()) PARTITION BY RANGE (id)",
    );
    let survey = Table::measure("Surveying 1,102 keys", ["ms"], &["snowflake_keys"], 9, |_| {
        [seconds(&mut db, "TABLE snowflake_keys") * 1000.0]
    });
    target("Milliseconds", survey.median(0, 0), ..=1000.0);

    let mut tenfold = |title, sizes: [&str; 2], call: &str| {
        let table = Table::measure(title, ["ms"], &sizes, 9, |n| {
            [seconds(&mut db, &call.replace('#', sizes[n])) * 1000.0]
        });
        target("Ten times the size", table.ratio(1, 0, 0), ..=12.0);
    };
    tenfold(
        "The report, by the number of referring tables",
        ["100", "1000"],
        "SELECT snowflake_convert_check('key#')",
    );
    tenfold(
        "A dry run, by the number of new partitions",
        ["1000", "10000"],
        "SELECT count(*) FROM snowflake_create_partitions('p', '1 hour', '2030-01-01Z'::timestamptz + '# hours', '2030-01-01Z', dry_run => true)",
    );
}

/// The longest insert of one writer while a `bigserial` key gets the default, in a new connection.
fn default_only(server: &Server) {
    let changes = [
        "ALTER TABLE wide ALTER id SET DEFAULT snowflake_nextval()",
        "SELECT snowflake_convert('wide')",
    ];
    let names = ["ALTER TABLE ... SET DEFAULT", "snowflake_convert"];
    let table = Table::measure(
        "A writer's wait when only the default changes",
        ["ms"],
        &names,
        21,
        |n| {
            let (mut writer, is_done) = (server.db(), AtomicBool::new(false));
            writer.run("DROP TABLE IF EXISTS wide; CREATE TABLE wide (id bigserial PRIMARY KEY); SELECT snowflake_nextval(); SET synchronous_commit = off");
            std::thread::scope(|scope| {
                scope.spawn(|| {
                    server.db().run(changes[n]);
                    pause(10);
                    is_done.store(true, SeqCst);
                });
                let waits = std::iter::from_fn(|| {
                    (!is_done.load(SeqCst))
                        .then(|| seconds(&mut writer, "INSERT INTO wide DEFAULT VALUES"))
                });
                [waits.fold(0.0, f64::max) * 1000.0]
            })
        },
    );
    target("Milliseconds", table.median(1, 0), ..=f64::max(20.0, 2.0 * table.median(0, 0)));
}
