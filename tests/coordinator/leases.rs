//! Leased worker IDs, on real clusters.

use std::sync::atomic::Ordering::SeqCst;

use snowflake_id::coordinator::store::{Entry, Key, Store};
use snowflake_id::id::WorkerId;

use crate::for_each_store;
use crate::support::proxy::Proxy;
use crate::support::stores::{Product, StoreServer, connect};
use crate::support::{
    Db, Server, assert_contains, assert_rising, assert_rising_and_distinct, eventually, in_parallel,
};

for_each_store!(
    servers_started_together_and_a_clone_get_distinct_ids,
    a_lagging_standby_promoted_beside_its_primary_shares_no_id,
    without_the_store_inserts_go_on_to_the_horizon_and_resume,
    a_full_range_is_an_error_until_a_lease_expires,
    a_frozen_holder_never_issues_what_its_successor_can,
    a_claim_whose_reply_was_lost_is_found_again,
    a_clean_restart_or_a_backends_crash_uses_up_no_worker_id,
    a_lease_in_a_later_format_is_passed_over,
);

fn holder(store: &StoreServer, range: &str, duration: &str) -> Server {
    let server = store.member().with("snowflake_id.worker_id_strategy", "lease");
    server.with("snowflake_id.lease_range", range).with("snowflake_id.lease_duration", duration)
}

fn worker_of(db: &mut Db) -> i32 {
    db.wait_for("SELECT ready FROM snowflake_status");
    eventually("there is a lease", || {
        db.try_get("SELECT snowflake_worker_id(snowflake_nextval())").ok()
    })
}

/// The horizon in the store, as the lowest ID that is not under it.
fn stored_horizon(store: &StoreServer, db: &mut Db, worker: i32) -> i64 {
    let (entry, _) =
        connect(&store.url()).read(Key::Lease(WorkerId(worker as u32))).unwrap().unwrap();
    db.get(&format!(
        "SELECT snowflake_min_id(timestamptz 'epoch' + {} * interval '1 ms')",
        entry.number
    ))
}

/// A time limit of the store may pass on a busy machine, so this tries again.
fn ids(db: &mut Db) -> Vec<i64> {
    eventually("IDs can be made", || db.try_ids(1000).ok())
}

fn servers_started_together_and_a_clone_get_distinct_ids(product: Product) {
    let store = StoreServer::new(product);
    let fleet: Vec<_> =
        (0..3).map(|_| std::sync::Mutex::new(holder(&store, " 512 - 515 ", "5min"))).collect();
    in_parallel(3, |n| fleet[n].lock().unwrap().start());
    let mut fleet: Vec<Server> =
        fleet.into_iter().map(|server| server.into_inner().unwrap()).collect();
    fleet.iter().for_each(|server| _ = server.db().run("CREATE EXTENSION snowflake_id"));
    fleet.push(fleet[0].backup(&[]).started());

    let mut workers: Vec<i32> = fleet.iter().map(|server| worker_of(&mut server.db())).collect();
    workers.sort();
    assert_eq!(workers, [512, 513, 514, 515]);
    assert_rising_and_distinct(&in_parallel(4, |n| fleet[n].db().ids(200_000)));
    let status = "SELECT worker_id_strategy, lease_expires_at - now() BETWEEN '3min' AND '6min' FROM snowflake_status";
    fleet[3].db().expect(status, "lease|t");
}

fn a_lagging_standby_promoted_beside_its_primary_shares_no_id(product: Product) {
    let store = StoreServer::new(product);
    let primary = holder(&store, "0-1", "5min").ready();
    let first = worker_of(&mut primary.db());
    let standby = primary.standby().with("primary_conninfo", "");
    standby.file("data/postgresql.auto.conf", "");
    let standby = standby.started();
    let mut db = standby.db();
    db.expect("SELECT ready, worker_id, lease_expires_at FROM snowflake_status", "f||");
    assert_eq!(connect(&store.url()).read(Key::Lease(WorkerId(1 - first as u32))), Ok(None));

    let unseen = primary.db().ids(200_000);
    db.expect("SELECT pg_promote()", "t");
    assert_eq!(worker_of(&mut db), 1 - first);
    let mut lists = in_parallel(2, |n| [&primary, &standby][n].db().ids(200_000));
    lists.push(unseen);
    assert_rising_and_distinct(&lists);
}

fn without_the_store_inserts_go_on_to_the_horizon_and_resume(product: Product) {
    let mut store = StoreServer::new(product);
    // The test moves the clock to the horizon, so that no step depends on speed.
    let server = holder(&store, "7", "1h").with_clock().ready();
    let mut db = server.db();
    let (mut all, mut clock) = (ids(&mut db), 0.0);
    for is_frozen in [false, true] {
        let horizon = stored_horizon(&store, &mut db, 7);
        if is_frozen {
            store.signal_all(libc::SIGSTOP)
        } else {
            store.crash()
        }
        server.set_clock(clock + 3000.0);
        db.wait_for("SELECT ready AND coordinator_problem IS NOT NULL FROM snowflake_status");
        all.extend(db.ids(1000));
        assert!(all[all.len() - 1] < horizon);

        clock += 3700.0;
        server.set_clock(clock);
        assert_contains(&db.refuses_ids("55000"), "no valid lease");
        if is_frozen {
            store.signal_all(libc::SIGCONT)
        } else {
            store.start()
        }
        all.extend(ids(&mut db));
    }
    assert_rising(&all);
}

fn a_full_range_is_an_error_until_a_lease_expires(product: Product) {
    let store = StoreServer::new(product);
    let mut first = holder(&store, "9-9", "1h").ready();
    let before = ids(&mut first.db());
    let second = holder(&store, "9-9", "1h").with_clock().ready();
    let mut db = second.db();
    first.crash();
    db.wait_for("SELECT problem ~ 'leased' FROM snowflake_status");
    assert_contains(&db.refuses_ids("55000"), "All worker IDs from 9 to 9 are leased");

    let horizon = stored_horizon(&store, &mut db, 9);
    second.set_clock(3700.0);
    assert_eq!(worker_of(&mut db), 9);
    second.set_clock(0.0);
    assert_rising(&[before, vec![horizon], db.ids(10)].concat());
}

fn a_frozen_holder_never_issues_what_its_successor_can(product: Product) {
    let store = StoreServer::new(product);
    for (worker, old_clock, new_clock) in [(0, 0.0, 0.0), (1, 0.0, 3600.0), (2, 3600.0, 0.0)] {
        let mut old = holder(&store, &worker.to_string(), "2s").with_clock();
        old.start_at(old_clock);
        let mut old_db = old.db();
        let mut old_ids = ids(old_db.run("CREATE EXTENSION snowflake_id"));
        old.signal_all(libc::SIGSTOP);

        let mut new = holder(&store, &worker.to_string(), "5h").with_clock();
        new.start_at(new_clock);
        let mut new_db = new.db();
        if new_clock < old_clock {
            new_db
                .run("CREATE EXTENSION snowflake_id")
                .wait_for("SELECT problem ~ 'leased' FROM snowflake_status");
            new.set_clock(old_clock + 10.0);
        }
        new_db
            .run("CREATE EXTENSION IF NOT EXISTS snowflake_id")
            .wait_for("SELECT ready FROM snowflake_status");
        // Only the lease's start now keeps the successor above the old holder.
        new.set_clock(-60.0);
        let new_ids = ids(&mut new_db);

        old.signal_all(libc::SIGCONT);
        old.set_clock(old_clock - 30.0);
        old_ids.extend(old_db.try_ids(1000).unwrap_or_default());
        old.set_clock(old_clock + 60.0);
        old_db.refuses_ids("55000");
        assert_rising(&[old_ids, new_ids].concat());
    }
}

fn a_claim_whose_reply_was_lost_is_found_again(product: Product) {
    let store = StoreServer::new(product);
    let proxy = Proxy::new(&store);
    proxy.lose_reply_to_next_write(false);
    let server = holder(&store, "3", "1h").with("snowflake_id.coordinator", &proxy.url).ready();
    assert_eq!(worker_of(&mut server.db()), 3);
    assert!(proxy.has_lost_it());
}

/// Writes another holder's claim over ours.
fn overwrite(store: &StoreServer, worker: i32, note: &str) {
    let (mut store, key) = (connect(&store.url()), Key::Lease(WorkerId(worker as u32)));
    let entry = Entry { number: 4_000_000_000_000, note: note.into() };
    crate::support::until("the claim is written", || {
        let version = store.read(key).unwrap().map(|(_, version)| version);
        store.compare_and_set(key, version, &entry).unwrap()
    });
}

#[test]
fn a_holder_whose_lease_is_taken_goes_on_rising_under_another_id() {
    let store = StoreServer::new(Product::Redis);
    overwrite(&store, 0, "v1 1 0");
    let server = holder(&store, "0-1", "1h").with_clock().ready();
    let mut dbs = [server.db(), server.db()];
    assert_eq!(worker_of(&mut dbs[0]), 1);

    // Behind the cursor, the clock leaves all these IDs in one tick, where a
    // lower worker ID would sort first.
    server.set_clock(-600.0);
    let mut all = vec![dbs[0].id(), dbs[1].id()];
    let settled = || server.db().get::<i64>("SELECT snowflake_settled_id()");
    let settled_before = settled();
    overwrite(&store, 1, "v1 1 0");
    store.redis_cli(&["DEL", "snowflake_id:lease:0"]);
    server.reload("snowflake_id.lease_duration", "3h");
    server.db().wait_for("SELECT worker_id = 0 FROM snowflake_status");
    let settled_between = settled();
    all.extend([dbs[0].run("BEGIN").id(), server.db().id(), dbs[1].id()]);
    assert_rising(&all);
    assert!([settled_before, settled_between].iter().all(|id| (all[1]..all[2]).contains(id)));
    assert_eq!(settled(), all[2] - 1);
    dbs[1].expect(
        "SELECT snowflake_worker_id(snowflake_lastval()), lead < '11min' FROM snowflake_status",
        "0|t",
    );
}

#[test]
fn a_permit_ends_at_the_horizon_although_the_mark_and_the_throttle_reach_further() {
    let mut store = StoreServer::new(Product::Redis);
    let server = holder(&store, "4", "1h").ready();
    let mut db = server.db();
    worker_of(&mut db);
    server.reload("snowflake_id.max_lead", "3h");
    let horizon = stored_horizon(&store, &mut db, 4);
    store.crash();
    db.run(&format!("SELECT snowflake_advance(snowflake_min_id(snowflake_timestamp({horizon}) - interval '2 ms'))"));
    assert_contains(&db.refuses("SELECT snowflake_batch(100000)", "55000"), "no valid lease");
    db.expect(
        &format!(
            "SELECT snowflake_timestamp({horizon}) - snowflake_timestamp(snowflake_lastval())"
        ),
        "00:00:00.001",
    );
}

#[test]
fn a_mark_beyond_the_horizon_extends_the_lease_first() {
    let store = StoreServer::new(Product::Redis);
    let server = holder(&store, "4", "5min").ready();
    let mut db = server.db();
    worker_of(&mut db);
    let id = db.run("SELECT snowflake_advance(snowflake_min_id(now() + '1h'))").id();
    assert!(id < stored_horizon(&store, &mut db, 4));
}

fn a_lease_in_a_later_format_is_passed_over(product: Product) {
    let store = StoreServer::new(product);
    (0..20).for_each(|worker| overwrite(&store, worker, "v2 1 0"));
    overwrite(&store, 20, "v1 1 0");
    let server = holder(&store, "0-20", "5min").ready();
    assert_contains(&server.db().refuses_ids("55000"), "not in format v1");

    assert_eq!(connect(&store.url()).remove(Key::Lease(WorkerId(20))), Ok(true));
    assert_eq!(worker_of(&mut server.db()), 20);
    assert_eq!(server.log().matches("passing over worker ID 7:").count(), 1);
}

/// The lease lasts an hour, so a worker ID that was used up would stop the test.
fn a_clean_restart_or_a_backends_crash_uses_up_no_worker_id(product: Product) {
    let store = StoreServer::new(product);
    let mut server = holder(&store, "700-700", "1h").ready();
    let mut all = ids(&mut server.db());
    for signal in [libc::SIGINT, libc::SIGTERM] {
        server.stop_with(signal);
        assert!(!server.log().contains("left to expire"));
        server.start();
        all.extend(ids(&mut server.db()));
    }
    // Only the horizon that was given back keeps a successor with a slow clock above these.
    server.db().run("SELECT snowflake_advance(snowflake_min_id(now() + '10min'))");
    all.extend(ids(&mut server.db()));
    server.stop();
    assert_eq!(server.log().matches("gave back worker ID 700").count(), 3);
    let mut successor = holder(&store, "700", "1h").with_clock();
    successor.start_at(620.0);
    successor
        .db()
        .run("CREATE EXTENSION snowflake_id")
        .wait_for("SELECT ready FROM snowflake_status");
    successor.set_clock(0.0);
    all.extend(ids(&mut successor.db()));

    let mut db = successor.db();
    let horizon = stored_horizon(&store, &mut db, 700);
    successor.kill_backend(db.pid());
    all.extend(ids(&mut successor.db()));
    assert_rising(&all);

    // What was granted before the crash is unknown, so that much is not given back.
    successor.restart();
    assert!(stored_horizon(&store, &mut successor.db(), 700) >= horizon);
}

#[test]
fn a_lease_that_was_given_back_is_the_last_resort_of_a_clock_that_is_behind() {
    let store = StoreServer::new(Product::Redis);
    let mut server = holder(&store, "5-5", "5min").with_clock().ready();
    let mut all = ids(&mut server.db());
    server.stop();
    server.start_at(-3600.0);
    all.extend(ids(&mut server.db()));
    server.stop();

    // This one has no mark that would keep it above those IDs.
    let mut other =
        holder(&store, "5-6", "5min").with("snowflake_id.max_clock_lag", "30min").with_clock();
    other.start_at(-3600.0);
    assert_eq!(worker_of(other.db().run("CREATE EXTENSION snowflake_id")), 6);
    other.crash();
    other.start();
    assert_contains(&other.db().refuses_ids("55000"), "from 5 to 6 are leased");
    other.reload("snowflake_id.max_clock_lag", "2h");
    assert_eq!(worker_of(&mut other.db()), 5);
    all.extend(ids(&mut other.db()));
    assert_rising(&all);
}

#[test]
fn after_a_crash_a_server_finds_its_own_lease_among_free_ones() {
    let store = StoreServer::new(Product::Redis);
    (0..100).filter(|n| *n != 50).for_each(|worker| overwrite(&store, worker, "v1 1 0"));
    let server = holder(&store, "0-99", "1h").ready();
    assert_eq!(worker_of(&mut server.db()), 50);
    for worker in (0..100).filter(|n| *n != 50) {
        connect(&store.url()).remove(Key::Lease(WorkerId(worker))).unwrap();
    }
    let mut db = server.db();
    server.kill_backend(db.pid());
    assert_eq!(worker_of(&mut server.db()), 50);
}

#[test]
fn a_shutdown_leaves_the_lease_to_a_frozen_store() {
    let store = StoreServer::new(Product::Redis);
    let mut server = holder(&store, "4", "1h").ready();
    worker_of(&mut server.db());
    store.signal_all(libc::SIGSTOP);
    server.stop();
    assert_contains(&server.log(), "left to expire: The store did not answer within 1s");
}

#[test]
fn a_repeated_sigterm_does_not_keep_the_lease_from_going_back() {
    let store = StoreServer::new(Product::Redis);
    let proxy = Proxy::new(&store);
    let mut server = holder(&store, "4", "1h").with("snowflake_id.coordinator", &proxy.url).ready();
    worker_of(&mut server.db());
    let bgworker = super::bgworker::bgworker_pid(&mut server.db());
    proxy.hangs.store(true, SeqCst);
    std::thread::scope(|scope| {
        scope.spawn(|| server.stop());
        crate::support::until("it is giving the lease back", || proxy.has_held.load(SeqCst));
        crate::support::process::signal(bgworker, libc::SIGTERM);
        crate::support::pause(50);
        proxy.hangs.store(false, SeqCst);
    });
    assert_contains(&server.log(), "gave back worker ID 4");
}
