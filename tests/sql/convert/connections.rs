//! Connections that are open go on after a conversion.

use super::problems;
use crate::support::{Server, assert_contains};

const FUNCTIONS: &str = "
    CREATE TABLE t (id serial PRIMARY KEY); CREATE VIEW v AS TABLE t; CREATE TABLE log (id bigint);
    CREATE FUNCTION logged() RETURNS trigger LANGUAGE plpgsql COST 7.5 AS 'BEGIN INSERT INTO log VALUES (NEW.id); RETURN NEW; END';
    CREATE TRIGGER logged BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION logged();
    CREATE FUNCTION last() RETURNS bigint LANGUAGE plpgsql AS 'DECLARE r record; BEGIN SELECT * INTO r FROM v; RETURN r.id; END';
    CREATE PROCEDURE again() LANGUAGE plpgsql AS $$ DECLARE r record; BEGIN EXECUTE 'TABLE t' INTO r; PERFORM r.id; END $$";

const USE: &str = "INSERT INTO t DEFAULT VALUES; SELECT last(); CALL again()";

#[test]
fn functions_are_compiled_again_after_any_kind_of_widening() {
    let server = Server::worker(1).ready();
    for (name, script) in [
        ("converted", "SELECT 'SELECT snowflake_convert(''t'')'"),
        ("online", "SELECT snowflake_widen_script('{t.id}')"),
        ("offline", "SELECT snowflake_widen_script('{t.id}', online => false)"),
    ] {
        let (mut db, mut open) = (server.database(name), server.connect("postgres", name));
        open.run(FUNCTIONS).run(USE);
        db.gexec(script);
        open.run(USE).expect("SELECT procost, pg_typeof((SELECT min(id) FROM t)) FROM pg_proc WHERE proname = 'logged'", "7.5|bigint");
    }
}

#[test]
fn another_roles_function_is_reported() {
    let server = Server::worker(1).ready();
    let mut open = server.db();
    open.run(FUNCTIONS).run(
        "CREATE ROLE keeper LOGIN; GRANT CREATE ON SCHEMA public TO keeper;
         ALTER TABLE t OWNER TO keeper; ALTER VIEW v OWNER TO keeper; GRANT ALL ON log TO keeper",
    );
    let mut keeper = server.connect("keeper", "postgres");
    assert_contains(
        &keeper.text(&problems("breaks")),
        "function public.logged() belongs to another role",
    );
    open.run(USE);
    keeper.run("SELECT snowflake_convert('t')");
    open.error(USE, "42804");
}
