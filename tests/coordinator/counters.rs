//! Segment counters, on real clusters.

use super::bgworker::bgworker_pid;
use crate::for_each_store;
use crate::support::db::sqlstate;
use crate::support::process::signal;
use crate::support::proxy::Proxy;
use crate::support::stores::{Product, StoreServer, own_store};
use crate::support::{
    Db, Server, assert_contains, assert_rising, assert_rising_and_distinct, eventually,
    in_parallel, until,
};

const NEXT: &str = "SELECT snowflake_counter_nextval('c')";

for_each_store!(
    two_servers_and_32_connections_never_repeat,
    a_step_of_one_orders_all_servers,
    crashes_leave_gaps_and_never_a_repeat,
    a_lost_reply_leaves_a_gap,
    without_the_store_the_cache_is_served_and_then_nothing,
    a_wiped_or_rolled_back_store_is_an_error,
    the_last_bigint_is_the_last_number,
);

fn with_counter(server: Server, start: i64, step: i32) -> Server {
    let server = server.ready();
    server.db().run(&format!("SELECT snowflake_counter_create('c', {start}, {step})"));
    server
}

fn numbers(db: &mut Db, count: usize) -> Vec<i64> {
    db.get(&format!("SELECT ARRAY({NEXT} FROM generate_series(1, {count}))"))
}

/// The numbers that come before the first error, and that error's SQLSTATE.
fn drain(db: &mut Db) -> (Vec<i64>, String) {
    let mut numbers = vec![];
    while numbers.len() < 10_000 {
        match db.try_get(NEXT) {
            Ok(number) => numbers.push(number),
            Err(error) => return (numbers, sqlstate(&error).into()),
        }
    }
    panic!("the counter did not run dry");
}

fn after_recovery(db: &mut Db) -> i64 {
    eventually("the counter works again", || db.try_get(NEXT).ok())
}

/// After a store restarts, a call on the bgworker's old connection may time out.
fn await_reconnection(db: &mut Db) {
    until("the store answers the bgworker", || {
        let probe = db.0.batch_execute("SELECT snowflake_counter_reserve('none', 1)");
        sqlstate(&probe.unwrap_err()) == "42704"
    });
}

/// Uses the first number of a counter of step 10, which leaves 29 in two ranges.
fn warm(db: &mut Db) {
    db.expect(NEXT, "1");
    db.wait_for("SELECT cached = 29 FROM snowflake_counters");
}

fn two_servers_and_32_connections_never_repeat(product: Product) {
    let store = StoreServer::new(product);
    let servers = [with_counter(store.member(), 1, 10), store.member().ready()];
    let lists = in_parallel(32, |n| {
        let mut db = servers[n % 2].db();
        let round = |round| {
            let taken = numbers(db.run("BEGIN"), 50);
            db.run(if (round + n) % 3 == 0 { "ROLLBACK" } else { "COMMIT" });
            taken
        };
        (0..20).flat_map(round).collect::<Vec<_>>()
    });
    assert_rising_and_distinct(&lists);
    servers[1].db().expect(
        "SELECT name, step, current_step > 1000, fetches < 20 FROM snowflake_counters",
        "c|10|t|t",
    );
    servers[1].db().refuses("SELECT snowflake_counter_create('c')", "42710");
}

fn a_step_of_one_orders_all_servers(product: Product) {
    let store = StoreServer::new(product);
    let servers = [with_counter(store.member(), 0, 1), store.member().ready()];
    let mut dbs = [servers[0].db(), servers[1].db()];
    let taken: Vec<i64> = (0..60).map(|n| dbs[n / 3 % 2].get(NEXT)).collect();
    assert_eq!(taken, (0..60).collect::<Vec<_>>());
    dbs[0].expect("SELECT snowflake_counter_reserve('c', 40)", "[60,100)");
    dbs[1].expect(NEXT, "100");
    assert_rising_and_distinct(&in_parallel(8, |n| numbers(&mut servers[n % 2].db(), 20)));
}

#[test]
fn waiters_for_a_step_of_one_share_a_fetch_in_the_order_of_their_calls() {
    let server = with_counter(own_store(), 1, 1);
    let mut admin = server.db();
    let bgworker = bgworker_pid(&mut admin);
    admin.await_event(bgworker, "SnowflakeWorkerMain");
    signal(bgworker, libc::SIGSTOP);
    let mut dbs: Vec<Db> = (0..8).map(|_| server.db()).collect();
    let taken: Vec<i64> = std::thread::scope(|scope| {
        let mut calls = vec![];
        for db in &mut dbs {
            let pid = db.pid();
            calls.push(scope.spawn(|| db.get(NEXT)));
            admin.await_event(pid, "SnowflakeCoordinator");
        }
        signal(bgworker, libc::SIGCONT);
        calls.into_iter().map(|call| call.join().unwrap()).collect()
    });
    assert_eq!(taken, [1, 2, 3, 4, 5, 6, 7, 8]);
    admin.expect("SELECT fetches, cached, current_step FROM snowflake_counters", "1|0|1");
}

fn crashes_leave_gaps_and_never_a_repeat(product: Product) {
    let mut store = StoreServer::new(product);
    let mut server = with_counter(store.member(), 1, 10);
    let mut all = numbers(&mut server.db(), 25);

    server.crash();
    server.start();
    all.extend(numbers(&mut server.db(), 25));
    assert!(all[25] > all[24] + 1);

    server.kill_backend(bgworker_pid(&mut server.db()));
    let mut db = server.db();
    all.extend(numbers(&mut db, 25));
    let bgworker = bgworker_pid(&mut db);
    all.extend(numbers(db.run(&format!("SELECT pg_terminate_backend({bgworker})")), 200));

    store.crash();
    store.start();
    server.restart();
    all.extend(numbers(&mut server.db(), 25));
    assert_rising(&all);
}

fn a_lost_reply_leaves_a_gap(product: Product) {
    let store = StoreServer::new(product);
    let proxy = Proxy::new(&store);
    let server = with_counter(Server::new().with("snowflake_id.coordinator", &proxy.url), 1, 1);
    let mut db = server.db();
    db.expect(NEXT, "1");
    proxy.lose_reply_to_next_write(true);
    db.expect(NEXT, "3");
}

fn without_the_store_the_cache_is_served_and_then_nothing(product: Product) {
    let mut store = StoreServer::new(product);
    let server = with_counter(store.member(), 1, 10);
    let mut db = server.db();
    warm(&mut db);
    store.crash();
    assert_eq!(drain(&mut db), ((2..=30).collect(), "08006".into()));
    db.refuses("SELECT snowflake_counter_create('d')", "08006");
    store.start();
    assert_eq!(after_recovery(&mut db), 31);
}

fn a_wiped_or_rolled_back_store_is_an_error(product: Product) {
    let mut store = StoreServer::new(product);
    store.snapshot("empty");
    let server = with_counter(store.member(), 1, 10);
    store.snapshot("fresh");
    let mut db = server.db();
    await_reconnection(&mut db);
    warm(&mut db);

    store.restore("fresh");
    await_reconnection(&mut db);
    assert_eq!(drain(&mut db), ((2..=30).collect(), "55000".into()));
    // Trying again must not walk the store forward until it looks right.
    for _ in 0..10 {
        assert_contains(&db.refuses(NEXT, "55000"), "gone back to 0");
    }
    db.expect("SELECT problem IS NOT NULL FROM snowflake_counters", "t");

    store.restore("empty");
    await_reconnection(&mut db);
    db.refuses(NEXT, "42704");
    db.refuses("SELECT snowflake_counter_reserve('c', 5)", "42704");
    db.run("SELECT snowflake_counter_create('c', 1000, 10)").expect(NEXT, "1000");
}

/// The bgworker itself is frozen, so that it reports no outage and every caller waits.
#[test]
fn a_cancelled_or_terminated_waiter_blocks_nobody() {
    let store = StoreServer::new(Product::Redis);
    let server = with_counter(store.member(), 1, 1);
    let (mut db, mut admin) = (server.db(), server.db());
    let (pid, bgworker) = (db.pid(), bgworker_pid(&mut admin));
    admin.await_event(bgworker, "SnowflakeWorkerMain");
    signal(bgworker, libc::SIGSTOP);
    // More waiters than the mailbox has places for.
    for _ in 0..70 {
        std::thread::scope(|scope| {
            scope.spawn(|| db.error(NEXT, "57014"));
            admin.await_event(pid, "SnowflakeCoordinator");
            admin.run(&format!("SELECT pg_cancel_backend({pid})"));
        });
    }
    std::thread::scope(|scope| {
        let mut doomed = server.db();
        let pid = doomed.pid();
        scope.spawn(move || doomed.0.batch_execute(NEXT).unwrap_err());
        admin.await_event(pid, "SnowflakeCoordinator");
        admin.expect(&format!("SELECT pg_terminate_backend({pid}, 30000)"), "t");
    });
    signal(bgworker, libc::SIGCONT);
    // A request that was left behind would have taken a number.
    db.expect(NEXT, "1");
}

#[test]
fn a_refused_reservation_does_not_stop_the_prefetch() {
    let server = with_counter(own_store(), 1, 1000);
    let mut db = server.db();
    db.expect(NEXT, "1");
    db.refuses(&format!("SELECT snowflake_counter_reserve('c', {})", i64::MAX), "2200H");
    db.expect("SELECT fetches, problem FROM snowflake_counters", "1|");
    numbers(&mut db, 500);
    db.wait_for("SELECT fetches = 2 FROM snowflake_counters");
}

fn the_last_bigint_is_the_last_number(product: Product) {
    let store = StoreServer::new(product);
    let server = with_counter(store.member(), i64::MAX - 14, 10);
    let mut db = server.db();
    db.refuses("SELECT snowflake_counter_reserve('c', 15)", "2200H");
    assert_eq!(drain(&mut db), ((i64::MAX - 14..=i64::MAX).collect(), "2200H".into()));
    db.refuses(NEXT, "2200H");
}

#[test]
fn another_clients_incr_never_collides_and_never_restarts_a_lost_counter() {
    let store = StoreServer::new(Product::Redis);
    let server = with_counter(store.member(), 1, 1);
    let incr = |times| store.redis_cli(&["-r", times, "INCR", "snowflake_id:counter:c"]);
    assert_rising_and_distinct(&in_parallel(2, |n| match n {
        0 => numbers(&mut server.db(), 300),
        _ => incr("600").lines().map(|line| line.parse().unwrap()).collect(),
    }));
    store.redis_cli(&["FLUSHALL"]);
    incr("1000");
    server.db().refuses(NEXT, "55000");
}

#[test]
fn a_server_can_be_its_own_store_even_for_a_transaction_that_rolls_back() {
    let mut server = own_store().ready();
    let mut db = server.db();
    db.run("BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT snowflake_counter_create('c', step => 10)");
    let mut all = numbers(&mut db, 5000);
    db.run("ROLLBACK");
    server.crash();
    server.start();

    server.db().run(
        "CREATE TABLE invoices (number bigint DEFAULT snowflake_counter_nextval('c'));
         CREATE ROLE clerk LOGIN; GRANT INSERT, SELECT ON invoices TO clerk",
    );
    let mut clerk = server.connect("clerk", "postgres");
    all.push(clerk.get("INSERT INTO invoices DEFAULT VALUES RETURNING number"));
    assert_rising(&all);
    clerk.refuses(&format!("BEGIN READ ONLY; {NEXT}"), "25006");
}

#[test]
fn names_and_arguments_have_stated_limits() {
    let server = own_store().ready();
    let mut db = server.db();
    for call in [
        "create('')",
        "create(repeat('é', 32))",
        "nextval(repeat('x', 1000000))",
        "create('c', -1)",
        "create('c', 1, 0)",
        "reserve('c', 0)",
    ] {
        db.refuses(&format!("SELECT snowflake_counter_{call}"), "22023");
    }
    let name = "repeat('é', 31) || ''''";
    db.run(&format!("SELECT snowflake_counter_create({name}, 7)"));
    db.run("CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0");
    let mut latin = server.connect("postgres", "latin");
    latin
        .run("CREATE EXTENSION snowflake_id")
        .expect(&format!("SELECT snowflake_counter_nextval({name})"), "7");
    db.expect(&format!("SELECT name = {name}, next_value FROM snowflake_counters"), "t|8");
}
