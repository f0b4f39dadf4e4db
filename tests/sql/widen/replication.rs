//! Logical replication goes on while either end is widened.

use super::SCRIPT;
use crate::support::Server;

#[test]
fn both_ends_stay_equal_and_a_slot_sees_only_the_writers_changes() {
    let [source, target] = [1, 2].map(|id| Server::worker(id).with("wal_level", "logical").ready());
    let table = "CREATE TABLE t (id int PRIMARY KEY, body text);
                 CREATE TABLE keyless (t int REFERENCES t ON UPDATE CASCADE); ALTER TABLE keyless REPLICA IDENTITY FULL";
    let (mut publisher, mut subscriber) = (source.db(), target.db());
    publisher
        .run(table)
        .run("INSERT INTO t SELECT generate_series(1, 500); CREATE PUBLICATION p FOR ALL TABLES");
    subscriber
        .run(table)
        .run(&format!("CREATE SUBSCRIPTION s CONNECTION '{}' PUBLICATION p", source.conninfo()));
    publisher.run("SELECT pg_create_logical_replication_slot('reader', 'test_decoding')");

    let rows = "SELECT md5(string_agg(concat(id, body, t), ' ' ORDER BY id)) FROM t LEFT JOIN keyless ON keyless.t = id";
    let mut id = 0;
    for server in [&target, &source] {
        for statement in server.db().lines(SCRIPT) {
            id += 1;
            server.db().run(&statement);
            subscriber.run("ALTER SUBSCRIPTION s REFRESH PUBLICATION");
            publisher.run(&format!(
                "INSERT INTO keyless VALUES ({id});
                 UPDATE t SET id = -id, body = (SELECT string_agg(md5(n::text), '') FROM generate_series(1, 200) n) WHERE id = {id}"
            ));
            subscriber.wait_for(&format!("SELECT ({rows}) = '{}'", publisher.text(rows)));
        }
    }
    [&mut publisher, &mut subscriber].into_iter().for_each(|db| db.expect(SCRIPT, ""));
    publisher.expect(
        "SELECT substring(data, '^table ([^ ]* [A-Z]+)'), count(*) FROM pg_logical_slot_get_changes('reader', NULL, NULL)
         WHERE data ~ '^table' AND data !~ 'high_water' GROUP BY 1 ORDER BY 1",
        &format!("public.keyless: INSERT|{id}\npublic.keyless: UPDATE|{id}\npublic.t: UPDATE|{id}"),
    );
}
