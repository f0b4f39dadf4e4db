//! PostgreSQL as a store, as people set it up and connect to it.

use std::fs::{Permissions, set_permissions};
use std::os::unix::fs::PermissionsExt;

use snowflake_id::coordinator::failure::Kind;
use snowflake_id::coordinator::store::{Key, Store};
use snowflake_id::id::WorkerId;

use super::stores::{KEY, entry};
use crate::support::certificates::{
    assert_checks_certificates, certificate, make_certificates, problem_with_system_authority,
};
use crate::support::pooler::Pooler;
use crate::support::process::free_port;
use crate::support::stores::{PASSWORD, connect, failure_at, postgres_store};
use crate::support::{Server, assert_contains, eventually};

fn url(server: &Server) -> String {
    format!("postgresql://fleet:{PASSWORD}@localhost:{}/fleet", server.port)
}

fn with_tls(server: Server, name: &str) -> Server {
    let mut server = server
        .with("ssl", "on")
        .with("ssl_cert_file", &format!("../{name}.pem"))
        .with("ssl_key_file", &format!("../{name}.key"));
    server.restart();
    server
}

#[track_caller]
fn assert_works(url: &str) {
    assert_eq!(connect(url).read(KEY), Ok(None), "{url}");
}

#[test]
fn behind_a_pooler_writes_are_durable_and_no_setting_leaks() {
    let store = Server::new()
        .with("fsync", "on")
        .with("synchronous_commit", "off")
        .with("wal_writer_delay", "10s");
    let mut store = store.with("default_transaction_isolation", "serializable").started();
    let pooler = Pooler::new(&store, "transaction");
    let settings = "SELECT name, setting FROM pg_settings WHERE name !~ '^(application|plpgsql)'";
    let before = pooler.db().text(settings);

    let mut client = connect(&pooler.url());
    assert_eq!(client.compare_and_set(KEY, None, &entry(0)), Ok(true));
    pooler.db().expect(settings, &before);
    // As if the pooler had handed us another session.
    pooler.db().run("DISCARD ALL");
    assert_eq!(client.add(KEY, 10, &entry(0)), Ok(Some(10)));
    pooler.db().expect(settings, &before);

    store.crash();
    store.start();
    store.db().expect("SELECT number FROM snowflake_coordinator.entries", "10");
}

#[test]
fn an_add_is_durable_and_runs_no_operator_of_another_role() {
    let mut store =
        postgres_store().with("synchronous_commit", "off").with("wal_writer_delay", "10s");
    store.restart();
    let mut dba = store.connect("postgres", "fleet");
    dba.run(
        "SET synchronous_commit = on; ALTER DATABASE fleet SET search_path = public, pg_catalog",
    );
    let operators = [
        ("+", "int8", "int8"),
        (">=", "int8", "bool"),
        ("<=", "int8", "bool"),
        ("=", "text", "bool"),
    ];
    for (n, (name, operand, result)) in operators.into_iter().enumerate() {
        dba.run(&format!(
            "CREATE FUNCTION trap_{n}({operand}, {operand}) RETURNS {result} LANGUAGE plpgsql
                 AS $$BEGIN RAISE 'trapped'; END$$;
             CREATE OPERATOR {name} (FUNCTION = trap_{n}, LEFTARG = {operand}, RIGHTARG = {operand})"
        ));
    }

    let mut client = connect(&url(&store));
    assert_eq!(client.compare_and_set(KEY, None, &entry(0)), Ok(true));
    assert_eq!(client.add(KEY, 8, &entry(0)), Ok(Some(8)));
    store.crash();
    store.start();
    assert_eq!(connect(&url(&store)).read(KEY).unwrap().unwrap().0, entry(8));
}

#[test]
fn an_add_waits_for_another_whatever_the_default_isolation() {
    let store = postgres_store();
    let (url, mut dba) = (url(&store), store.connect("postgres", "fleet"));
    dba.run("ALTER ROLE fleet SET default_transaction_isolation = serializable");
    assert_eq!(connect(&url).compare_and_set(KEY, None, &entry(0)), Ok(true));
    dba.run("BEGIN; UPDATE snowflake_coordinator.entries SET number = 5");
    std::thread::scope(|scope| {
        let add = scope.spawn(|| connect(&url).add(KEY, 1, &entry(0)));
        dba.wait_for("SELECT bool_or(NOT granted) FROM pg_locks");
        dba.run("COMMIT");
        assert_eq!(add.join().unwrap(), Ok(Some(6)));
    });
}

#[test]
fn a_commit_that_stops_waiting_for_its_standby_is_a_lost_reply() {
    let store = postgres_store().with("client_min_messages", "error");
    assert_eq!(connect(&url(&store)).compare_and_set(KEY, None, &entry(0)), Ok(true));
    store.reload("synchronous_standby_names", "absent");
    let mut admin = store.db();
    let url = url(&store);
    let ends = ["pg_cancel_backend", "pg_terminate_backend"];
    for (worker, end) in (0..4).zip(ends.into_iter().cycle()) {
        let write = || match worker {
            0 | 1 => connect(&url).compare_and_set(Key::Lease(WorkerId(worker)), None, &entry(0)),
            _ => connect(&url).add(KEY, 1, &entry(0)).map(|sum| sum.is_some()),
        };
        let failure = std::thread::scope(|scope| {
            let write = scope.spawn(write);
            admin.wait_for(&format!(
                "SELECT {end}(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
            ));
            write.join().unwrap().unwrap_err()
        });
        assert_eq!(failure.kind, Kind::Unreachable);
        assert!(!failure.detail.contains("did not answer"), "{failure:?}");
    }
}

#[test]
fn one_counters_error_leaves_the_others_and_the_lease_alone() {
    let store = postgres_store();
    store.db().run("CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0 OWNER fleet");
    let url =
        url(&store).replace(&format!("{}/fleet", store.port), &format!("{}/latin", store.port));
    let server = Server::new().with("snowflake_id.coordinator", &url);
    let server = server.with("snowflake_id.worker_id_strategy", "lease").ready();
    let mut db = server.db();
    db.run("SELECT snowflake_counter_create(name, 1, 1) FROM unnest('{é,locked}'::text[]) name");

    let mut dba = store.connect("postgres", "latin");
    dba.run("REVOKE DELETE ON snowflake_coordinator.entries FROM fleet");
    dba.run("BEGIN; SELECT FROM snowflake_coordinator.entries WHERE name = 'locked' FOR UPDATE");
    let calls = [
        ("create('顧客')", "LATIN1"),
        ("nextval('顧客')", "LATIN1"),
        ("nextval('locked')", "lock timeout"),
        ("drop('é')", "permission denied"),
    ];
    for (number, (call, cause)) in (1..).zip(calls) {
        assert_contains(&db.refuses(&format!("SELECT snowflake_counter_{call}"), "55000"), cause);
        db.expect(
            "SELECT snowflake_counter_nextval('é'), ready, coordinator_problem FROM snowflake_status",
            &format!("{number}|t|"),
        );
    }
}

#[test]
fn it_finds_the_writable_one_of_several_hosts() {
    let primary = postgres_store();
    let standby = primary.standby().with("listen_addresses", "127.0.0.1").started();
    let [dead, standby, primary] = [free_port(), standby.port, primary.port];
    let ip = "127.0.0.1";
    let forms = [
        format!("postgres://fleet:{PASSWORD}@{ip}:{dead}, {ip}:{standby}, {ip}:{primary}/fleet"),
        format!(
            "postgres://fleet:{PASSWORD}@/fleet?host={ip}&port={standby}&host={ip}&port={primary}"
        ),
        format!("host={ip},localhost port={standby},{primary} user=fleet password={PASSWORD}"),
    ];
    for (worker, url) in (0..).zip(&forms) {
        let key = Key::Lease(WorkerId(worker));
        assert_eq!(connect(url).compare_and_set(key, None, &entry(1)), Ok(true), "{url}");
    }
}

#[test]
fn a_store_without_fsync_or_with_an_unlogged_table_is_refused() {
    let store = postgres_store();
    assert_works(&url(&store));
    store.connect("fleet", "fleet").run("ALTER TABLE snowflake_coordinator.entries SET UNLOGGED");
    store.reload("fsync", "off");
    let failure = connect(&url(&store)).read(Key::Counter("c")).unwrap_err();
    assert_contains(failure.public_detail(), "fsync is off and the table is unlogged");
}

#[test]
fn it_takes_the_forms_and_options_of_libpq_and_of_0_1_0() {
    let store = postgres_store();
    let (port, socket) = (store.port, store.dir().display());
    for options in [
        "sslmode=prefer",
        "SSLMODE=Allow",
        "sslmode=disable&gssencmode=disable&connect_timeout=10&sslcompression=0",
        "application_name=me@corp&options=-c%20work_mem%3D8MB",
        "options=-c work_mem=8MB&keepalives_retries=3&tcp_user_timeout=5",
        "load_balance_hosts=random&sslnegotiation=postgres&target_session_attrs=any",
    ] {
        assert_works(&format!("{}?{options}", url(&store)));
    }
    assert_works(&format!("postgresql:///fleet?host={socket}&port={port}&user=fleet"));
    assert_works(&format!("postgresql://fleet@{}:{port}", socket.to_string().replace('/', "%2F")));

    let keywords = format!(" hostaddr = 127.0.0.1  port={port} user=fleet password='{PASSWORD}'");
    assert_works(&keywords);
    let mut other = connect(&format!("application_name='a namespace' {keywords} namespace=other"));
    assert_eq!(other.compare_and_set(KEY, None, &entry(1)), Ok(true));
    assert_works(&keywords);
    assert!(connect(&(url(&store) + "?namespace=other")).read(KEY).unwrap().is_some());
}

#[test]
fn the_bgworker_takes_a_pgpass_file_and_a_client_certificate() {
    let store = postgres_store().with("ssl_ca_file", "../ca.pem");
    let dir = store.dir().display().to_string();
    make_certificates(store.dir());
    certificate(store.dir(), "fleet", "-CA ca.pem -CAkey ca.key");
    store.file(
        "data/pg_hba.conf",
        "local all all trust\nhostssl fleet all 127.0.0.1/32 cert\nhost all all 127.0.0.1/32 scram-sha-256\n",
    );
    let store = with_tls(store.with("log_connections", "on"), "server");
    store.db().run("GRANT CREATE ON DATABASE postgres TO fleet");
    let pgpass = store.file(".pgpass", format!("localhost:*:*:fleet:{PASSWORD}\n"));
    set_permissions(&pgpass, Permissions::from_mode(0o600)).unwrap();

    let server = format!("host=localhost port={} user=fleet", store.port);
    for (home, options) in [
        (&*dir, "dbname=postgres".into()),
        ("/nonexistent", format!("dbname=postgres passfile={pgpass}")),
        (
            "/nonexistent",
            format!("sslrootcert={dir}/ca.pem sslcert={dir}/fleet.pem sslkey={dir}/fleet.key"),
        ),
    ] {
        let member = Server::new().with("snowflake_id.coordinator", &format!("{server} {options}"));
        let member = member.with_env("HOME", home);
        // Before 15, libpq finds the home directory in the password database alone.
        let is_old = home == dir && store.db().major() < 15;
        let member = if is_old { member.with_env("PGPASSFILE", &pgpass) } else { member }.ready();
        member.db().refuses("SELECT snowflake_counter_nextval('none')", "42704");
    }
    eventually("the log has it", || store.log().find("method=cert"));
}

#[test]
fn require_checks_the_certificate_and_the_name() {
    let store = postgres_store();
    let url = url(&store);
    assert_contains(&failure_at(&format!("{url}?sslmode=require")).detail, "does not support SSL");
    make_certificates(store.dir());
    let store = with_tls(store, "server");
    for mode in ["require", "verify-full"] {
        assert_checks_certificates(&format!("{url}?sslmode={mode}&"), store.dir());
    }
}

#[test]
fn a_self_signed_certificate_and_channel_binding_work() {
    let store = postgres_store();
    let url = url(&store);
    assert_contains(&failure_at(&format!("{url}?channel_binding=require")).detail, "binding");
    certificate(store.dir(), "localhost", "");
    let store = with_tls(store, "localhost");
    assert_works(&format!("{url}?channel_binding=require"));
    assert_works(&format!("{url}?sslrootcert={}", store.path("localhost.pem").display()));
}

#[test]
fn a_password_that_the_store_echoes_is_hidden() {
    let store = postgres_store();
    let failure = failure_at(&format!("{}_{PASSWORD}", url(&store)));
    assert_contains(&failure.detail, "database \"fleet_***\" does not exist");
}

#[test]
fn with_the_systems_authorities_the_host_is_always_checked() {
    let store = postgres_store();
    make_certificates(store.dir());
    let store = with_tls(store, "server");
    let [ca, stranger] = ["ca.pem", "stranger.pem"].map(|name| store.path(name));
    let (by_name, by_address) = (url(&store), url(&store).replace("localhost", "127.0.0.1"));
    for options in [
        "sslmode=verify-ca",
        "sslmode=verify-ca&sslrootcert=system",
        "sslmode=prefer&sslrootcert=system",
    ] {
        assert_eq!(problem_with_system_authority(&format!("{by_name}?{options}"), &ca), "");
        let problem = problem_with_system_authority(&format!("{by_address}?{options}"), &ca);
        assert_contains(&problem, "does not match host name");
    }

    store.file(
        "services",
        format!(
            "[own]\nsslrootcert={}\n[other]\nsslrootcert={}\n[strict]\nsslmode=require\n",
            ca.display(),
            stranger.display()
        ),
    );
    assert_eq!(
        problem_with_system_authority(
            &format!("{by_address}?sslmode=verify-ca&service=own"),
            &stranger
        ),
        ""
    );
    let problem =
        problem_with_system_authority(&format!("{by_name}?sslmode=require&service=other"), &ca);
    assert_contains(&problem, "certificate verify failed");
    for (service, authority) in [("strict", &stranger), ("other", &ca)] {
        let problem =
            problem_with_system_authority(&format!("{by_name}?service={service}"), authority);
        assert_contains(&problem, "certificate verify failed");
    }
    assert_eq!(problem_with_system_authority(&format!("{by_name}?service=strict"), &ca), "");
}
