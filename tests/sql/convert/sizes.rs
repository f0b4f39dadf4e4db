//! No size of input restarts the server. Each case runs under a memory limit of 1 GB.

use super::{FRESH, problems};
use crate::support::process::output;
use crate::support::{Db, Server, assert_contains};

fn limited(server: &Server) -> Db {
    let mut db = server.db();
    let pid = db.run(FRESH).run("SET statement_timeout = '60s'").pid().to_string();
    let mut prlimit = crate::support::process::command("prlimit", server.dir());
    output(prlimit.args(["--as=1073741824", "--pid", &pid]));
    db
}

#[test]
fn large_functions_are_searched_or_passed_over() {
    let server = Server::worker(1).ready();
    let mut db = limited(&server);
    let doubling: Vec<_> =
        (1..30).map(|n| format!("a{} AS (SELECT a{n}.*, a{n}.* FROM a{n})", n + 1)).collect();
    db.run(&format!(
        "SET check_function_bodies = off;
         CREATE FUNCTION doubling() RETURNS int LANGUAGE sql AS 'WITH a1 AS (SELECT * FROM t), {} TABLE a30'",
        doubling.join(", ")
    ));
    for (name, count) in [("long", 500_000), ("longer", 5_000_000)] {
        db.gexec(&format!(
            "SELECT format('CREATE FUNCTION {name}() RETURNS int LANGUAGE sql AS %L', repeat('TABLE t;  ', {count}))"
        ));
    }
    let report = db.text(&problems("breaks"));
    assert_contains(&report, "narrow type: public.doubling(), public.long()");
    assert_contains(&report, "public.longer() was not examined");
}

#[test]
fn what_is_too_complex_is_reported_and_the_rest_examined() {
    let server = Server::worker(1).ready();
    let mut db = limited(&server);
    db.run("CREATE FUNCTION f0(x bigint) RETURNS bigint RETURN x");
    for level in 1..=8 {
        let calls = vec![format!("f{}(x)", level - 1); 10].join(", ");
        db.run(&format!(
            "CREATE FUNCTION f{level}(x bigint) RETURNS bigint RETURN coalesce({calls})"
        ));
    }
    let arms = vec!["SELECT id::bigint::int FROM t"; 1000].join(" UNION ALL ");
    db.run(&format!("CREATE VIEW deep AS SELECT f8(id) FROM t; CREATE VIEW wide AS {arms}"));
    let report = db.text(&problems("breaks"));
    assert_contains(&report, "view public.deep was not examined");
    assert_contains(&report, "would not fit view public.wide");
}

#[test]
fn large_arguments_and_too_many_locks_are_refused_at_once() {
    let server = Server::worker(1)
        .with("max_connections", "10")
        .with("max_locks_per_transaction", "10")
        .ready();
    let mut db = limited(&server);
    db.refuses("SELECT snowflake_widen_script(array_fill(NULL::text, ARRAY[40000000]))", "22023");
    db.refuses("SELECT snowflake_widen_script(ARRAY[repeat('x', 200000000)])", "22023");

    db.run("CREATE TABLE p (id bigint PRIMARY KEY DEFAULT snowflake_nextval()) PARTITION BY RANGE (id)");
    let year = "SELECT snowflake_create_partitions('p', '1 hour', now() + '1 year')";
    assert_contains(&db.refuses(year, "53200"), "set max_locks_per_transaction to");
    // More keys than the server has room to lock.
    db.gexec("SELECT format('CREATE TABLE r%s (id serial, t int REFERENCES t)', n) FROM generate_series(1, 1500) n");
    db.expect("SELECT count(used) FROM snowflake_keys", "1501");
    db.refuses("SELECT snowflake_widen_script('{t.id}', online => false)", "53200");
    db.refuses("SELECT snowflake_convert('t')", "53200");
}

#[test]
fn another_tenants_functions_are_left_alone() {
    let server = Server::worker(1).ready();
    let mut db = server.db();
    for tenant in ["a", "b"] {
        db.run(&format!(
            "CREATE SCHEMA {tenant}; CREATE TABLE {tenant}.orders (id serial PRIMARY KEY);
             CREATE FUNCTION {tenant}.f(n int) RETURNS void LANGUAGE plpgsql AS 'BEGIN DELETE FROM orders; END'"
        ));
    }
    let all = db.text("SELECT problem FROM snowflake_convert_check('a.orders'); SELECT snowflake_convert('a.orders')");
    assert!(all.contains("a.f(") && !all.contains("b.f("), "{all}");
}
