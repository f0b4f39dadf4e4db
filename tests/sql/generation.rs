//! Making IDs on a healthy server.

use std::collections::HashMap;
use std::io::Write;
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};

use crate::support::{Server, assert_rising, assert_rising_and_distinct, in_parallel, pause};

crate::both_editions!(
    the_time_of_an_id_lies_between_two_readings_of_the_clock,
    copy_and_add_column_give_every_row_its_own_id,
    shards_fill_evenly_at_low_traffic,
    lastval_is_this_connections_last_id,
    a_batch_has_the_size_asked_for_and_can_be_cut_short,
);

#[test]
fn ten_million_ids_from_eight_connections_in_two_databases_are_distinct() {
    let server = Server::worker(1).ready();
    server.database("other");
    let lists = in_parallel(8, |n| {
        let connect = || server.connect("postgres", ["postgres", "other"][n % 2]);
        (0..25).flat_map(|_| connect().ids(50_000)).collect::<Vec<_>>()
    });
    assert_eq!(lists.iter().map(Vec::len).sum::<usize>(), 10_000_000);
    assert_rising_and_distinct(&lists);
}

#[test]
fn an_id_exceeds_all_that_were_returned_before_its_call() {
    let server = Server::worker(1).ready();
    server.database("other").settle();
    let highest = AtomicI64::new(0);
    in_parallel(4, |n| {
        let mut db = server.connect("postgres", ["postgres", "other"][n % 2]);
        for _ in 0..3000 {
            let before = highest.load(SeqCst);
            let id = db.id();
            assert!(id > before);
            highest.fetch_max(id, SeqCst);
        }
    });
}

fn the_time_of_an_id_lies_between_two_readings_of_the_clock() {
    // The plain edition opens ticks ahead when it is busy.
    let lead = if crate::support::server::IS_PLAIN.get() { 50 } else { 0 };
    let server = Server::worker(1).ready();
    server.db().settle().expect(
        &format!(
            "SELECT count(*) FILTER (WHERE (snowflake_parse(id)).created_at
                                 BETWEEN date_trunc('milliseconds', before) AND after + '{lead} ms')
         FROM (SELECT clock_timestamp() before, snowflake_nextval() id, clock_timestamp() after,
                   pg_sleep(0.001) FROM generate_series(1, 1200)) calls"
        ),
        "1200",
    );
}

#[test]
fn the_identity_comes_back_from_parse_however_it_was_set() {
    let mut server = Server::new().ready();
    for (worker, datacenter, machine, expected) in [
        ("", "31", "31", "1023|31|31"),
        ("1023", "", "", "1023|31|31"),
        (" 039 ", "1", "7", "39|1|7"),
        ("0", "", "0", "0|0|0"),
    ] {
        server.restart_with(&[
            ("worker_id", worker),
            ("datacenter_id", datacenter),
            ("machine_id", machine),
        ]);
        let sql =
            "SELECT worker_id, datacenter_id, machine_id FROM snowflake_parse(snowflake_nextval())";
        server.db().expect(sql, expected);
    }
}

#[test]
fn other_layouts_make_rising_ids_of_their_own_shape() {
    let mut server = Server::new().ready();
    for (layout, machine) in
        [("sonyflake", "65535"), ("js53", "31"), ("mastodon", "0"), ("pgedge unit=1s", "9")]
    {
        server.restart_with(&[("layout", layout), ("machine_id", machine)]);
        let mut db = server.db();
        assert_rising(&db.run("SELECT snowflake_reset()").ids(5000));
        let sql = format!(
            "SELECT worker_id, created_at - now() BETWEEN '-5s' AND '5s'
             FROM snowflake_parse(snowflake_lastval(), '{layout}')"
        );
        db.expect(&sql, &format!("{machine}|t"));
    }
}

#[test]
fn an_ordinary_role_inserts_with_no_grant_and_an_empty_search_path() {
    let server = Server::worker(1).started();
    server.db().run(
        "ALTER DEFAULT PRIVILEGES REVOKE EXECUTE ON FUNCTIONS FROM PUBLIC;
         CREATE SCHEMA \"Our ids\";
         CREATE EXTENSION snowflake_id SCHEMA \"Our ids\";
         CREATE TABLE t (id bigint DEFAULT \"Our ids\".snowflake_nextval());
         CREATE ROLE clerk LOGIN;
         GRANT INSERT, SELECT ON t TO clerk",
    );
    let mut clerk = server.connect("clerk", "postgres");
    clerk.run("SET search_path = ''");
    clerk.expect("INSERT INTO public.t DEFAULT VALUES RETURNING id > 0, current_user", "t|clerk");
    clerk.error("SELECT setval('snowflake_internal.high_water', 0)", "42501");
}

fn copy_and_add_column_give_every_row_its_own_id() {
    let server = Server::worker(1).ready();
    let mut db = server.db();
    db.run("CREATE TABLE t (id bigint DEFAULT snowflake_nextval(), n int)");
    let mut copy = db.0.copy_in("COPY t (n) FROM STDIN").unwrap();
    copy.write_all("7\n".repeat(20_000).as_bytes()).unwrap();
    copy.finish().unwrap();
    db.run("ALTER TABLE t ADD COLUMN added bigint DEFAULT snowflake_nextval()");
    db.expect(
        "SELECT count(DISTINCT id), count(DISTINCT added), max(id) < min(added) FROM t",
        "20000|20000|t",
    );
}

fn shards_fill_evenly_at_low_traffic() {
    let server = Server::worker(1).ready();
    let mut db = server.db();
    db.settle();
    let slowly = |id| {
        pause(2);
        id
    };
    let steady: Vec<i64> = (0..1600).map(|_| slowly(db.id())).collect();
    let turns = |first: usize| steady[first..].iter().step_by(2).copied().collect::<Vec<_>>();
    let reconnecting = (0..400).map(|_| slowly(server.db().id())).collect();

    for ids in [turns(0), turns(1), reconnecting, steady] {
        let mut shards = HashMap::new();
        ids.iter().for_each(|id| *shards.entry(id % 16).or_insert(0.0) += 1.0);
        let even = ids.len() as f64 / 16.0;
        let chi_square: f64 = shards.values().map(|count| (count - even).powi(2) / even).sum();
        // Chance exceeds 65 less than once in ten million runs.
        assert!(shards.len() == 16 && chi_square < 65.0, "{shards:?}");
    }
}

fn lastval_is_this_connections_last_id() {
    let server = Server::worker(1).ready();
    let mut db = server.db();
    db.refuses("SELECT snowflake_lastval()", "55000");
    db.run("CREATE SEQUENCE plain START 5; SELECT nextval('plain')");
    let last = *db.ids(3).last().unwrap();
    server.db().id();
    db.expect("SELECT snowflake_lastval(), lastval()", &format!("{last}|5"));
}

fn a_batch_has_the_size_asked_for_and_can_be_cut_short() {
    let server = Server::worker(1).ready();
    let mut db = server.db();
    db.expect(
        "SELECT n, (SELECT count(*) FROM snowflake_batch(n)) FROM unnest('{0,3,NULL}'::int[]) n",
        "0|0\n3|3\n|0",
    );
    db.expect("SELECT sum(cardinality(ARRAY(SELECT snowflake_batch(n) LIMIT 2))) FROM generate_series(1, 4) n", "7");
    db.refuses("SELECT snowflake_batch(-1)", "22023");
}

#[test]
fn a_batch_streams_in_constant_memory() {
    let server = Server::worker(1).with("snowflake_id.max_lead", "1min").with("jit", "off").ready();
    let mut db = server.db();
    let status = format!("/proc/{}/status", db.pid());
    let mut peak_kb_after = |count: i32| -> i64 {
        let sql = format!("SELECT count(id) FROM (SELECT snowflake_batch({count}) id) ids");
        db.expect(&sql, &count.to_string());
        let status = std::fs::read_to_string(&status).unwrap();
        let line = status.lines().find(|line| line.starts_with("VmHWM")).unwrap();
        line.split_whitespace().nth(1).unwrap().parse().unwrap()
    };
    let small = peak_kb_after(100_000);
    assert!(peak_kb_after(50_000_000) - small < 1024);
}

#[test]
fn shared_memory_is_under_256_kb_with_everything_on() {
    let server = Server::worker(1).with("snowflake_id.coordinator", "none").ready();
    server.db().expect(
        "SELECT count(*), sum(allocated_size) < 256 * 1024 FROM pg_shmem_allocations WHERE name ~ '^snowflake_id'",
        "8|t",
    );
}
