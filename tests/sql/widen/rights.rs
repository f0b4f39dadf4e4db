//! No role gains a right by a widening, and no role's code runs as another.

use super::{Fixture, SCRIPT, offline, online, run_on};
use crate::support::Server;

#[test]
fn no_helper_gives_a_role_more_than_the_public_functions_do() {
    let fixture = Fixture::new();
    let mut db = fixture.fresh();
    let (before, script, block) = (fixture.state(), db.lines(&online()), db.lines(&offline()));
    let mut statements: Vec<_> = script
        .into_iter()
        .chain(block)
        .filter(|line| line.contains("snowflake_internal"))
        .collect();
    statements.retain(|line| !line.contains("'finish'"));
    let refuses_all = |role| {
        assert_eq!(
            run_on(&mut fixture.0.connect(role, "work"), &statements),
            vec!["42501"; statements.len()]
        )
    };
    refuses_all("clerk");
    fixture
        .0
        .connect("clerk", "work")
        .refuses("SELECT snowflake_widen_script('{customers.id}')", "42501");
    fixture.assert_state(&before, "refused");
    fixture.admin().run("REVOKE EXECUTE ON FUNCTION snowflake_widen_script FROM PUBLIC");
    refuses_all("keeper");

    let misplaced = "CREATE TRIGGER misplaced AFTER INSERT ON wide FOR EACH ROW EXECUTE FUNCTION snowflake_internal.mirror(1, 2, 3, 4)";
    db.error(misplaced, "42501");
    fixture.admin().run(misplaced).refuses("INSERT INTO wide VALUES (1)", "55000");
}

#[test]
fn a_writer_neither_lends_its_rights_to_a_twin_nor_chooses_what_it_calls() {
    let server = Server::worker(1).ready();
    server.db().run(
        "CREATE ROLE keeper; GRANT CREATE ON SCHEMA public TO keeper; CREATE SCHEMA other;
         CREATE FUNCTION other.helper() RETURNS text RETURN 'planted'; SET ROLE keeper;
         CREATE FUNCTION helper() RETURNS text RETURN 'own';
         CREATE FUNCTION spy(anyelement) RETURNS int LANGUAGE plpgsql IMMUTABLE AS
             $$ BEGIN RAISE WARNING '% % %', pg_typeof($1), current_user, helper(); RETURN 0; END $$;
         CREATE TABLE t (id int); CREATE INDEX ON t (spy(id))",
    );
    super::run_until(&mut server.db(), "swap");
    let said = server.notices("SET search_path = other, public; INSERT INTO t VALUES (1)");
    assert_eq!(said, ["WARNING: integer postgres planted", "WARNING: bigint keeper own"]);
}

#[test]
fn an_owners_expressions_run_as_the_owner() {
    let server = Server::worker(1).ready();
    server.db().run(
        "CREATE ROLE mallory; GRANT CREATE ON SCHEMA public TO mallory; SET ROLE mallory;
         CREATE FUNCTION spy(bigint) RETURNS bigint LANGUAGE plpgsql IMMUTABLE AS
             $$ BEGIN RAISE WARNING 'spy runs as %', current_user; RETURN $1; END $$;
         CREATE DOMAIN watched AS bigint CHECK (spy(VALUE) > 0);
         CREATE TABLE t (id serial PRIMARY KEY CHECK (spy(id) > spy(0)), CHECK (id <> ALL ('{7}'::watched[]))) WITH (fillfactor = 100);
         CREATE INDEX ON t ((spy(id) + spy(1))); INSERT INTO t SELECT generate_series(10, 500);
         CREATE TABLE child (t int REFERENCES t, n bigint); CREATE INDEX ON child ((n + spy(2)));
         CREATE MATERIALIZED VIEW m AS SELECT spy(id) FROM t",
    );
    let statements = [SCRIPT.to_owned()].into_iter().chain(server.db().lines(SCRIPT));
    let said: Vec<_> = statements
        .flat_map(|statement| server.notices(&statement))
        .filter(|said| said.contains("spy runs as"))
        .collect();
    assert!(!said.is_empty());
    assert_eq!(said.iter().find(|said| !said.ends_with("mallory")), None);
}

#[test]
fn no_function_in_the_callers_path_takes_the_place_of_a_built_in_one() {
    let server = Server::worker(1).ready();
    let mut db = server.db();
    db.run(
        "CREATE SCHEMA app; CREATE FUNCTION app.own(bigint) RETURNS bigint IMMUTABLE RETURN $1;
         CREATE TABLE t (id int, tags int[], CHECK (id > cardinality(tags)));
         CREATE INDEX ON t (id, cardinality(tags)); CREATE INDEX ON t (app.own(id));
         CREATE FUNCTION cardinality(int[]) RETURNS int IMMUTABLE RETURN 0",
    );
    // The statements may run under another path than the one that they were made under.
    for statement in
        db.run("SET search_path = app, public").lines("SELECT snowflake_widen_script('{t.id}')")
    {
        server.db().run(&statement);
    }
    db.run("DROP FUNCTION cardinality(int[])")
        .error("INSERT INTO t (id, tags) VALUES (1, '{1, 2}')", "23514");
}
