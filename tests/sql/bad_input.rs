//! A bad setting or state gives its SQLSTATE and a hint, and the connection lives.

use crate::support::{Server, assert_contains};

const YEAR: f64 = 365.25 * 86_400.0;

#[test]
fn a_bad_setting_stops_generation_and_never_becomes_the_default() {
    let mut server = Server::new().ready();
    let too_long = format!("twitter{}", ", ".repeat(200));
    let cases: &[(&[(&str, &str)], &str)] = &[
        (&[], "snowflake_id.worker_id is not set"),
        (&[("worker_id", "1024")], "1024, but the layout allows 0 to 1023"),
        (&[("worker_id", "-1")], "\"-1\" is not a whole number"),
        (&[("worker_id", "seven")], "\"seven\" is not a whole number"),
        (&[("worker_id", "99999999999999999999")], "is not a whole number"),
        (&[("worker_id", "32"), ("layout", "js53")], "0 to 31"),
        (&[("worker_id", "39"), ("datacenter_id", "1"), ("machine_id", "8")], "disagrees"),
        (&[("worker_id", "39"), ("datacenter_id", "2")], "disagrees"),
        (&[("worker_id", "39"), ("machine_id", "x")], "snowflake_id.machine_id has no valid value"),
        (&[("datacenter_id", "1")], "snowflake_id.machine_id has no valid value"),
        (&[("machine_id", "1")], "snowflake_id.datacenter_id has no valid value"),
        (&[("datacenter_id", "32"), ("machine_id", "1")], "datacenter ID is 32"),
        (&[("datacenter_id", "1"), ("machine_id", "32")], "machine ID is 32"),
        (&[("worker_id", "1"), ("layout", "twiter")], "\"twiter\" is not a preset"),
        (&[("worker_id", "1"), ("layout", "")], "empty"),
        (&[("worker_id", "1"), ("layout", &too_long)], "256 bytes"),
        (&[("worker_id", "1"), ("worker_id_strategy", "statik")], "\"statik\" is not a strategy"),
        (&[("worker_id_strategy", "command")], "worker_id_command has no valid value"),
        (&[("worker_id_strategy", "lease")], "snowflake_id.coordinator is not set"),
        (&[("worker_id_strategy", "lease"), ("lease_range", "9-3")], "not a range"),
        (&[("worker_id_strategy", "lease"), ("lease_range", "1-1024")], "0 to 1023"),
    ];
    let unset = ["worker_id", "datacenter_id", "machine_id", "lease_range"].map(|name| (name, ""));
    for (settings, cause) in cases {
        let defaults = [("layout", "twitter"), ("worker_id_strategy", "static")];
        server.restart_with(&[&unset[..], &defaults, settings].concat());
        let mut db = server.db();
        assert_contains(&db.refuses_ids("55000"), cause);
        assert_contains(&db.text("SELECT problem FROM snowflake_status WHERE NOT ready"), cause);
    }
}

#[test]
fn a_mistyped_layout_does_not_decode_as_the_default_either() {
    let server = Server::worker(1).with("snowflake_id.layout", "discrod").ready();
    server.db().refuses("SELECT snowflake_parse(1)", "55000");
    assert_contains(&server.log(), "\"discrod\" is not a preset");
}

#[test]
fn alter_system_refuses_a_bad_value_at_once() {
    let server = Server::worker(1).ready();
    for name in
        ["layout", "worker_id", "machine_id", "worker_id_strategy", "lease_range", "worker_id_map"]
    {
        let error =
            server.db().error(&format!("ALTER SYSTEM SET snowflake_id.{name} = 'oops'"), "22023");
        assert_contains(error.detail().unwrap(), "\"oops\"");
    }
    let warnings = |line| server.notices(&format!("ALTER SYSTEM SET snowflake_id.{line}")).concat();
    assert_eq!(warnings("worker_id = 7"), "");
    for line in [
        "worker_id = 5000",
        "machine_id = 32",
        "worker_id_map = 'a=1024'",
        "lease_range = '1-1024'",
    ] {
        assert_contains(&warnings(line), "does not fit the present layout");
    }
    server.db().error("SET snowflake_id.worker_id = 2", "55P02");
}

#[test]
fn a_read_only_transaction_is_refused_even_with_a_permit() {
    let server = Server::worker(1).ready();
    let mut db = server.db();
    db.id();
    for call in ["nextval()", "batch(2)", "advance(1)", "reset()"] {
        db.refuses(&format!("BEGIN READ ONLY; SELECT snowflake_{call}"), "25006");
    }
}

#[test]
fn a_function_wrongly_marked_parallel_safe_is_refused() {
    let server = Server::worker(1).ready();
    let mut db = server.db();
    db.run(
        "CREATE FUNCTION f() RETURNS bigint LANGUAGE plpgsql PARALLEL SAFE
             AS 'BEGIN RETURN snowflake_nextval(); END';
         SELECT f(), set_config(name, 'on', false) FROM pg_settings
         WHERE name IN ('force_parallel_mode', 'debug_parallel_query')",
    );
    db.refuses("SELECT f()", "25000");
}

#[test]
fn a_clock_outside_the_layouts_years_is_refused_and_leaves_no_trace() {
    let mut server = Server::worker(1).with_clock().ready();
    let mut db = server.db();
    let before = db.id();
    for years in [-40.0, 70.0] {
        server.set_clock(years * YEAR);
        assert_contains(&db.refuses_ids("2200H"), "2010-11-04T01:42:54.657Z");
    }
    server.set_clock(0.0);
    assert!(db.id() > before);

    server.stop();
    server.start_at(70.0 * YEAR);
    server.db().refuses_ids("2200H");
    server.set_clock(0.0);
    server.db().expect("SELECT snowflake_timestamp(snowflake_nextval()) < now() + '5s'", "t");
}

#[test]
fn a_layout_that_runs_out_is_refused_rather_than_wrapped() {
    let server = Server::worker(0).with("snowflake_id.max_clock_lag", "-1");
    let server = server.with("snowflake_id.layout", "epoch=0 time=42 sequence=2").ready();
    let mut db = server.db();
    let top = (1i64 << 44) - 1;
    db.run(&format!("SELECT snowflake_advance({})", top - 4));
    assert_eq!(db.ids(4), [top - 3, top - 2, top - 1, top]);
    assert_contains(&db.refuses_ids("2200H"), "no IDs left");
}

#[test]
fn errors_that_quote_input_are_valid_in_any_encoding() {
    let server = Server::worker(1).started();
    for encoding in ["LATIN1", "EUC_JP", "SQL_ASCII"] {
        server.db().run(&format!(
            "CREATE DATABASE \"{encoding}\" ENCODING '{encoding}' TEMPLATE template0"
        ));
        let mut db = server.connect("postgres", encoding);
        db.run("CREATE EXTENSION snowflake_id");
        assert_contains(
            &db.refuses("SELECT snowflake_parse(1, 'twitter§')", "22023"),
            if encoding == "SQL_ASCII" { "twitter\\u{a7}" } else { "twitter§" },
        );
        db.refuses("SELECT snowflake_decode('§§§§§§§§§§§§§')", "22P02");
    }
}

#[test]
fn a_character_that_cannot_be_seen_is_escaped() {
    let server = Server::worker(1).ready();
    for (setting, value, shown) in [
        ("worker_id", "\u{feff}1", "\\u{feff}1"),
        ("layout", "twit\u{200b}ter", "twit\\u{200b}ter"),
        ("worker_id_strategy", "map\u{2060}", "map\\u{2060}"),
    ] {
        let error = server
            .db()
            .error(&format!("ALTER SYSTEM SET snowflake_id.{setting} = '{value}'"), "22023");
        assert_contains(error.detail().unwrap(), shown);
    }
}

#[test]
fn an_epoch_in_1970_goes_on_working_in_its_canonical_text() {
    let layout = "epoch=1970-01-01T00:03:22.601Z unit=1ms time=41 machine=10 sequence=12";
    let server = Server::worker(1).with("snowflake_id.layout", layout).ready();
    server
        .db()
        .run("SELECT snowflake_nextval()")
        .expect("SELECT layout FROM snowflake_status", layout);
}
