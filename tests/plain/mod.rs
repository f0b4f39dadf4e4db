//! The plain edition, on a server without the library, as a role that is no superuser. Tests that
//! it shares with the library are declared with `both_editions!` in the other tiers.

mod copies;
mod extension;
mod faults;
mod feed;
mod parity;
pub mod pauses;
mod plan;
mod rights;
mod upgrade;

use crate::support::Server;

const INSERT: &str = "INSERT INTO t DEFAULT VALUES RETURNING id";

fn with_table(server: Server) -> Server {
    let server = server.ready();
    server.db().run("CREATE TABLE t (id bigint PRIMARY KEY DEFAULT snowflake_nextval())");
    server
}
