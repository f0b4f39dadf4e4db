//! `snowflake_convert` and `snowflake_convert_check`.

mod check;
mod connections;
mod keys;
mod locks;
mod rebuild;
mod refusals;
mod report;
mod rights;
mod sizes;
mod stress;

use crate::support::Server;
use crate::support::process::output;

fn schema(server: &Server) -> String {
    let dump = output(server.client("pg_dump").arg("--schema-only"));
    dump.lines().filter(|line| !line.starts_with('\\')).collect::<Vec<_>>().join("\n")
}

/// The problems of one severity that the check reports for the table `t`.
fn problems(severity: &str) -> String {
    format!(
        "SELECT problem FROM snowflake_convert_check('t') WHERE severity = '{severity}' AND hint <> ''"
    )
}

/// Leaves a table `t` and a table `child` that refers to it, and nothing else.
const FRESH: &str = "
    DROP EXTENSION snowflake_id CASCADE; DROP SCHEMA public CASCADE; CREATE SCHEMA public;
    CREATE EXTENSION snowflake_id;
    CREATE TABLE t (id serial PRIMARY KEY); CREATE TABLE child (t int REFERENCES t)";
