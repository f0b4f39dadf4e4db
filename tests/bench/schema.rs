//! The schema tools, on generated schemas.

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
    behind_a_reader(&server);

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

/// The report and the survey in a database of some size, and in one of ten times that size.
fn growth(server: &Server, what: &str, count: usize, each: &str, call: &str) {
    let sizes = [count, 10 * count].map(|size| size.to_string());
    for size in &sizes {
        let mut db = server.database(&format!("{what}{size}"));
        db.run("CREATE TABLE orders (id serial PRIMARY KEY)");
        db.gexec(&format!(
            "SELECT replace($q${each}$q$, '#', n::text) FROM generate_series(1, {size}) n"
        ));
        db.run("ANALYZE");
    }
    let title = format!("By the number of {what}: {call}");
    let table = Table::measure(
        &title,
        ["ms", "MB"],
        &sizes.each_ref().map(String::as_str),
        5,
        |n| {
            let mut db = server.connect("postgres", &format!("{what}{}", sizes[n]));
            let time = seconds(&mut db, &format!("SELECT count(*) FROM {call}"));
            let peak = r"SELECT substring(pg_read_file('/proc/self/status') FROM 'RssAnon:\s*(\d+)')::float8 / 1024";
            [time * 1000.0, db.get(peak)]
        },
    );
    target("Time for ten times the size", table.ratio(1, 0, 0), ..=12.0);
    target("Memory for ten times the size", table.ratio(1, 0, 1), ..=12.0);
}

pub fn sizes() {
    let server = start(Server::worker(1));
    let body =
        "(n int) RETURNS void LANGUAGE plpgsql AS 'BEGIN DELETE FROM orders WHERE id = n; END'";
    let tenant = format!(
        "CREATE SCHEMA s#; CREATE TABLE s#.orders (id serial PRIMARY KEY, order_id int); CREATE FUNCTION s#.f{body}"
    );
    let report = "snowflake_convert_check('orders')";
    growth(&server, "tenants", 200, &tenant, report);
    growth(&server, "functions", 500, &format!("CREATE FUNCTION f#{body}"), report);
    growth(&server, "keys", 400, "CREATE TABLE t# (id serial, order_id int)", "snowflake_keys");
}

/// The longest insert of one writer into `table` during `work`, in milliseconds.
fn longest_insert(server: &Server, table: &str, work: impl FnOnce() + Send) -> f64 {
    let (mut writer, insert) = (server.db(), format!("INSERT INTO {table} DEFAULT VALUES"));
    writer.run("SET synchronous_commit = off; SELECT snowflake_nextval()").run(&insert);
    std::thread::scope(|scope| {
        let work = scope.spawn(|| (work(), pause(10)));
        let waits =
            std::iter::from_fn(|| (!work.is_finished()).then(|| seconds(&mut writer, &insert)));
        waits.fold(0.0, f64::max) * 1000.0
    })
}

/// A `bigserial` key gets the default, in a new connection.
fn default_only(server: &Server) {
    let changes = [
        "ALTER TABLE wide ALTER id SET DEFAULT snowflake_nextval()",
        "SELECT snowflake_convert('wide')",
    ];
    let names = ["ALTER TABLE ... SET DEFAULT", "snowflake_convert"];
    let table =
        Table::measure("A writer's wait when only the default changes", ["ms"], &names, 21, |n| {
            server
                .db()
                .run("DROP TABLE IF EXISTS wide; CREATE TABLE wide (id bigserial PRIMARY KEY)");
            [longest_insert(server, "wide", || _ = server.db().run(changes[n]))]
        });
    target("Milliseconds", table.median(1, 0), ..=f64::max(20.0, 2.0 * table.median(0, 0)));
}

fn behind_a_reader(server: &Server) {
    let columns = ["Longest insert, ms", "The job's end after the reader's, ms"];
    let table = Table::measure(
        "Behind a reader of 10 s",
        columns,
        &["snowflake_drop_partitions"],
        1,
        |_| {
            let (mut reader, mut delay) = (server.db(), 0.0);
            reader.run(
            "CREATE TABLE events (id bigint DEFAULT snowflake_nextval()) PARTITION BY RANGE (id);
             SELECT snowflake_create_partitions('events', '1 year', now() + '1 day', now() - interval '2 years')",
        );
            reader.run("BEGIN; TABLE events");
            let longest = longest_insert(server, "events", || {
                std::thread::scope(|scope| {
                    scope.spawn(|| reader.run("SELECT pg_sleep(10); COMMIT").pid());
                    delay = seconds(
                        &mut server.db(),
                        "SELECT snowflake_drop_partitions('events', now())",
                    ) - 10.0;
                });
            });
            [longest, delay * 1000.0]
        },
    );
    target("Longest insert, ms", table.median(0, 0), ..=200.0);
}
