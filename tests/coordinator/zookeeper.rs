//! ZooKeeper's access lists, and the manual's procedures for them.

use snowflake_id::coordinator::failure::Kind;
use snowflake_id::coordinator::store::{Key, Store};

use super::stores::{KEY, entry};
use crate::support::stores::{PASSWORD, Product, StoreServer, connect, failure_at};

/// The manual's `n`th block of zkCli commands, with our passwords.
fn procedure(n: usize) -> String {
    let mut blocks = include_str!("../../docs/coordinator.md").split("```zkcli\n").skip(1);
    let (lines, _) = blocks.nth(n).unwrap().split_once("```").unwrap();
    lines.replace("OLD", PASSWORD).replace("NEW", "n3w")
}

#[test]
fn the_password_changes_while_both_are_in_use() {
    let store = StoreServer::new(Product::ZooKeeper);
    let (old_url, new_url) = (store.url(), store.url().replace(PASSWORD, "n3w"));
    let (mut old, mut new) = (connect(&old_url), connect(&new_url));
    assert_eq!(old.compare_and_set(KEY, None, &entry(0)), Ok(true));
    assert!(failure_at(&new_url).is_outage());

    store.zk_cli(&procedure(0));
    let (by_old, by_new) = (Key::Counter("old"), Key::Counter("new"));
    assert_eq!(old.compare_and_set(by_old, None, &entry(0)), Ok(true));
    assert_eq!(new.compare_and_set(by_new, None, &entry(0)), Ok(true));
    assert_eq!(old.add(by_new, 1, &entry(0)), Ok(Some(1)));

    store.zk_cli(&procedure(1));
    assert!(failure_at(&old_url).is_outage());
    for key in [KEY, by_old, by_new] {
        assert!(new.add(key, 1, &entry(0)).unwrap().is_some());
    }
}

#[test]
fn two_fleets_share_a_parent_path_and_nothing_else() {
    let store = StoreServer::new(Product::ZooKeeper);
    let stranger =
        |name: &str| store.url().replace(&format!("fleet:{PASSWORD}"), &format!("{name}:pw"));
    let create = |url: &str| connect(url).compare_and_set(KEY, None, &entry(0));
    assert_eq!(create(&store.url()), Ok(true));
    assert_eq!(create(&(stranger("second") + "?namespace=second")), Ok(true));
    assert!(failure_at(&stranger("second")).is_outage());
    assert!(failure_at(&(store.url() + "?namespace=second")).is_outage());

    // As 0.1.0 made the path.
    store.zk_cli(&format!("addauth digest fleet:{PASSWORD}\nsetAcl /ids auth::cdrwa"));
    let third = stranger("third") + "?namespace=third";
    assert!(create(&third).is_err());
    store.zk_cli(&procedure(2));
    assert_eq!(create(&third), Ok(true));
}

#[test]
fn a_closed_node_is_no_outage() {
    let store = StoreServer::new(Product::ZooKeeper);
    let mut client = connect(&store.url());
    assert_eq!(client.compare_and_set(KEY, None, &entry(0)), Ok(true));
    store.zk_cli(&format!(
        "addauth digest fleet:{PASSWORD}\nsetAcl /ids/snowflake_id/counter/c world:anyone:r"
    ));
    assert_eq!(client.add(KEY, 1, &entry(0)).unwrap_err().kind, Kind::Rejected);
}
