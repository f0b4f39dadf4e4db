//! What each release stored, written here byte for byte with each store's own client.

use zookeeper_client::{Acls, Client, CreateMode};

use super::releases::{RELEASES, Release};
use crate::for_each_store;
use crate::support::stores::{PASSWORD, Product, StoreServer};
use crate::support::{Server, assert_contains};

for_each_store!(leases_and_counters_of_every_release_are_read);

#[test]
fn the_mark_of_every_release_is_read() {
    for Release { mark, .. } in RELEASES {
        let mut server = Server::worker(1).with("snowflake_id.max_clock_lag", "-1").ready();
        server.db().run(&format!("SELECT setval('snowflake_internal.high_water', {mark})"));
        server
            .db()
            .expect("SELECT snowflake_timestamp(snowflake_nextval())", "2065-01-24 05:20:00+00");
        server.restart_with(&[("layout", "discord")]);
        assert_contains(&server.db().refuses_ids("55000"), "another layout");
    }
}

#[test]
fn the_claim_of_every_release_is_read() {
    for claim in RELEASES.iter().filter_map(|release| release.claim) {
        let mut server = Server::worker(1).ready();
        server.file("data/snowflake_id.claim", claim);
        assert_contains(&server.db().refuses_ids("55000"), "is a copy");
        server.file("data/snowflake_id.claim", claim.replace("worker 1", "worker 2"));
        server.restart();
        server.db().id();
    }
}

fn leases_and_counters_of_every_release_are_read(product: Product) {
    RELEASES.iter().for_each(|release| assert_entries_are_read(release, product));
}

fn assert_entries_are_read(release: &Release, product: Product) {
    let store = StoreServer::new(product);
    for (kind, name, number, note) in release.entries {
        match product {
            Product::Postgres => _ = store.postgres().connect("fleet", "fleet").run(&format!(
                "CREATE SCHEMA IF NOT EXISTS snowflake_coordinator;
                 CREATE TABLE IF NOT EXISTS snowflake_coordinator.entries (
                     namespace text, kind text, name text, number bigint NOT NULL, note text NOT NULL,
                     version bigint NOT NULL, PRIMARY KEY (namespace, kind, name));
                 INSERT INTO snowflake_coordinator.entries
                 VALUES ('snowflake_id', '{kind}', '{name}', {number}, '{note}', 1)"
            )),
            Product::Redis => {
                store.redis_cli(&["SET", &format!("snowflake_id:{kind}:{name}"), &number.to_string()]);
                let hash = format!("snowflake_id:{kind}-meta:{name}");
                store.redis_cli(&["HSET", &hash, "note", note, "version", "1"]);
            }
            Product::ZooKeeper => tokio::runtime::Runtime::new().unwrap().block_on(async {
                let connector = Client::connector().with_auth("digest", format!("fleet:{PASSWORD}").as_bytes());
                let client = connector.connect(&format!("127.0.0.1:{}", store.port)).await.unwrap();
                let options = CreateMode::Persistent.with_acls(Acls::creator_all());
                let folder = format!("/ids/snowflake_id/{kind}");
                client.mkdir(&folder, &options).await.unwrap();
                let (path, data) = (format!("{folder}/{name}"), format!("{number} {note}"));
                client.create(&path, data.as_bytes(), &options).await.unwrap();
            }),
        }
    }
    let server = store.member().with("snowflake_id.worker_id_strategy", "lease");
    let server = server.with("snowflake_id.lease_range", "6-7").ready();
    let mut db = server.db();
    db.wait_for("SELECT ready FROM snowflake_status");
    db.expect("SELECT snowflake_worker_id(snowflake_nextval())", "7");
    db.expect("SELECT snowflake_counter_nextval('invoices')", "42000");
    db.expect("SELECT step FROM snowflake_counters", "500");
}
