//! PgBouncer in front of one database, with a single server connection.

use postgres::NoTls;

use super::process::{self, Daemon};
use super::{Db, Server, eventually};

pub struct Pooler {
    pub port: u16,
    _daemon: Daemon,
}

impl Pooler {
    /// `mode` is `session` or `transaction`. Any client is let in as `postgres`.
    pub fn new(server: &Server, mode: &str) -> Self {
        let port = process::free_port();
        let settings = format!(
            "[databases]\npostgres = {}\n[pgbouncer]\nunix_socket_dir =\nlisten_addr = 127.0.0.1\n\
             listen_port = {port}\nauth_type = any\npool_mode = {mode}\ndefault_pool_size = 1\n\
             server_login_retry = 0\n",
            server.conninfo(),
        );
        let mut command = process::command("/usr/sbin/pgbouncer", server.dir());
        command.arg(server.file("pgbouncer.ini", settings));
        let _daemon = Daemon::spawn(&mut command, &server.path("pooler.log"), libc::SIGKILL);
        let pooler = Self { port, _daemon };
        pooler.db();
        pooler
    }

    pub fn url(&self) -> String {
        format!("postgresql://postgres@127.0.0.1:{}/postgres", self.port)
    }

    pub fn db(&self) -> Db {
        Db(eventually("the pooler listens", || postgres::Client::connect(&self.url(), NoTls).ok()))
    }
}
