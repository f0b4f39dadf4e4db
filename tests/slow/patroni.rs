//! Switchovers and a failover in a real Patroni cluster of two, which keeps its state in ZooKeeper.

use postgres::NoTls;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::process::{self, Daemon, free_port, output};
use crate::support::server::from_environment;
use crate::support::stores::{Product, StoreServer};
use crate::support::{Db, assert_rising, eventually, until};

const NAMES: [&str; 2] = ["a", "b"];

struct Cluster {
    ports: [u16; 2],
    members: Vec<Daemon>,
    dir: TempDir,
}

impl Cluster {
    /// `parameters` go into the dynamic configuration, which all members share.
    fn new(store: &StoreServer, ports: [u16; 2], parameters: Value) -> Self {
        let dir = process::scratch();
        let start = |(name, port): (&str, u16)| {
            let (api, address) =
                (format!("127.0.0.1:{}", free_port()), format!("127.0.0.1:{port}"));
            let configuration = json!({
                "scope": "fleet",
                "name": name,
                "restapi": {"listen": api, "connect_address": api},
                "zookeeper": {"hosts": [format!("127.0.0.1:{}", store.port)]},
                "bootstrap": {
                    "dcs": {"loop_wait": 1, "ttl": 20, "retry_timeout": 5, "postgresql": {"parameters": parameters}},
                    "initdb": ["no-sync", {"auth": "trust"}],
                },
                "postgresql": {
                    "listen": address,
                    "connect_address": address,
                    "data_dir": dir.path().join(name),
                    "bin_dir": from_environment("SNOWFLAKE_BINDIR"),
                    "pgpass": dir.path().join(format!("{name}.pgpass")),
                    "authentication": {
                        "superuser": {"username": "postgres"},
                        "replication": {"username": "replicator"},
                    },
                    "parameters": {"unix_socket_directories": dir.path()},
                },
                "watchdog": {"mode": "off"},
            });
            let file = dir.path().join(format!("{name}.yml"));
            std::fs::write(&file, configuration.to_string()).unwrap();
            let mut patroni = process::command("/usr/bin/patroni", dir.path());
            Daemon::spawn(patroni.arg(file), &dir.path().join(format!("{name}.log")), libc::SIGTERM)
        };
        Self { ports, members: NAMES.into_iter().zip(ports).map(start).collect(), dir }
    }

    /// Which member takes writes, and a connection to it.
    fn primary(&self) -> (usize, Db) {
        let connect = |member: usize| {
            let port = self.ports[member];
            let options =
                format!("host=127.0.0.1 port={port} user=postgres target_session_attrs=read-write");
            Some((member, Db(postgres::Client::connect(&options, NoTls).ok()?)))
        };
        eventually("there is a primary", || connect(0).or_else(|| connect(1)))
    }

    /// Inserts on each of four primaries in turn, and returns their members and worker IDs.
    fn switch_back_and_forth(&self) -> Vec<(usize, i32)> {
        self.primary().1.run(
            "CREATE EXTENSION snowflake_id;
             CREATE TABLE t (id bigint PRIMARY KEY DEFAULT snowflake_nextval())",
        );
        let (mut ids, mut turns) = (vec![], vec![]);
        for _ in 0..4 {
            let (member, mut db) = self.primary();
            db.wait_for("SELECT ready FROM snowflake_status");
            ids.push(db.get("INSERT INTO t DEFAULT VALUES RETURNING id"));
            turns.push((member, db.get("SELECT snowflake_worker_id(snowflake_lastval())")));

            db.wait_for("SELECT state = 'streaming' FROM pg_stat_replication");
            until("the other member takes over", || {
                let mut control = process::command("/usr/bin/patronictl", self.dir.path());
                control.args([
                    "-c",
                    "a.yml",
                    "switchover",
                    "--force",
                    "--candidate",
                    NAMES[1 - member],
                ]);
                control.output().unwrap();
                self.primary().0 != member
            });
        }
        assert_rising(&ids);
        self.primary().1.expect("SELECT count(*) FROM t", "4");
        turns
    }
}

#[test]
fn with_a_map_each_member_has_its_own_worker_id() {
    let (store, ports) = (StoreServer::new(Product::ZooKeeper), [free_port(), free_port()]);
    let host = output(std::process::Command::new("uname").arg("-n"));
    let parameters = json!({
        "snowflake_id.worker_id_strategy": "map",
        "snowflake_id.worker_id_map": format!("{host}:{}=10, {host}:{}=11", ports[0], ports[1]),
    });
    for (member, worker) in Cluster::new(&store, ports, parameters).switch_back_and_forth() {
        assert_eq!(worker, [10, 11][member]);
    }
}

#[test]
fn with_a_lease_one_worker_id_serves_every_switchover() {
    let store = StoreServer::new(Product::ZooKeeper);
    let parameters = json!({
        "shared_preload_libraries": "snowflake_id",
        "snowflake_id.worker_id_strategy": "lease",
        "snowflake_id.coordinator": store.url(),
        "snowflake_id.lease_range": "700",
    });
    let turns =
        Cluster::new(&store, [free_port(), free_port()], parameters).switch_back_and_forth();
    assert!(turns.iter().all(|(_, worker)| *worker == 700));
}

#[test]
fn a_static_worker_id_follows_every_switchover_and_a_failover() {
    let store = StoreServer::new(Product::ZooKeeper);
    let cluster =
        Cluster::new(&store, [free_port(), free_port()], json!({"snowflake_id.worker_id": 5}));
    assert!(cluster.switch_back_and_forth().iter().all(|(_, worker)| *worker == 5));

    let (member, mut db) = cluster.primary();
    let before = db.id();
    db.wait_for("SELECT replay_lsn >= pg_current_wal_flush_lsn() FROM pg_stat_replication");
    let postmaster: i32 =
        db.get("SELECT split_part(pg_read_file('postmaster.pid'), E'\\n', 1)::int");
    cluster.members[member].signal(libc::SIGKILL);
    process::signal(postmaster, libc::SIGQUIT);
    crate::support::pause(10_000);
    let (next, mut db) = cluster.primary();
    assert_ne!(next, member);
    assert_rising(&[before, db.id()]);
}
