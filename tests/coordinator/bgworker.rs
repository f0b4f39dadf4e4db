//! The bgworker's life, and what it says in the log.

use std::io::Read;
use std::net::TcpListener;

use crate::for_each_store;
use crate::support::process::free_port;
use crate::support::stores::{PASSWORD, Product, StoreServer, own_store};
use crate::support::{Db, Server, assert_contains, assert_rising, eventually, until};

const BGWORKER: &str = "FROM pg_stat_activity WHERE backend_type = 'snowflake_id coordinator'";

for_each_store!(a_wrong_password_is_explained_without_being_shown);

pub fn bgworker_pid(db: &mut Db) -> i32 {
    eventually("the bgworker runs", || db.try_get(&format!("SELECT pid {BGWORKER}")).ok())
}

fn leasing(store: &StoreServer) -> Server {
    store.member().with("snowflake_id.worker_id_strategy", "lease")
}

#[test]
fn without_a_coordinator_there_is_no_bgworker_and_no_counter() {
    let server = Server::worker(1).ready();
    let mut db = server.db();
    db.expect(
        &format!("SELECT count(*), (SELECT count(*) FROM snowflake_counters) {BGWORKER}"),
        "0|0",
    );
    assert_contains(
        &db.refuses("SELECT snowflake_counter_nextval('c')", "55000"),
        "coordinator is not set",
    );
}

#[test]
fn the_bgworker_comes_back_after_termination_and_after_a_crash() {
    let store = StoreServer::new(Product::Redis);
    let server = leasing(&store).with("snowflake_id.lease_duration", "1s").ready();
    let mut db = server.db();
    let (first, pid) = (db.id(), bgworker_pid(&mut db));
    db.run(&format!("SELECT pg_terminate_backend({pid})"));
    until("there is a new bgworker", || bgworker_pid(&mut db) != pid);
    db.wait_for(&format!(
        "SELECT lease_expires_at > snowflake_timestamp({first}) + '2s' FROM snowflake_status"
    ));
    let second = db.id();
    assert!(!server.log().contains("gave back"));
    db.expect(&format!("SELECT snowflake_worker_id({first}) = snowflake_worker_id({second})"), "t");

    server.kill_backend(bgworker_pid(&mut db));
    assert_rising(&[first, second, server.db().id()]);
}

#[test]
fn a_call_to_a_frozen_store_does_not_hold_up_a_shutdown() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("redis://{}", silent.local_addr().unwrap());
    let mut server = Server::new()
        .with("snowflake_id.coordinator", &url)
        .with("log_min_messages", "debug1")
        .started();
    // Its first byte shows that the bgworker is inside a call.
    let (mut call, _) = silent.accept().unwrap();
    call.read_exact(&mut [0]).unwrap();
    server.stop();
    assert_contains(&server.log(), "was given up");
    assert_contains(&server.log(), "database system is shut down");
}

#[test]
fn a_smart_shutdown_ends_although_the_server_is_its_own_store() {
    let server = own_store().with("snowflake_id.worker_id_strategy", "lease");
    let mut server = server.with("snowflake_id.lease_duration", "1s").ready();
    server.db().id();
    server.stop_with(libc::SIGTERM);
    assert_contains(&server.log(), "database system is shut down");
}

fn a_wrong_password_is_explained_without_being_shown(product: Product) {
    let store = StoreServer::new(product);
    leasing(&store).ready().db().id();
    let server = leasing(&store)
        .with("snowflake_id.coordinator", &store.url().replace(PASSWORD, "hunter2"))
        .ready();
    let mut db = server.db();
    let lease = db.refuses_ids("55000");
    assert_contains(&lease.to_lowercase(), "password");
    let said = [
        lease,
        db.refuses("SELECT snowflake_counter_nextval('c')", "08006"),
        db.text("TABLE snowflake_status"),
    ];
    assert!(!(said.concat() + &server.log()).contains("hunter2"));

    server.reload(
        "snowflake_id.coordinator_password_file",
        &server.file("password", format!("{PASSWORD}\r\n")),
    );
    db.wait_for("SELECT ready AND coordinator_problem IS NULL FROM snowflake_status");
}

#[test]
fn only_the_log_names_the_stores_host_and_port_in_any_language() {
    let port = free_port();
    let server =
        Server::new().with("snowflake_id.coordinator", &format!("host=127.0.0.1 port={port}"));
    let server = server.with("lc_messages", "C.UTF-8").with_env("LANGUAGE", "de").ready();
    let mut db = server.db();
    let sentence = "No connection to the store could be made. The log has the cause.";
    assert_eq!(db.error("SELECT snowflake_counter_nextval('c')", "08006").detail(), Some(sentence));
    db.expect("SELECT coordinator_problem FROM snowflake_status", sentence);
    let is_cause = |line: &str| {
        line.contains("snowflake_id: coordinator:") && line.contains(&port.to_string())
    };
    until("the log has the cause", || server.log().lines().any(is_cause));
}

#[test]
fn a_wrong_url_is_explained_without_being_shown() {
    let server = Server::new().with("snowflake_id.worker_id_strategy", "lease");
    let server = server.with("snowflake_id.coordinator", "reddis://:hunter2@127.0.0.1:1").ready();
    assert_contains(&server.db().refuses_ids("55000"), "must begin with");
    server.db().refuses("SELECT snowflake_counter_nextval('c')", "55000");
    assert!(!server.log().contains("hunter2"));
}

#[test]
fn a_redis_that_can_lose_writes_is_refused_until_that_is_corrected() {
    let store = StoreServer::new(Product::Redis);
    let mut server = leasing(&store).ready();
    server.db().run("SELECT snowflake_counter_create('c', 1, 1)");
    for (name, bad, good) in [
        ("appendonly", "no", "yes"),
        ("appendfsync", "everysec", "always"),
        ("no-appendfsync-on-rewrite", "yes", "no"),
        ("maxmemory-policy", "allkeys-lru", "noeviction"),
    ] {
        store.redis_cli(&["CONFIG", "SET", name, bad]);
        server.restart();
        let (mut db, cause) = (server.db(), format!("{name} is {bad}"));
        assert_contains(&db.refuses_ids("55000"), &cause);
        assert_contains(&db.refuses("SELECT snowflake_counter_nextval('c')", "55000"), &cause);
        assert_contains(&db.text("SELECT coordinator_problem FROM snowflake_status"), &cause);
        store.redis_cli(&["CONFIG", "SET", name, good]);
        db.wait_for("SELECT ready AND snowflake_counter_nextval('c') > 0 FROM snowflake_status");
    }
}

#[test]
fn a_store_that_becomes_forgetful_is_noticed_and_one_that_does_not_tell_is_used() {
    let store = StoreServer::new(Product::Redis);
    let server = store.member().ready();
    let mut db = server.db();
    db.run("SELECT snowflake_counter_create('c', 1, 1)");
    store.redis_cli(&["CONFIG", "SET", "appendonly", "no"]);
    until("it is refused", || db.try_get::<i64>("SELECT snowflake_counter_nextval('c')").is_err());
    store.redis_cli(&["ACL", "SETUSER", "default", "-config"]);
    db.wait_for("SELECT snowflake_counter_nextval('c') > 0");
}
