//! Redis as a store, as people set it up and connect to it.

use snowflake_id::coordinator::failure::Kind;
use snowflake_id::coordinator::store::{Key, Store};

use super::stores::{KEY, entry};
use crate::support::assert_contains;
use crate::support::certificates::{assert_checks_certificates, make_certificates};
use crate::support::process::{free_port, scratch};
use crate::support::stores::{PASSWORD, Product, StoreServer, connect, failure_at, redis_server};

#[test]
fn a_lone_word_before_the_host_is_a_password() {
    let store = StoreServer::new(Product::Redis);
    let url = |word: &str| format!("redis://{word}@127.0.0.1:{}", store.port);
    assert_eq!(connect(&url(PASSWORD)).read(KEY), Ok(None));
    assert!(!failure_at(&url("hunter2")).detail.contains("hunter2"));

    store.redis_cli(&["CONFIG", "SET", "requirepass", ""]);
    assert_eq!(connect(&url("default")).read(KEY), Ok(None));
}

#[test]
fn a_replica_shows_as_the_coordinators_problem() {
    let store = StoreServer::new(Product::Redis);
    store.redis_cli(&["REPLICAOF", "127.0.0.1", &free_port().to_string()]);
    let server = store.member().ready();
    server.db().wait_for("SELECT coordinator_problem ~ 'replica' FROM snowflake_status");
    store.redis_cli(&["REPLICAOF", "NO", "ONE"]);
    server.db().wait_for("SELECT coordinator_problem IS NULL FROM snowflake_status");
}

#[test]
fn the_manuals_acl_is_enough_and_a_refusal_concerns_one_entry() {
    let store = StoreServer::new(Product::Redis);
    let manual = include_str!("../../docs/coordinator.md");
    let acl = manual.lines().find(|line| line.starts_with("ACL SETUSER")).unwrap();
    assert_eq!(store.redis_cli(&acl.split(' ').collect::<Vec<_>>()), "OK");
    let url = format!("redis://fleet:secret@127.0.0.1:{}", store.port);
    let mut client = connect(&url);
    assert_eq!(client.check(), Ok(()));
    assert_eq!(client.compare_and_set(KEY, None, &entry(0)), Ok(true));
    assert_eq!(client.add(KEY, 1, &entry(0)), Ok(Some(1)));
    assert!(client.read(KEY).unwrap().is_some());
    assert_eq!(client.remove(KEY), Ok(true));

    store.redis_cli(&["LPUSH", "snowflake_id:counter:list", "x"]);
    store.redis_cli(&["ACL", "SETUSER", "fleet", "-del"]);
    let refusals = [
        client.add(Key::Counter("list"), 1, &entry(0)).unwrap_err(),
        client.remove(KEY).unwrap_err(),
        connect(&format!("{url}?namespace=other")).read(KEY).unwrap_err(),
    ];
    for refusal in refusals {
        assert_eq!(refusal.kind, Kind::Rejected, "{refusal:?}");
    }
    store.redis_cli(&["ACL", "SETUSER", "fleet", "-ping"]);
    assert_contains(&failure_at(&url).detail, "ping");
}

#[test]
fn tls_checks_the_certificate_and_the_name() {
    let (dir, port) = (scratch(), free_port());
    make_certificates(dir.path());
    let options = format!(
        "--port 0 --tls-port {port} --tls-cert-file server.pem --tls-key-file server.key \
         --tls-auth-clients no --appendonly yes --appendfsync always"
    );
    let _redis = redis_server(dir.path(), &options.split(' ').collect::<Vec<_>>());
    assert_checks_certificates(&format!("rediss://:{PASSWORD}@localhost:{port}?"), dir.path());
}
