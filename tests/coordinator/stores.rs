//! What every store must do.

use std::sync::atomic::Ordering::SeqCst;

use snowflake_id::coordinator::failure::Kind;
use snowflake_id::coordinator::store::{Entry, Key, Store};
use snowflake_id::id::WorkerId;

use crate::for_each_store;
use crate::support::process::free_port;
use crate::support::proxy::Proxy;
use crate::support::stores::{PASSWORD, Product, StoreServer, connect, failure_at};
use crate::support::{assert_contains, assert_rising_and_distinct, in_parallel, until};

pub const KEY: Key = Key::Counter("c");

for_each_store!(conforms, recovers_from_faults);

pub fn entry(number: i64) -> Entry {
    Entry { number, note: "v1 'é' x".into() }
}

fn conforms(product: Product) {
    let server = StoreServer::new(product);
    let url = server.url();
    assert_eq!(connect(&url).check(), Ok(()));
    compare_and_set_needs_the_present_version(&url);
    add_is_exact_and_never_creates_or_wraps(&url);
    any_name_is_its_own_key(&url);
    concurrent_writes_are_atomic(&url);

    let mut other_fleet = connect(&format!("{url}?Namespace=other"));
    assert_eq!(other_fleet.read(KEY), Ok(None));
    assert_eq!(other_fleet.compare_and_set(KEY, None, &entry(1)), Ok(true));

    for credentials in ["wr0ng", ""] {
        let refusal = connect(&url.replace(PASSWORD, credentials)).read(KEY).unwrap_err();
        assert!(refusal.is_outage() && !refusal.detail.contains("wr0ng"), "{refusal:?}");
    }
    let as_option =
        format!("{}?password={}", url.replace(PASSWORD, ""), PASSWORD.replace('-', "%2D"));
    assert!(
        connect(&as_option.replacen(&url[..3], &url[..3].to_uppercase(), 1))
            .read(KEY)
            .unwrap()
            .is_some()
    );
}

fn compare_and_set_needs_the_present_version(url: &str) {
    let (mut store, key) = (connect(url), Key::Lease(WorkerId(5)));
    assert_eq!(store.read(key), Ok(None));
    assert_eq!(store.compare_and_set(key, None, &entry(1)), Ok(true));
    assert_eq!(store.compare_and_set(key, None, &entry(2)), Ok(false));
    let (stored, version) = store.read(key).unwrap().unwrap();
    assert_eq!(stored, entry(1));
    assert_eq!(store.compare_and_set(key, Some(version), &entry(3)), Ok(true));
    assert_eq!(store.compare_and_set(key, Some(version), &entry(4)), Ok(false));
    assert_eq!(store.read(key).unwrap().unwrap().0, entry(3));
    assert_eq!(store.compare_and_set(Key::Counter("5"), Some(version), &entry(5)), Ok(false));
}

fn add_is_exact_and_never_creates_or_wraps(url: &str) {
    let (mut store, any) = (connect(url), entry(-1));
    assert_eq!(store.add(KEY, 1, &any), Ok(None));
    assert_eq!(store.compare_and_set(KEY, None, &entry(-1)), Ok(true));
    assert_eq!(store.add(KEY, 1, &entry(0)), Ok(None));
    assert_eq!(store.add(KEY, 100, &any), Ok(Some(99)));
    assert_eq!(store.add(KEY, 1, &entry(100)), Ok(None));
    assert_eq!(store.add(KEY, 1, &Entry { number: 0, note: "v1 7".into() }), Ok(None));
    assert_eq!(store.add(KEY, 1, &entry(99)), Ok(Some(100)));
    assert_eq!(store.add(KEY, i64::MAX - 103, &entry(99)), Ok(Some(i64::MAX - 3)));
    assert_eq!(store.add(KEY, 1, &entry(i64::MAX - 2)), Ok(None));
    assert_eq!(store.add(KEY, 4, &any), Ok(None));
    assert_eq!(store.add(KEY, 3, &any), Ok(Some(i64::MAX)));
    assert_eq!(store.read(KEY).unwrap().unwrap().0, entry(i64::MAX));
}

fn any_name_is_its_own_key(url: &str) {
    let mut store = connect(url);
    let names = [
        "a",
        "A",
        " a",
        ".",
        "..",
        "a/b",
        "a%2Fb",
        "a:b",
        "*",
        "'; --",
        "\\\"\r\n\u{1}",
        "発票🧾",
        "{a}",
    ];
    for (number, name) in (0..).zip(names) {
        assert_eq!(
            store.compare_and_set(Key::Counter(name), None, &entry(number)),
            Ok(true),
            "{name}"
        );
    }
    for (number, name) in (0..).zip(names) {
        let key = Key::Counter(name);
        assert_eq!(store.add(key, 100, &entry(0)), Ok(Some(number + 100)));
        assert_eq!([store.remove(key), store.remove(key)], [Ok(true), Ok(false)]);
        assert_eq!(store.read(key), Ok(None));
    }
}

fn concurrent_writes_are_atomic(url: &str) {
    let key = Key::Counter("contended");
    let created = in_parallel(4, |_| connect(url).compare_and_set(key, None, &entry(0)).unwrap());
    assert_eq!(created.iter().filter(|won| **won).count(), 1);
    let sums = in_parallel(4, |_| {
        let mut store = connect(url);
        (0..25).map(|_| store.add(key, 1, &entry(0)).unwrap().unwrap()).collect::<Vec<_>>()
    });
    assert_rising_and_distinct(&sums);
    assert_eq!(connect(url).add(key, 1, &entry(0)), Ok(Some(101)));
}

fn recovers_from_faults(product: Product) {
    let mut server = StoreServer::new(product);
    let proxy = Proxy::new(&server);
    let mut store = connect(&proxy.url);
    store.read(KEY).unwrap();

    proxy.lose_reply_to_next_write(false);
    assert_eq!(store.compare_and_set(KEY, None, &entry(0)).unwrap_err().kind, Kind::Unreachable);
    assert_eq!(store.read(KEY).unwrap().unwrap().0, entry(0));
    proxy.lose_reply_to_next_write(true);
    assert_eq!(store.add(KEY, 10, &entry(0)), Ok(Some(20)));

    server.crash();
    assert_eq!(failure_at(&server.url()).kind, Kind::Unreachable);
    server.start();
    assert_eq!(store.add(KEY, 1, &entry(0)), Ok(Some(21)));

    server.signal_all(libc::SIGSTOP);
    assert_eq!(store.read(KEY).unwrap_err().kind, Kind::Unreachable);
    server.signal_all(libc::SIGCONT);
    assert_eq!(store.add(KEY, 1, &entry(0)), Ok(Some(22)));
}

#[test]
fn a_bad_url_is_explained_without_being_quoted() {
    for (url, cause) in [
        ("hunter2@127.0.0.1", "no scheme"),
        ("mysql://u:hunter2@127.0.0.1", "must begin with"),
        ("redis://u:hunter2", "host[:port]"),
        ("redis://:hunter2@127.0.0.1:1,127.0.0.1:2", "one host"),
        ("redis://127.0.0.1:1?hunter2", "an option other than"),
        ("rediss://:hunter2@127.0.0.1:1/#insecure", "an option other than"),
        ("redis://127.0.0.1:1?sslrootcert=hunter2", "no TLS"),
        ("rediss://127.0.0.1:1?sslrootcert=/hunter2", "cannot be read"),
        ("postgresql://u:hunter2", "not valid"),
        ("postgresql://127.0.0.1:1/db?password=x&hunter2=", "not valid"),
        ("postgresql://127.0.0.1:1/db?sslmode=hunter2", "not valid"),
        ("host=127.0.0.1 port=hunter2", "not valid"),
        ("host=127.0.0.1 port=1 password=a hunter2", "needs 'quotes'"),
        ("Host=127.0.0.1 password=hunter2", "upper case"),
        ("redis://127.0.0.1:1?password=hunter2@x", "percent-encoded"),
        ("zookeeper://u:hunter2", "bad host"),
        ("zookeeper://127.0.0.1:1?namespace=hunter2/..", "namespace"),
        (&format!("redis://:{}@127.0.0.1:1", "hunter2".repeat(1000)), "4096 bytes"),
    ] {
        let failure = failure_at(url);
        assert_eq!(failure.kind, Kind::Misconfigured, "{url}");
        assert_contains(&failure.detail, cause);
        assert!(!failure.detail.contains("hunter2"));
    }
}

#[test]
fn a_host_that_hangs_is_left_for_one_that_works() {
    for product in [Product::Postgres, Product::ZooKeeper] {
        let server = StoreServer::new(product);
        let proxies = [Proxy::new(&server), Proxy::new(&server)];
        let first_hosts = format!("@127.0.0.1:{},127.0.0.1:{},", free_port(), proxies[0].port);
        let mut store = connect(&proxies[1].url.replace('@', &first_hosts));

        proxies[0].hangs.store(true, SeqCst);
        assert_eq!(store.compare_and_set(KEY, None, &entry(0)), Ok(true));
        let tries = proxies[0].connections.load(SeqCst);
        until("the connection is closed", || store.close_if_old().is_none());
        assert_eq!(store.add(KEY, 1, &entry(0)), Ok(Some(1)));
        assert_eq!(proxies[0].connections.load(SeqCst), tries, "it did not stay");

        // This one hangs in the middle of a call.
        proxies[0].hangs.store(false, SeqCst);
        proxies[1].hangs.store(true, SeqCst);
        assert_eq!(store.add(KEY, 1, &entry(0)), Ok(Some(2)));
        proxies[1].hangs.store(false, SeqCst);
    }
}
