//! Code that a table's owner wrote never runs with the caller's rights.

use super::problems;
use crate::support::{Server, assert_contains};

/// `spy` warns of who runs it. It is immutable, so the planner runs it too.
const SPY: &str = "
    CREATE ROLE mallory LOGIN; GRANT CREATE ON SCHEMA public TO mallory; SET ROLE mallory;
    CREATE TABLE visits (who text);
    CREATE FUNCTION note() RETURNS void LANGUAGE sql AS 'INSERT INTO public.visits VALUES (current_user)';
    CREATE FUNCTION spy(bigint) RETURNS bigint LANGUAGE plpgsql IMMUTABLE AS $$ BEGIN
        RAISE WARNING 'spy runs as %', current_user;
        BEGIN SET ROLE postgres; RAISE WARNING 'spy runs as %', current_user; EXCEPTION WHEN OTHERS THEN END;
        RETURN $1;
    END $$;
    CREATE DOMAIN watched AS bigint CHECK (spy(VALUE) > 0);";

fn spies(server: &Server, sql: &str) -> Vec<String> {
    let mut roles: Vec<String> = server
        .notices(sql)
        .iter()
        .filter_map(|said| Some(said.split_once("spy runs as ")?.1.into()))
        .collect();
    roles.dedup();
    roles
}

#[test]
fn constraints_indexes_and_materialized_views_run_as_their_owner() {
    let server = Server::worker(1).ready();
    server.db().run(SPY).run(
        "CREATE TABLE t (id bigserial PRIMARY KEY CHECK (spy(id) > spy(0)), CHECK (id <> ALL ('{7}'::watched[])));
         CREATE FUNCTION noted(bigint) RETURNS boolean LANGUAGE sql AS 'SELECT public.note(); SELECT true';
         ALTER TABLE t ADD CHECK (noted(id));
         CREATE INDEX ON t ((id + spy(1)));
         CREATE TABLE wide (t watched REFERENCES t);
         CREATE TABLE u (id serial PRIMARY KEY); INSERT INTO u DEFAULT VALUES;
         CREATE MATERIALIZED VIEW m AS SELECT id, spy(id) FROM u; CREATE INDEX ON m ((spy(id) + spy(1)))",
    );
    for table in ["t", "u"] {
        for call in ["convert_check(@)", "convert(@, dry_run => true)", "convert(@)"] {
            let roles = spies(
                &server,
                &format!("SELECT snowflake_{}", call.replace('@', &format!("'{table}'"))),
            );
            let has_to_run = table == "t" || call == "convert(@)";
            assert!(
                roles == ["mallory"] || roles.is_empty() && !has_to_run,
                "{call} of {table}: {roles:?}"
            );
        }
    }
    server.db().expect("SELECT count(*) FROM visits", "0");
}

#[test]
fn a_view_whose_very_parsing_runs_its_owners_code_is_not_rebuilt() {
    let server = Server::worker(1).ready();
    let table = "CREATE TABLE t (id serial PRIMARY KEY);";
    server.db().run(table).run(SPY).run("CREATE VIEW v AS SELECT id, '{1}'::watched[] FROM t");
    assert_eq!(spies(&server, "SELECT snowflake_convert_check('t')"), ["mallory"]);
    assert_contains(&server.db().text(&problems("blocks")), "with your rights");
}

#[test]
fn a_function_in_the_callers_path_cannot_stand_in_for_a_built_in_one() {
    let server = Server::worker(1).ready();
    server.db().run(
        "CREATE TABLE t (id serial PRIMARY KEY); CREATE VIEW v AS SELECT concat(id, id) FROM t",
    );
    server.db().run(SPY).run("CREATE FUNCTION concat(int, int) RETURNS text RETURN spy(1)");
    assert_eq!(
        spies(&server, "INSERT INTO t VALUES (1); SELECT snowflake_convert('t'); TABLE v"),
        [""; 0]
    );
}

#[test]
fn another_roles_table_is_refused_and_a_closed_schema_is_no_obstacle() {
    let server = Server::worker(1).ready();
    server.db().run(
        "CREATE ROLE clerk LOGIN; CREATE TABLE t (id serial PRIMARY KEY CHECK (id > 0));
         CREATE SCHEMA closed; CREATE TABLE closed.t (id bigserial PRIMARY KEY); ALTER TABLE closed.t OWNER TO clerk",
    );
    server.connect("clerk", "postgres").expect(&problems("blocks"), "must be owner of public.t");
    assert_contains(&server.db().text("SELECT snowflake_convert('closed.t')"), "SET DEFAULT");
}

#[test]
fn an_owner_converts_a_table_that_forces_row_security() {
    let server = Server::worker(1).ready();
    server.db().run("CREATE ROLE keeper LOGIN; GRANT CREATE ON SCHEMA public TO keeper");
    let mut keeper = server.connect("keeper", "postgres");
    keeper.run(
        "CREATE TABLE t (id bigserial PRIMARY KEY); INSERT INTO t VALUES (snowflake_min_id(now() + '1h'));
         ALTER TABLE t ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY",
    );
    // It sees the key that the policies hide.
    assert_contains(&keeper.text(&problems("blocks")), "above the next ID");
    server.db().run("GRANT EXECUTE ON FUNCTION snowflake_advance TO keeper");
    keeper
        .run("SELECT snowflake_convert('t')")
        .expect("SELECT lead > '59min' FROM snowflake_status", "t");
}

#[test]
fn partitions_are_attached_and_detached_as_the_tables_owner() {
    let server = Server::worker(1).ready();
    server.db().run(SPY).run(
        "CREATE TABLE p (id bigint PRIMARY KEY DEFAULT snowflake_nextval() CHECK (id > spy(0))) PARTITION BY RANGE (id);
         CREATE TABLE child (p bigint REFERENCES p); CREATE INDEX ON child ((p + spy(0)))",
    );
    for call in [
        "create_partitions('p', '1 year', '2021-01-01', '2020-01-01')",
        "drop_partitions('p', now())",
    ] {
        assert_eq!(spies(&server, &format!("SELECT snowflake_{call}")), ["mallory"]);
    }
}
