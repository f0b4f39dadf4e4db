//! The extension's objects, against what is documented.

use crate::support::{Server, assert_contains};

#[test]
fn every_object_has_a_comment() {
    let server = Server::worker(1).ready();
    server.db().expect(
        "SELECT count(*) > 30, string_agg(pg_describe_object(classid, objid, 0), ', ') FILTER (WHERE description IS NULL)
         FROM pg_depend JOIN pg_extension e ON e.oid = refobjid
         LEFT JOIN pg_description ON (classoid, objoid) = (classid, objid)
         WHERE extname = 'snowflake_id' AND deptype = 'e' AND classid <> 'pg_type'::regclass",
        "t|",
    );
}

#[test]
fn an_ordinary_role_can_neither_administer_nor_read_secrets() {
    let server = Server::worker(1).ready();
    server.db().run("CREATE ROLE clerk LOGIN");
    let mut clerk = server.connect("clerk", "postgres");
    for call in [
        "advance(1)",
        "reset()",
        "take_over()",
        "encrypt(1)",
        "decrypt(1)",
        "counter_create('c')",
        "counter_drop('c')",
        "counter_reserve('c', 1)",
    ] {
        clerk.error(&format!("SELECT snowflake_{call}"), "42501");
    }
    for name in ["coordinator", "coordinator_password_file", "key_file", "worker_id_command"] {
        clerk.error(&format!("SHOW snowflake_id.{name}"), "42501");
    }
}

#[test]
fn the_reference_names_every_function_column_and_setting() {
    let server = Server::worker(1).ready();
    let names = server.db().lines(
        "SELECT proname::text FROM pg_proc WHERE proname ~ '^snowflake_'
         UNION SELECT attname || '`' FROM pg_attribute
             WHERE attrelid IN (SELECT oid FROM pg_class WHERE relname ~ '^snowflake_')
         UNION SELECT split_part(name, '.', 2) || '`' FROM pg_settings WHERE name LIKE 'snowflake_id.%'",
    );
    assert!(names.len() > 45);
    for name in names {
        assert_contains(include_str!("../../docs/reference.md"), &format!("`{name}"));
    }
}

#[test]
fn an_empty_internal_schema_is_replaced_and_any_other_refused() {
    let server = Server::worker(1).started();
    let mut db = server.db();
    db.run(
        "CREATE ROLE mallory; CREATE SCHEMA snowflake_internal AUTHORIZATION mallory;
         GRANT CREATE ON SCHEMA snowflake_internal TO PUBLIC; CREATE TABLE snowflake_internal.kept ()",
    );
    assert_contains(&db.refuses("CREATE EXTENSION snowflake_id", "42P06"), "not empty");
    db.run("DROP TABLE snowflake_internal.kept; CREATE EXTENSION snowflake_id").expect(
        "SELECT nspowner::regrole, has_schema_privilege('mallory', oid, 'CREATE')
         FROM pg_namespace WHERE nspname = 'snowflake_internal'",
        "postgres|f",
    );
    db.error("CREATE SCHEMA other; ALTER EXTENSION snowflake_id SET SCHEMA other", "0A000");
}
