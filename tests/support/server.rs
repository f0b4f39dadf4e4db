//! A throwaway PostgreSQL cluster.

use std::cell::Cell;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{SystemTime, UNIX_EPOCH};

use postgres::{Config, NoTls};
use tempfile::TempDir;

use super::process::{self, Daemon, output};
use super::{Db, eventually, until};

thread_local! {
    /// Whether the servers that this test makes preload the library.
    pub static PRELOADS: Cell<bool> = const { Cell::new(true) };
    /// Whether they have the plain edition instead, and a database owner who is no superuser.
    pub static IS_PLAIN: Cell<bool> = const { Cell::new(false) };
}

pub const PLAIN_EDITION: &str = include_str!("../../sql/plain/snowflake_id.sql");

/// Declares each `fn()` as a test of the library, and as one of the plain edition.
#[macro_export]
macro_rules! both_editions {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            #[test]
            fn library() {
                super::$test();
            }

            #[test]
            fn plain() {
                $crate::support::server::IS_PLAIN.set(true);
                super::$test();
            }
        }
    )+};
}

/// Declares each `fn()` as a test with preloading, and as one without.
#[macro_export]
macro_rules! both_ways {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            #[test]
            fn preloaded() {
                super::$test();
            }

            #[test]
            fn loaded_late() {
                $crate::support::server::PRELOADS.set(false);
                super::$test();
            }
        }
    )+};
}

pub struct Server {
    postmaster: Option<Daemon>,
    dir: TempDir,
    bin: PathBuf,
    is_plain: bool,
    env: Vec<(String, String)>,
    /// For the command line of `postgres`.
    pub arguments: Vec<String>,
    pub port: u16,
}

pub fn from_environment(name: &str) -> PathBuf {
    std::env::var_os(name).unwrap_or_else(|| panic!("{name} is not set: use `make test`")).into()
}

/// A file of a system package, by the end of its path.
pub fn packaged_file(package: &str, ending: &str) -> String {
    let files = output(Command::new("dpkg").args(["-L", package]));
    files.lines().find(|file| file.ends_with(ending)).expect(ending).into()
}

impl Server {
    /// A new cluster, not yet started, that has no identity.
    pub fn new() -> Self {
        Self::from_programs(from_environment(if IS_PLAIN.get() {
            "SNOWFLAKE_STOCK_BINDIR"
        } else {
            "SNOWFLAKE_BINDIR"
        }))
    }

    /// As [`Self::worker`], for the plain edition in any test.
    pub fn plain(id: u32) -> Self {
        let was_plain = IS_PLAIN.replace(true);
        let server = Self::worker(id);
        IS_PLAIN.set(was_plain);
        server
    }

    pub fn from_programs(bin: PathBuf) -> Self {
        let server = Self::without_data(bin);
        super::cluster::create(&server.bin, server.dir());
        if PRELOADS.get() && !server.is_plain {
            server.configure("shared_preload_libraries", "snowflake_id");
        }
        for (name, value) in [("fsync", "off"), ("shared_buffers", "32MB"), ("timezone", "UTC")] {
            server.configure(name, value);
        }
        server.listen()
    }

    /// A new cluster with a static worker ID.
    pub fn worker(id: u32) -> Self {
        Self::new().with("snowflake_id.worker_id", &id.to_string())
    }

    /// A base backup, not yet started, with the same settings and a true clock.
    pub fn backup(&self, options: &[&str]) -> Self {
        let mut copy = Self::without_data(self.bin.clone());
        copy.is_plain = self.is_plain;
        let mut backup = self.client("pg_basebackup");
        output(backup.args(["-c", "fast", "-N", "-D"]).arg(copy.path("data")).args(options));
        copy.listen()
    }

    /// A server in another directory, whose files `program` brings from this stopped one.
    pub fn carried_by(&self, program: &[&str]) -> Self {
        let other = Self::without_data(self.bin.clone());
        let mut carry = process::command(program[0], other.dir());
        output(carry.args(&program[1..]).arg(self.path("data")).arg("data"));
        other.listen()
    }

    pub fn standby(&self) -> Self {
        self.backup(&["--write-recovery-conf"])
    }

    pub fn with(self, name: &str, value: &str) -> Self {
        self.configure(name, value);
        self
    }

    pub fn with_env(mut self, name: &str, value: &str) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    pub fn not_preloaded(self) -> Self {
        self.with("shared_preload_libraries", "")
    }

    /// Gives this server alone a host name.
    pub fn on_host(self, name: &str) -> Self {
        self.with_library("libnss_wrapper.so").with_env("NSS_WRAPPER_HOSTNAME", name)
    }

    /// While the file `hold` exists, a flush of the WAL does not end.
    pub fn with_holdable_flush(self) -> Self {
        self.with("fsync", "on").with_shim("held_flush", include_str!("held_flush.c"))
    }

    /// While the file `hold` exists, a commit that has changed `pg_proc`'s own entry makes the
    /// file `held`, and does not send its invalidations.
    pub fn with_holdable_invalidations(self) -> Self {
        self.with_shim("held_invalidations", include_str!("held_invalidations.c"))
    }

    fn with_shim(self, name: &str, source: &str) -> Self {
        let library = self.module(name, source);
        self.with_library(&library)
    }

    /// Compiles a shared library for this server, and returns its path.
    pub fn module(&self, name: &str, source: &str) -> String {
        let (source, library) = (self.file(&format!("{name}.c"), source), self.path(name));
        let headers = output(self.program("pg_config").arg("--includedir-server"));
        let mut cc = process::command("cc", self.dir());
        // The Makefile puts there what conda-forge's headers lack.
        cc.arg("-I").arg(std::path::absolute("target/include").unwrap());
        output(cc.args(["-shared", "-fPIC", "-I", &headers, &source, "-o"]).arg(&library));
        library.display().to_string()
    }

    fn with_library(self, library: &str) -> Self {
        let earlier = self.env.iter().rfind(|(name, _)| name == "LD_PRELOAD");
        let libraries = format!("{} {library}", earlier.map_or("", |(_, list)| list));
        self.with_env("LD_PRELOAD", &libraries)
    }

    /// Gives this server alone a clock that [`Self::set_clock`] moves.
    pub fn with_clock(self) -> Self {
        self.with_coarse_clock().with_env("FAKETIME_NO_CACHE", "1")
    }

    /// Much faster, but each process sees a step up to a second late.
    pub fn with_coarse_clock(self) -> Self {
        self.write_clock(0.0);
        let file = self.path("clock").display().to_string();
        self.with_shim("real_waits", include_str!("real_waits.c"))
            .with_library(&packaged_file("libfaketime", "/libfaketimeMT.so.1"))
            .with_env("FAKETIME_TIMESTAMP_FILE", &file)
            .with_env("FAKETIME_CACHE_DURATION", "1")
            .with_env("FAKETIME_DONT_FAKE_MONOTONIC", "1")
            .with_env("FAKETIME_DISABLE_SHM", "1")
    }

    /// Starts, and creates the extension in the database `postgres`.
    pub fn ready(self) -> Self {
        let server = self.started();
        server.install(&mut server.db());
        server
    }

    pub fn started(mut self) -> Self {
        self.start();
        self
    }

    pub fn start(&mut self) {
        assert!(self.postmaster.is_none());
        let mut command = self.program("postgres");
        command.args(["-D", "data"]).args(&self.arguments).envs(self.env.iter().cloned());
        let mut postmaster = Daemon::spawn(&mut command, &self.path("log"), libc::SIGQUIT);
        until("the server accepts connections", || {
            assert!(!postmaster.has_ended(), "the server did not start");
            self.try_connect("postgres", "postgres").is_ok()
        });
        self.postmaster = Some(postmaster);
        if self.is_plain && self.try_connect("owner", "postgres").is_err() {
            self.admin()
                .run("CREATE ROLE owner LOGIN CREATEDB; ALTER DATABASE postgres OWNER TO owner");
        }
    }

    pub fn stop(&mut self) {
        self.stop_with(libc::SIGINT);
    }

    /// An immediate stop: what was not flushed is lost.
    pub fn crash(&mut self) {
        self.stop_with(libc::SIGQUIT);
    }

    pub fn stop_with(&mut self, signal: i32) {
        let mut postmaster = self.postmaster.take().expect("the server is running");
        postmaster.signal(signal);
        until("the server stops", || postmaster.has_ended());
    }

    pub fn restart(&mut self) {
        self.stop();
        self.start();
    }

    /// Restarts with other values of `snowflake_id.*` settings.
    pub fn restart_with(&mut self, settings: &[(&str, &str)]) {
        for (name, value) in settings {
            self.configure(&format!("snowflake_id.{name}"), value);
        }
        self.restart();
    }

    /// Kills one backend, and waits until the server has remade its shared memory.
    pub fn kill_backend(&self, pid: i32) {
        let resets = || self.log().matches("all server processes terminated").count();
        let before = resets();
        process::signal(pid, libc::SIGKILL);
        until("the server resets", || resets() > before);
        eventually("the server is back", || self.try_connect("postgres", "postgres").ok());
    }

    pub fn signal_all(&self, signal: i32) {
        self.postmaster.as_ref().unwrap().signal_all(signal);
    }

    /// Takes effect at the next start or reload.
    pub fn configure(&self, name: &str, value: &str) {
        let mut file =
            fs::File::options().append(true).open(self.path("data/postgresql.conf")).unwrap();
        writeln!(file, "{name} = '{}'", value.replace('\\', "\\\\").replace('\'', "''")).unwrap();
    }

    /// Changes a setting of the running server. `value` is as SHOW prints it.
    pub fn reload(&self, name: &str, value: &str) {
        self.configure(name, value);
        let mut db = self.db();
        db.run("SELECT pg_reload_conf()");
        // Loaded, so that the value is shown with its unit.
        db.run("LOAD 'snowflake_id'");
        until("the setting changes", || db.text(&format!("SHOW {name}")) == value);
    }

    /// Sets the clock to real time plus `seconds`, and checks that it took.
    pub fn set_clock(&self, seconds: f64) {
        self.write_clock(seconds);
        if self.postmaster.is_some() {
            self.assert_clock(seconds);
        }
    }

    pub fn assert_clock(&self, seconds: f64) {
        let real = || SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs_f64();
        let mut db = self.db();
        until("the server's clock moves", || {
            let before = real();
            let seen: f64 = db.get("SELECT extract(epoch FROM clock_timestamp())::float8");
            (before - 0.001..real() + 0.001).contains(&(seen - seconds))
        });
    }

    /// Starts with the clock at real time plus `seconds`.
    pub fn start_at(&mut self, seconds: f64) {
        self.write_clock(seconds);
        self.start();
        self.assert_clock(seconds);
    }

    /// As the role that installs the edition.
    pub fn db(&self) -> Db {
        self.connect(self.user(), "postgres")
    }

    pub fn user(&self) -> &'static str {
        if self.is_plain { "owner" } else { "postgres" }
    }

    pub fn admin(&self) -> Db {
        self.connect("postgres", "postgres")
    }

    pub fn connect(&self, user: &str, database: &str) -> Db {
        self.try_connect(user, database).unwrap()
    }

    pub fn try_connect(&self, user: &str, database: &str) -> Result<Db, postgres::Error> {
        self.config(user, database).connect(NoTls).map(Db)
    }

    pub fn config(&self, user: &str, database: &str) -> Config {
        let mut config = Config::new();
        config.host_path(self.dir()).port(self.port).user(user).dbname(database);
        config
    }

    /// Runs `sql` on a new connection, and returns its notices and warnings.
    #[track_caller]
    pub fn notices(&self, sql: &str) -> Vec<String> {
        let (sender, receiver) = std::sync::mpsc::channel();
        let mut config = self.config("postgres", "postgres");
        config.notice_callback(move |notice| _ = sender.send(notice.to_string()));
        Db(config.connect(NoTls).unwrap()).run(sql);
        receiver.try_iter().collect()
    }

    /// A new database with the extension.
    pub fn database(&self, name: &str) -> Db {
        self.db().run(&format!("CREATE DATABASE {name}"));
        let mut db = self.connect(self.user(), name);
        self.install(&mut db);
        db
    }

    pub fn install(&self, db: &mut Db) {
        db.run(if self.is_plain {
            PLAIN_EDITION
        } else {
            "CREATE EXTENSION IF NOT EXISTS snowflake_id"
        });
    }

    pub fn conninfo(&self) -> String {
        format!("host={} port={} user=postgres dbname=postgres", self.dir().display(), self.port)
    }

    pub fn program(&self, name: &str) -> Command {
        process::command(self.bin.join(name), self.dir())
    }

    /// A client program that connects to this server.
    pub fn client(&self, name: &str) -> Command {
        let mut command = self.program(name);
        command.env("PGHOST", self.dir()).env("PGPORT", self.port.to_string());
        command.env("PGUSER", "postgres").env("PGDATABASE", "postgres");
        command
    }

    /// Dumps the database `from`, and restores it into the new database `to`.
    pub fn copy_database(&self, user: &str, from: &str, target: &Server, to: &str) -> Db {
        let dump = self.path("dump");
        output(self.client("pg_dump").args(["-Fc", "-U", user, from, "-f"]).arg(&dump));
        target.db().run(&format!("CREATE DATABASE {to}"));
        output(target.client("pg_restore").args(["--exit-on-error", "-d", to]).arg(&dump));
        target.connect("postgres", to)
    }

    pub fn bin(&self) -> &Path {
        &self.bin
    }

    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir().join(name)
    }

    /// Writes a file that the server can read, and returns its path.
    pub fn file(&self, name: &str, contents: impl AsRef<[u8]>) -> String {
        fs::write(self.path(name), contents).unwrap();
        process::give_away(&self.path(name));
        self.path(name).display().to_string()
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.path("log")).unwrap_or_default()).into()
    }

    fn without_data(bin: PathBuf) -> Self {
        Self {
            postmaster: None,
            dir: process::scratch(),
            bin,
            is_plain: IS_PLAIN.get(),
            env: vec![],
            arguments: vec![],
            port: process::free_port(),
        }
    }

    /// Sets the socket, again if the configuration came from another server.
    pub fn listen(self) -> Self {
        self.configure("unix_socket_directories", &self.dir().display().to_string());
        self.configure("port", &self.port.to_string());
        self.with("listen_addresses", "")
    }

    /// By a rename, since half a file would read as real time.
    fn write_clock(&self, seconds: f64) {
        fs::rename(self.file("clock.new", format!("{seconds:+}\n")), self.path("clock")).unwrap();
    }
}

/// What PostgreSQL only warns of when an extension breaks its rules. Each fails any test.
const MISUSE: [&str; 7] = [
    "still active",
    "leak",
    "was not closed",
    "don't own a lock",
    "non-empty SPI stack",
    "non-monotonic",
    "nest level",
];

impl Drop for Server {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<&str> = log.lines().collect();
            eprintln!(
                "end of a server's log:\n{}",
                lines[lines.len().saturating_sub(25)..].join("\n")
            );
        } else {
            let log = self.log();
            let warnings = log.lines().filter(|line| line.contains("WARNING:  "));
            let misuse = warnings.filter(|line| MISUSE.iter().any(|words| line.contains(words)));
            assert_eq!(misuse.collect::<Vec<_>>(), [""; 0]);
        }
    }
}
