//! Both editions give the same results and SQLSTATEs.

use fastrand::Rng;

use crate::release::releases::CONTRACT;
use crate::support::db::sqlstate;
use crate::support::server::PLAIN_EDITION;
use crate::support::{Db, Server};

const MARK: &str = "SELECT last_value >> 44, is_called FROM snowflake_internal.high_water";

/// Valid ones, and then ones that are canonical in form only.
const CANONICAL: [&str; 14] = [
    "epoch=2020-02-29T23:59:59.999Z unit=1000ms time=36 sequence=3 machine=20 datacenter=4",
    "epoch=1970-01-01T00:00:00.000Z unit=3600000ms time=20 datacenter=31 sequence=1",
    "epoch=2001-09-09T01:46:40.007Z unit=7ms time=40 sequence=23",
    "epoch=9999-01-01T00:00:00.000Z unit=1ms time=1 machine=31 sequence=31",
    " EPOCH=2026-01-01t00:00:00.000z,  unit=1MS; time=41 machine=10 sequence=12 ",
    "epoch=2021-02-29T00:00:00.000Z unit=1ms time=41 sequence=12",
    "epoch=1969-12-31T00:00:00.000Z unit=1ms time=41 sequence=12",
    "epoch=2020-01-01T00:00:00.000Z unit=3600001ms time=20 sequence=12",
    "epoch=2020-01-01T00:00:00.000Z unit=1ms time=41 machine=12",
    "epoch=2020-01-01T00:00:00.000Z unit=1ms time=41 machine=5 machine=5 sequence=12",
    "epoch=2020-01-01T00:00:00.000Z unit=1ms time=41 sequence=5 sequence=5",
    "epoch=2020-01-01T00:00:00.000Z unit=1ms time=41 machine=99 sequence=12",
    "epoch=2020-01-01T00:00:00.000Z unit=1ms time=20 sequence=32",
    "epoch=2020-01-01T00:00:00.000Z unit=1ms time=60 sequence=2",
];

fn outcome(db: &mut Db, sql: &str) -> Result<Option<String>, String> {
    db.try_get(&format!("SELECT ({sql})::text")).map_err(|error| sqlstate(&error).to_owned())
}

/// The library lists them when it meets another name.
fn presets(library: &mut Db) -> Vec<String> {
    let error = library.error("SELECT snowflake_parse(1, 'unknown')", "22023");
    let (_, list) = error.detail().unwrap().split_once("The presets are ").unwrap();
    list.trim_end_matches('.').split(", ").map(String::from).collect()
}

fn call(random: &mut Rng, layouts: &[String]) -> String {
    let mut choose = |items: &[&str]| (*random.choice(items).unwrap()).to_owned();
    let format = choose(&["", "", ", 'base62'", ", ' Base32 '", ", 'base64'", ", NULL"]);
    let edge_id = choose(&[
        "0",
        "1",
        "-1",
        "9007199254740991",
        "9007199254740992",
        "9223372036854775807",
        "NULL",
    ]);
    let edge_time = choose(&[
        "-infinity",
        "infinity",
        "4000-01-01 BC",
        "294276-12-31",
        "2010-11-04 01:42:54.656999Z",
        "2010-11-04 01:42:54.657Z",
        "1970-01-01Z",
        "2080-07-10 17:30:30.209Z",
    ]);
    let symbols: Vec<_> =
        "0 0 0 1 7 8 A z Z o I l U - \u{a0} \u{2013} é \\ %".split(' ').chain([" "]).collect();
    let kinds = if random.bool() { 12 } else { symbols.len() };
    let text: String = (0..random.usize(10..16)).map(|_| symbols[random.usize(..kinds)]).collect();

    let id = if random.u8(..4) == 0 {
        edge_id
    } else {
        (random.i64(0..) >> random.u8(..40)).to_string()
    } + "::bigint";
    let time = match random.u8(..4) {
        0 => format!("timestamptz '{edge_time}'"),
        _ => format!(
            "timestamptz 'epoch' + interval '{} microseconds'",
            random.i64(0..5_000_000_000_000_000)
        ),
    };
    let [worker, number] = [(); 2].map(|()| (random.i32(0..) >> random.u8(12..32)) - 1);
    let layout = if random.u8(..6) == 0 {
        String::new()
    } else {
        format!(", '{}'", random.choice(layouts).unwrap())
    };
    match random.u8(..9) {
        0 => format!("snowflake_parse({id}{layout})"),
        1 => format!("snowflake_timestamp({id}{layout})"),
        2 => format!("snowflake_worker_id({id}{layout})"),
        3 => format!("snowflake_min_id({time}{layout})"),
        4 => format!("snowflake_max_id({time}{layout})"),
        5 => format!("snowflake_make({time}, {worker}, {number}{layout})"),
        6 => format!("snowflake_encode({id}{format})"),
        7 => format!("snowflake_decode(snowflake_encode({id}{format}){format})"),
        _ => format!("snowflake_decode('{text}'{format})"),
    }
}

#[test]
fn seeded_calls_have_the_same_outcomes() {
    let servers = [Server::worker(1).ready(), Server::plain(1).ready()];
    let [mut library, mut plain] = servers.each_ref().map(Server::db);
    plain.run("SET TimeZone = 'UTC'; SET standard_conforming_strings = on");
    let others = [" Sonyflake_V2 ", "'' ''", "twiter", "", &" ".repeat(257)].map(String::from);
    let layouts =
        [presets(&mut library), CANONICAL.map(String::from).into(), others.into()].concat();
    let (mut random, mut successes) = (Rng::with_seed(1), 0);
    for _ in 0..6000 {
        let sql = call(&mut random, &layouts);
        let expected = outcome(&mut library, &sql);
        assert_eq!(outcome(&mut plain, &sql), expected, "{sql}");
        successes += usize::from(expected.is_ok());
    }
    assert!((2000..5000).contains(&successes), "{successes}");
}

#[test]
fn the_presets_are_the_same_and_so_are_their_marks() {
    let (mut library, plain) = (Server::worker(0).ready(), Server::plain(0).ready());
    let mut names = presets(&mut library.db());
    let listed = PLAIN_EDITION
        .lines()
        .filter(|line| line.contains("'time="))
        .flat_map(|line| line.split('\'').nth(1).unwrap().split(' '));
    assert_eq!(listed.count(), names.len());

    names.push(CANONICAL[0].into());
    for name in names {
        library.restart_with(&[("layout", &name)]);
        let mut db = library.db();
        db.run("SELECT snowflake_reset()").id();
        let canonical = db.text("SELECT layout FROM snowflake_status");
        for layout in [name, canonical] {
            let mut own = plain.db();
            own.run("SELECT setval('snowflake_internal.high_water', 0), setval('snowflake_internal.base', 0, false)");
            own.run(&format!("SELECT snowflake_configure(0, '{layout}')"));
            crate::support::assert_rising(&own.ids(400));
            own.expect(
                "SELECT snowflake_timestamp(snowflake_lastval()) - now() BETWEEN '-5s' AND '90s'",
                "t",
            );
            own.expect(MARK, &db.text(MARK));
        }
    }
}

#[test]
fn signatures_volatility_strictness_and_rights_are_the_same() {
    let (library, plain) = (Server::worker(1).ready(), Server::plain(1).ready());
    let members = "SELECT 'pg_proc'::regclass AS classid, oid AS objid FROM pg_proc WHERE proname ~ '^snowflake_')";
    let (start, rest) = CONTRACT.split_once("SELECT classid").unwrap();
    let contract = format!("{start}{members}{}", rest.split_once("deptype = 'e')").unwrap().1);
    // The settled ID sets a setting there, which no parallel plan may.
    let comparable = |line: String| {
        line.replace("definer t", "definer f").replace("s, parallel r", "s, parallel u")
    };
    let [library, plain] = [library, plain]
        .map(|server| server.db().lines(&contract).into_iter().map(comparable).collect::<Vec<_>>());
    let own: Vec<_> = plain.iter().filter(|line| !library.contains(line)).collect();
    assert!(
        own.len() == 1
            && own[0].contains("snowflake_configure(worker_id integer, layout text DEFAULT NULL"),
        "{own:#?}"
    );
    assert_eq!(plain.len(), 21);
}

#[test]
fn generation_is_refused_alike() {
    for server in [Server::worker(1), Server::plain(1)].map(Server::ready) {
        let mut db = server.db();
        for (sql, code) in [
            ("BEGIN READ ONLY; SELECT snowflake_nextval()", "25006"),
            ("BEGIN READ ONLY; SELECT snowflake_next_id()", "25006"),
            ("BEGIN READ ONLY; SELECT snowflake_batch(1)", "25006"),
            ("BEGIN READ ONLY; SELECT snowflake_advance(1)", "25006"),
            ("SELECT snowflake_advance(-1)", "22023"),
            ("SELECT snowflake_advance(snowflake_min_id(now() + '25h'))", "55000"),
        ] {
            db.error(sql, code);
        }
        let ahead: i64 = db.get("SELECT snowflake_max_id(now() + '1h')");
        db.run(&format!("BEGIN; SELECT snowflake_advance({ahead}), snowflake_advance(0), snowflake_advance(NULL); ROLLBACK"));
        assert!(server.db().id() > ahead);

        let mut db = server.database("of_another_layout");
        db.run("SELECT setval('snowflake_internal.high_water', 7::bigint << 44 | 1800000000000)");
        for call in ["nextval()", "settled_id()", "timestamp(1)", "advance(1)"] {
            db.refuses(&format!("SELECT snowflake_{call}"), "55000");
        }
    }
}

#[test]
fn decoding_is_inlined_with_its_layout_parsed_beforehand() {
    let server = Server::plain(1).ready();
    let plan = server.db().text(
        "EXPLAIN VERBOSE SELECT snowflake_timestamp(id), snowflake_worker_id(id, 'discord'), snowflake_min_id(at), snowflake_max_id(at, 'js53')
         FROM generate_series(1::bigint, 9) id, now() at",
    );
    assert_eq!(
        plan.matches("snowflake_").count(),
        plan.matches("snowflake_internal.in_range").count(),
        "{plan}"
    );
}
