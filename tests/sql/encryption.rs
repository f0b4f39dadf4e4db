//! `snowflake_encrypt`, `snowflake_decrypt` and `key_file`.

use crate::support::{Server, assert_contains};

const SHORT_KEY: &str = "2b7e151628aed2a6abf7158809cf4f3c";
const LONG_KEY: &str = "2b7e151628aed2a6abf7158809cf4f3cef4359d8d580aa4f7f036d6f04fc6a94";

/// The expected values come from Bouncy Castle 1.72's FF1.
#[test]
fn results_match_another_implementation_of_ff1() {
    let server = Server::worker(1).ready();
    server.db().expect(
        &format!(
            "SELECT snowflake_encrypt(id, key), snowflake_decrypt(snowflake_encrypt(id, key), key) = id
             FROM unnest('{{0,265605588183052288,9223372036854775807}}'::bigint[]) id,
                 unnest(ARRAY['\\x{SHORT_KEY}', '\\x{LONG_KEY}']::bytea[]) key
             ORDER BY key, id"
        ),
        "7407393923982924685|t\n2821096633182777880|t\n3989821467963092630|t\n\
         4324959997293592711|t\n7742219044077679671|t\n2900474083761485816|t",
    );
}

#[test]
fn the_key_file_is_read_as_editors_save_it_and_again_after_a_reload() {
    let server = Server::worker(1).ready();
    server.db().refuses("SELECT snowflake_encrypt(0)", "55000");
    server.reload("snowflake_id.key_file", &server.file("key", ""));
    for contents in [
        format!("{SHORT_KEY}\n"),
        format!("\u{feff}{}\r\n\r\n", SHORT_KEY.to_uppercase()),
        format!("  \\x{} {}", &SHORT_KEY[..16], &SHORT_KEY[16..]),
        format!("0x{SHORT_KEY}"),
    ] {
        server.file("key", contents);
        server.db().expect(
            "SELECT snowflake_encrypt(0), snowflake_decrypt(7407393923982924685)",
            "7407393923982924685|0",
        );
    }

    // The connection and the plan that have used the old key must use the new one.
    let mut db = server.db();
    db.run("PREPARE hide AS SELECT snowflake_encrypt(0)");
    db.expect("EXECUTE hide", "7407393923982924685");
    server.reload("snowflake_id.key_file", &server.file("other", LONG_KEY));
    db.wait_for("SELECT current_setting('snowflake_id.key_file') ~ 'other$'");
    db.expect("EXECUTE hide", "4324959997293592711");
}

#[test]
fn no_key_reaches_an_error_or_the_log() {
    let server = Server::worker(1).with("snowflake_id.key_file", "key").ready();
    let mut db = server.db();
    let mut said = db.refuses("SELECT snowflake_encrypt(1)", "55000");
    assert_contains(&said, "No such file");
    for contents in [format!("{SHORT_KEY}0"), format!("{SHORT_KEY}zz"), SHORT_KEY.repeat(100)] {
        server.file("data/key", contents);
        said += &db.refuses("SELECT snowflake_decrypt(1)", "22023");
    }
    for arguments in [
        format!("-1, '\\x{SHORT_KEY}'"),
        format!("1, '\\x{SHORT_KEY}00'"),
        format!("1, '{LONG_KEY}'"),
    ] {
        said += &db.refuses(&format!("SELECT snowflake_encrypt({arguments})"), "22023");
    }
    db.run(&format!(
        "CREATE FUNCTION by_plpgsql(id bigint) RETURNS void LANGUAGE plpgsql
             AS $$ BEGIN PERFORM snowflake_encrypt(id, '\\x{SHORT_KEY}'); END $$;
         CREATE FUNCTION by_text(id bigint) RETURNS void LANGUAGE plpgsql
             AS $$ BEGIN EXECUTE format('SELECT snowflake_decrypt(%s, ''{SHORT_KEY}'')', id); END $$"
    ));
    for call in ["by_plpgsql(-1)", "by_text(-1)"] {
        said += &format!("{:?}", db.error(&format!("SELECT {call}"), "22023"));
    }
    db.run("SELECT by_text(1)");
    assert_contains(&server.log(), "32 hex digits");
    db.run(
        "DO $$ BEGIN PERFORM by_plpgsql(-1);
         EXCEPTION WHEN OTHERS THEN ASSERT current_query() ~ 'this very statement'; END $$",
    );
    // The context is back for the next error.
    let caught =
        "DO $$ BEGIN PERFORM by_plpgsql(-1); EXCEPTION WHEN OTHERS THEN PERFORM 1 / 0; END $$";
    assert_contains(db.error(caught, "22012").where_().unwrap(), "SELECT 1 / 0");
    assert!(!(said + &server.log()).contains(&SHORT_KEY[..8]));
}

#[test]
fn hex_without_its_prefix_stays_text_and_warns_once() {
    let server = Server::worker(1).ready();
    let call = format!("SELECT snowflake_encrypt(0, '{SHORT_KEY}')");
    let warnings = server.notices(&format!("{call}; {call}"));
    assert_eq!(warnings.len(), 1);
    assert_contains(&warnings[0], "put \\x before them");
    let as_bytes = data_encoding::HEXLOWER.encode(SHORT_KEY.as_bytes());
    server.db().expect(&format!("{call} = snowflake_encrypt(0, '\\x{as_bytes}')"), "t");
    assert_eq!(server.notices(&format!("SELECT snowflake_encrypt(0, '\\x{LONG_KEY}')")), [""; 0]);
}

#[test]
fn a_secret_file_in_utf_16_is_called_that() {
    let server = Server::worker(1).with("snowflake_id.key_file", "key");
    let server = server.with("snowflake_id.coordinator", "redis://127.0.0.1:1");
    let server = server.with("snowflake_id.coordinator_password_file", "key").ready();
    for text in [format!("\u{feff}{SHORT_KEY}\r\n"), SHORT_KEY.into()] {
        for order in [u16::to_le_bytes, u16::to_be_bytes] {
            server.file("data/key", text.encode_utf16().flat_map(order).collect::<Vec<_>>());
            assert_contains(&server.db().refuses("SELECT snowflake_encrypt(0)", "22023"), "UTF-16");
        }
    }
    server.db().wait_for("SELECT coordinator_problem ~ 'UTF-16' FROM snowflake_status");
}
