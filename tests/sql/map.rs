//! The `map` strategy, and comparing a fleet's servers.

use crate::both_ways;
use crate::support::{Server, assert_contains, assert_rising, manual, until};

const MAP: &str = "snowflake_id.worker_id_map";
const WORKER: &str = "SELECT worker_id, problem FROM snowflake_status";

both_ways!(a_server_makes_ids_only_while_the_map_gives_it_its_number);

fn mapped(map: &str) -> Server {
    mapped_on("PG-b.example.com", map)
}

fn mapped_on(host: &str, map: &str) -> Server {
    let server = Server::new().with("snowflake_id.worker_id_strategy", "map");
    server.with(MAP, map).on_host(host).ready()
}

#[test]
fn the_most_specific_key_wins_and_a_doubtful_map_is_refused() {
    let server = mapped("");
    for (map, expected) in [
        ("pg-a=1, pg-b=2", "2|"),
        ("Pg-B = 03 ; pg-b:1 = 4,", "3|"),
        ("pg-b=2, pg-b.Example.com.=5", "5|"),
        ("pg-b.example.com=5, pg-b:PORT=6", "6|"),
        ("pg-b.example.com : PORT=7, pg-b:PORT=6", "7|"),
        ("pg-a=1, pg-b:1=2, pg-b.other.com=3", "\"pg-b.example.com:PORT\", is not in the map"),
        ("pg-a=2, pg-b=2", "the number 2 twice"),
        ("pg-a=1, PG-A=3, pg-b=2", "\"pg-a\" twice"),
        ("pg-a=1 pg-b=2", "Put commas between"),
        ("pg-b=1024", "0 to 1023"),
        (&"x".repeat(70_000), "longer than 65536"),
    ] {
        let port = server.port.to_string();
        server.reload(MAP, &map.replace("PORT", &port));
        assert_contains(&server.db().text(WORKER), &expected.replace("PORT", &port));
    }
    server.db().refuses_ids("55000");
}

fn a_server_makes_ids_only_while_the_map_gives_it_its_number() {
    let server = mapped("pg-a=1, pg-b=2");
    let mut db = server.db();
    db.id();
    for (map, cause) in [
        ("pg-b=3", "now gives it 3"),
        ("pg-a=1", "is not in the map"),
        ("pg-a=1 pg-b=2", "is not in the map"),
        ("pg-b=3, pg-c=2", "now gives it 3"),
        ("pg-c=2, oops, pg-b=2", "also has \"pg-c=2\""),
        ("pg-b=2, pg-b=5", "also has \"pg-b=5\""),
        ("pg-b=2, pg-b.example.com=5", "now gives it 5"),
    ] {
        server.reload(MAP, map);
        assert_contains(&server.db().refuses_ids("55000"), cause);
    }
    until("an open connection stops too", || db.try_ids(1).is_err());
    for (map, is_invalid) in
        [("pg-b=2, pg-c=3", ""), ("oops, pg-b=2", "t"), ("pg-a=1, pg-b=2, pg-c=1", "t")]
    {
        server.reload(MAP, map);
        let sql = "SELECT snowflake_worker_id(snowflake_nextval()), warning ~ 'is invalid' FROM snowflake_status";
        server.db().expect(sql, &format!("2|{is_invalid}"));
    }
}

#[test]
fn a_server_that_was_idle_while_its_number_went_to_another_stops() {
    let [a, b] = ["a", "b"].map(|host| mapped_on(host, "a=1, b=2"));
    let reload = |map| [&a, &b].map(|server| server.reload(MAP, map));
    a.db().id();
    reload("a=3, b=1");
    b.db().expect("SELECT snowflake_worker_id(snowflake_nextval())", "1");
    reload("a=3, b=4");
    for server in [&a, &b] {
        assert_contains(&server.db().refuses_ids("55000"), "has made IDs as worker 1");
    }
}

#[test]
fn the_manuals_way_to_reuse_a_number_starts_above_its_last_holder() {
    let mut old = mapped_on("a", "a=1");
    let mut db = old.db();
    db.run("SELECT snowflake_advance(snowflake_min_id(now() + '1h'))");
    let before = db.ids(1000);
    let [highest, advance] = &manual::blocks("docs/worker-ids.md", "Renumbering", "sql")[..] else {
        panic!()
    };
    old.reload(MAP, "b=1");
    until("the old holder has stopped", || db.try_ids(1).is_err());
    let highest = db.script(highest);
    old.stop();

    let new = mapped_on("b", "b=1");
    let after = new.db().run(&advance.replace(":highest", &highest)).ids(1000);
    assert_rising(&[before, after].concat());
}

#[test]
fn the_manuals_query_finds_a_shared_worker_id_and_another_layout() {
    let odd = Server::worker(3).with("snowflake_id.layout", "discord");
    let servers = [Server::worker(1), Server::worker(2), Server::worker(2), odd].map(Server::ready);
    let mut query = manual::blocks("docs/worker-ids.md", "Checking a fleet", "sql").remove(0);
    for (server, name) in servers.iter().zip(["a", "b", "c", "d"]) {
        let connection = format!("application_name={name} {}", server.conninfo());
        query = query.replace(&format!("host=pg-{name} dbname=shop"), &connection);
    }
    let rows = servers[0].db().script(&query);
    let verdicts: Vec<&str> = rows.lines().map(|row| row.split_once('|').unwrap().1).collect();
    assert_eq!(verdicts, ["1|f|f|", "2|t|f|", "2|t|f|", "3|f|t|"]);

    let standby = servers[3].standby().with("snowflake_id.worker_id_strategy", "map").started();
    let rows = servers[0].db().script(&query.replace(&servers[3].conninfo(), &standby.conninfo()));
    assert_contains(rows.lines().last().unwrap(), "is not in the map");
}
