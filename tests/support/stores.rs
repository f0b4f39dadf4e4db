//! A throwaway coordinator: PostgreSQL, Redis or ZooKeeper, on loopback, with a
//! password, and set up to keep what it acknowledges.

use std::fs;
use std::process::Command;

use snowflake_id::coordinator::connection::{Connection, Owner};
use snowflake_id::coordinator::failure::Failure;
use snowflake_id::coordinator::store::Store;
use tempfile::TempDir;

use super::process::{self, Daemon, output};
use super::server::packaged_file;
use super::{Server, until};

pub const PASSWORD: &str = "s3cret-Passw0rd";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Product {
    Postgres,
    Redis,
    ZooKeeper,
}

enum Process {
    Postgres(Server),
    Other(Option<Daemon>, TempDir),
}

pub struct StoreServer {
    pub product: Product,
    pub port: u16,
    process: Process,
}

/// Declares each `fn(Product)` as a test for each store.
#[macro_export]
macro_rules! for_each_store {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            use $crate::support::stores::Product;

            #[test]
            fn postgres() {
                super::$test(Product::Postgres);
            }

            #[test]
            fn redis() {
                super::$test(Product::Redis);
            }

            #[test]
            fn zookeeper() {
                super::$test(Product::ZooKeeper);
            }
        }
    )+};
}

pub fn connect(url: &str) -> Connection {
    Connection::new(url, Owner { may_go_on: || true, password: || Ok(None) })
}

#[track_caller]
pub fn failure_at(url: &str) -> Failure {
    connect(url).check().expect_err(url)
}

/// A new server, not yet started, that is its own coordinator.
pub fn own_store() -> Server {
    let server = Server::new();
    let (host, port) = (server.dir().display(), server.port);
    let url = format!("postgresql://postgres@/postgres?host={host}&port={port}");
    server.with("snowflake_id.coordinator", &url).with("fsync", "on")
}

/// A PostgreSQL server that takes the role `fleet` over TCP.
pub fn postgres_store() -> Server {
    let server =
        Server::new().with("listen_addresses", "127.0.0.1").not_preloaded().with("fsync", "on");
    server.file("data/pg_hba.conf", "local all all trust\nlocal replication all trust\nhost all all 127.0.0.1/32 scram-sha-256\n");
    let server = server.started();
    server
        .db()
        .run(&format!("CREATE ROLE fleet LOGIN PASSWORD '{PASSWORD}'"))
        .run("CREATE DATABASE fleet OWNER fleet");
    server
}

pub fn redis_server(dir: &std::path::Path, options: &[&str]) -> Daemon {
    let mut command = process::command("redis-server", dir);
    command.args(["--bind", "127.0.0.1", "--save", "", "--requirepass", PASSWORD]).args(options);
    Daemon::spawn(&mut command, &dir.join("log"), libc::SIGKILL)
}

fn java(dir: &std::path::Path, class: &str) -> Command {
    let mut java = process::command("java", dir);
    java.args(["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-cp"]);
    java.args([&packaged_file("libzookeeper-java", "/java/zookeeper.jar"), class]);
    java
}

impl StoreServer {
    pub fn new(product: Product) -> Self {
        if product == Product::Postgres {
            let server = postgres_store();
            return Self { product, port: server.port, process: Process::Postgres(server) };
        }
        let process = Process::Other(None, process::scratch());
        let mut store = Self { product, port: process::free_port(), process };
        store.start();
        store
    }

    pub fn url(&self) -> String {
        self.url_at(self.port)
    }

    /// For reaching it through a proxy.
    pub fn url_at(&self, port: u16) -> String {
        match self.product {
            Product::Postgres => format!("postgresql://fleet:{PASSWORD}@127.0.0.1:{port}/fleet"),
            Product::Redis => format!("redis://:{PASSWORD}@127.0.0.1:{port}"),
            Product::ZooKeeper => format!("zookeeper://fleet:{PASSWORD}@127.0.0.1:{port}/ids"),
        }
    }

    /// A new server that uses this store, not yet started.
    pub fn member(&self) -> Server {
        Server::new().with("snowflake_id.coordinator", &self.url())
    }

    pub fn start(&mut self) {
        let port = self.port.to_string();
        match &mut self.process {
            Process::Postgres(server) => server.start(),
            Process::Other(daemon, dir) if self.product == Product::Redis => {
                let durable = ["--appendonly", "yes", "--appendfsync", "always"];
                let options =
                    [&["--port", &port, "--appenddirname", "data"], &durable[..]].concat();
                *daemon = Some(redis_server(dir.path(), &options));
            }
            Process::Other(daemon, dir) => {
                let settings = "tickTime=2000\ndataDir=./data\nclientPortAddress=127.0.0.1\n\
                                admin.enableServer=false\nmaxClientCnxns=0\npreAllocSize=1024\n";
                fs::write(dir.path().join("zoo.cfg"), format!("{settings}clientPort={port}\n"))
                    .unwrap();
                let mut java = java(dir.path(), "org.apache.zookeeper.server.ZooKeeperServerMain");
                java.arg("./zoo.cfg");
                *daemon = Some(Daemon::spawn(&mut java, &dir.path().join("log"), libc::SIGKILL));
            }
        }
        let mut probe = connect(&self.url());
        until("the store answers", || probe.check().is_ok());
    }

    pub fn crash(&mut self) {
        match &mut self.process {
            Process::Postgres(server) => server.crash(),
            Process::Other(daemon, _) => *daemon = None,
        }
    }

    pub fn signal_all(&self, signal: i32) {
        match &self.process {
            Process::Postgres(server) => server.signal_all(signal),
            Process::Other(daemon, _) => daemon.as_ref().unwrap().signal_all(signal),
        }
    }

    /// Keeps a copy of the data as it is now.
    pub fn snapshot(&mut self, name: &str) {
        self.on_stopped_data(&["cp", "-a", "data", name]);
    }

    /// Goes back to a snapshot.
    pub fn restore(&mut self, name: &str) {
        self.on_stopped_data(&["sh", "-c", "rm -r data && cp -a \"$0\" data", name]);
    }

    pub fn redis_cli(&self, arguments: &[&str]) -> String {
        let mut cli = Command::new("redis-cli");
        cli.env("REDISCLI_AUTH", PASSWORD).args(["-h", "127.0.0.1", "-p", &self.port.to_string()]);
        output(cli.args(arguments))
    }

    /// Runs lines in ZooKeeper's own shell, and returns all that it prints.
    pub fn zk_cli(&self, lines: &str) -> String {
        let Process::Other(_, dir) = &self.process else { panic!("it is {:?}", self.product) };
        fs::write(dir.path().join("lines"), format!("{lines}\nquit\n")).unwrap();
        let mut shell = java(dir.path(), "org.apache.zookeeper.ZooKeeperMain");
        shell.args(["-server", &format!("127.0.0.1:{}", self.port)]);
        let done = shell.stdin(fs::File::open(dir.path().join("lines")).unwrap()).output().unwrap();
        String::from_utf8([done.stdout, done.stderr].concat()).unwrap()
    }

    /// The server of a PostgreSQL store.
    pub fn postgres(&self) -> &Server {
        let Process::Postgres(server) = &self.process else { panic!("it is {:?}", self.product) };
        server
    }

    fn on_stopped_data(&mut self, words: &[&str]) {
        self.crash();
        let dir = match &self.process {
            Process::Postgres(server) => server.dir(),
            Process::Other(_, dir) => dir.path(),
        };
        output(process::command(words[0], dir).args(&words[1..]));
        self.start();
    }
}
