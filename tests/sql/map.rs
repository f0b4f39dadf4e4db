//! The `map` strategy, and comparing a fleet's servers.

use crate::both_ways;
use crate::support::{Server, assert_contains, manual, until};

const MAP: &str = "snowflake_id.worker_id_map";
const WORKER: &str = "SELECT worker_id, problem FROM snowflake_status";

both_ways!(a_latched_number_stays_until_the_map_gives_it_away);

fn mapped(map: &str) -> Server {
    let server = Server::new().with("snowflake_id.worker_id_strategy", "map");
    server.with(MAP, map).on_host("PG-b.example.com").ready()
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

fn a_latched_number_stays_until_the_map_gives_it_away() {
    let server = mapped("pg-a=1, pg-b=2");
    let mut db = server.db();
    db.id();
    for map in ["pg-b=3", "pg-a=1", "oops"] {
        server.reload(MAP, map);
        let sql = "SELECT snowflake_worker_id(snowflake_nextval()), warning ~ 'no longer' FROM snowflake_status";
        server.db().expect(sql, "2|t");
    }
    server.reload(MAP, "pg-b=3, pg-c=2");
    assert_contains(&server.db().refuses_ids("55000"), "now gives to \"pg-c\"");
    until("an open connection stops too", || db.try_ids(1).is_err());
    // pg-c would go on with the number through these.
    for map in ["oops", "pg-b=3, pg-c=4"] {
        server.reload(MAP, map);
        assert_contains(&server.db().refuses_ids("55000"), "gave to another key");
    }
    server.reload(MAP, "pg-b=2, pg-c=3");
    server.db().expect("SELECT worker_id, ready, warning FROM snowflake_status", "2|t|");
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
    assert_eq!(verdicts, ["1|f|f", "2|t|f", "2|t|f", "3|f|t"]);
}
