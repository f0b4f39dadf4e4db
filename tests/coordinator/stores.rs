//! What every store must do, and the ways to reach each.

use std::process::Command;

use snowflake_id::coordinator::failure::{Failure, Kind};
use snowflake_id::coordinator::store::{Entry, Key, Store};
use snowflake_id::id::WorkerId;

use crate::for_each_store;
use crate::support::process::{free_port, output, scratch};
use crate::support::proxy::Proxy;
use crate::support::stores::{
    PASSWORD, Product, StoreServer, connect, postgres_store, redis_server,
};
use crate::support::{Server, assert_contains, assert_rising_and_distinct, in_parallel, until};

const KEY: Key = Key::Counter("c");

for_each_store!(conforms, recovers_from_faults);

fn entry(number: i64) -> Entry {
    Entry { number, note: "v1 'é' x".into() }
}

fn failure_at(url: &str) -> Failure {
    connect(url).hazards().expect_err(url)
}

fn conforms(product: Product) {
    let server = StoreServer::new(product);
    let url = server.url();
    assert_eq!(connect(&url).hazards(), Ok(vec![]));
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
    let mut store = connect(url);
    assert_eq!(store.add(KEY, 1).unwrap_err().kind, Kind::Missing);
    assert_eq!(store.compare_and_set(KEY, None, &entry(-1)), Ok(true));
    assert_eq!(store.add(KEY, i64::MAX - 2), Ok(i64::MAX - 3));
    assert_eq!(store.add(KEY, 4).unwrap_err().kind, Kind::Exhausted);
    assert_eq!(store.add(KEY, 3), Ok(i64::MAX));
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
        assert_eq!(store.add(Key::Counter(name), 100), Ok(number + 100));
    }
}

fn concurrent_writes_are_atomic(url: &str) {
    let key = Key::Counter("contended");
    let created = in_parallel(4, |_| connect(url).compare_and_set(key, None, &entry(0)).unwrap());
    assert_eq!(created.iter().filter(|won| **won).count(), 1);
    let sums = in_parallel(4, |_| {
        let mut store = connect(url);
        (0..25).map(|_| store.add(key, 1).unwrap()).collect::<Vec<_>>()
    });
    assert_rising_and_distinct(&sums);
    assert_eq!(connect(url).add(key, 1), Ok(101));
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
    assert_eq!(store.add(KEY, 10), Ok(20));

    server.crash();
    assert_eq!(failure_at(&server.url()).kind, Kind::Unreachable);
    server.start();
    assert_eq!(store.add(KEY, 1), Ok(21));

    server.signal_all(libc::SIGSTOP);
    assert_eq!(store.read(KEY).unwrap_err().kind, Kind::Unreachable);
    server.signal_all(libc::SIGCONT);
    assert_eq!(store.add(KEY, 1), Ok(22));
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
        ("postgresql://127.0.0.1:1/db?password=hunter2@x", "percent-encoded"),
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
fn postgres_finds_the_writable_one_of_several_hosts() {
    let primary = postgres_store();
    let standby = primary.standby().with("listen_addresses", "127.0.0.1").started();
    let hosts = [free_port(), standby.port, primary.port].map(|port| format!("127.0.0.1:{port}"));
    let url = format!("postgres://fleet:{PASSWORD}@{}/fleet", hosts.join(", "));
    for n in 0..5 {
        assert_eq!(
            connect(&url).compare_and_set(Key::Lease(WorkerId(n)), None, &entry(1)),
            Ok(true)
        );
    }
    assert_eq!(connect(&url).hazards(), Ok(vec!["fsync is off".into()]));
}

#[test]
fn zookeeper_finds_the_live_one_of_several_hosts() {
    let server = StoreServer::new(Product::ZooKeeper);
    let url = server.url().replace('@', &format!("@127.0.0.1:{},", free_port()));
    for _ in 0..5 {
        assert_eq!(connect(&url).read(KEY), Ok(None));
    }
}

/// Makes `ca.pem` and `stranger.pem`, and `server.pem` for localhost from the first.
fn make_certificates(dir: &std::path::Path) {
    let openssl = |name: &str, rest: &[&str]| {
        let mut command: Command = crate::support::process::command("openssl", dir);
        command.args([
            "req",
            "-x509",
            "-nodes",
            "-newkey",
            "ec",
            "-pkeyopt",
            "ec_paramgen_curve:P-256",
        ]);
        command.args(["-subj", &format!("/CN={name}"), "-keyout", &format!("{name}.key")]);
        output(command.args(["-out", &format!("{name}.pem")]).args(rest));
    };
    openssl("ca", &[]);
    openssl("stranger", &[]);
    let leaf = ["-addext", "basicConstraints=CA:FALSE", "-addext", "subjectAltName=DNS:localhost"];
    openssl("server", &[&["-CA", "ca.pem", "-CAkey", "ca.key"], &leaf[..]].concat());
}

/// `url` names localhost and ends where an option may follow.
fn assert_checks_certificates(url: &str, dir: &std::path::Path) {
    let trusting = |name| format!("{url}sslrootcert={}/{name}.pem", dir.display());
    until("the store answers over TLS", || connect(&trusting("ca")).read(KEY) == Ok(None));
    for refused in
        [url.into(), trusting("stranger"), trusting("ca").replace("localhost", "127.0.0.1")]
    {
        assert_contains(&failure_at(&refused).detail, "certificate");
    }
}

#[test]
fn postgres_over_tls_checks_the_certificate_and_the_name() {
    let mut server: Server = postgres_store();
    let url = format!(
        "postgresql://fleet:{PASSWORD}@localhost:{}/fleet?sslmode=verify-full&",
        server.port
    );
    assert_contains(&failure_at(&url).detail, "does not support TLS");
    make_certificates(server.dir());
    server = server
        .with("ssl", "on")
        .with("ssl_cert_file", "../server.pem")
        .with("ssl_key_file", "../server.key");
    server.restart();
    assert_checks_certificates(&url, server.dir());
}

#[test]
fn redis_over_tls_checks_the_certificate_and_the_name() {
    let (dir, port) = (scratch(), free_port().to_string());
    make_certificates(dir.path());
    let files = [
        "--tls-cert-file",
        "server.pem",
        "--tls-key-file",
        "server.key",
        "--tls-auth-clients",
        "no",
    ];
    let _redis =
        redis_server(dir.path(), &[&["--port", "0", "--tls-port", &port], &files[..]].concat());
    assert_checks_certificates(&format!("rediss://:{PASSWORD}@localhost:{port}?"), dir.path());
}
