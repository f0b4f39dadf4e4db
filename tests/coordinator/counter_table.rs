//! How counters leave a server's table: when they are idle, or dropped.

use crate::for_each_store;
use crate::support::assert_contains;
use crate::support::stores::{Product, StoreServer, own_store};

for_each_store!(a_dropped_counter_is_gone_here_at_once_and_elsewhere_at_the_next_fetch);

#[test]
fn idle_counters_make_room_and_a_busy_one_keeps_its_range() {
    let server = own_store().ready();
    let mut db = server.db();
    db.refuses("SELECT snowflake_counter_nextval('mistyped')", "42704");
    db.expect("SELECT count(*) FROM snowflake_counters", "0");
    db.run(
        "SELECT snowflake_counter_create('busy', step => 100000);
         SELECT snowflake_counter_create('day-' || n, n * 10000) FROM generate_series(1, 1500) n",
    );
    db.expect(
        "SELECT count(*) FROM generate_series(1, 1500) n
         WHERE (snowflake_counter_nextval('day-' || n), snowflake_counter_nextval('busy')) = (n * 10000, n)",
        "1500",
    );
    db.expect("SELECT count(*), bool_or(name = 'day-1') FROM snowflake_counters", "1024|f");
    db.expect("SELECT snowflake_counter_nextval('day-1')", "11000");
}

#[test]
fn a_call_site_never_draws_from_the_counter_that_took_its_place() {
    let server = own_store().ready();
    let (mut db, mut admin) = (server.db(), server.db());
    admin.run("SELECT snowflake_counter_create('a', 1), snowflake_counter_create('b', 500)");
    db.run("BEGIN; DECLARE c CURSOR FOR SELECT snowflake_counter_nextval('a') FROM generate_series(1, 9)");
    db.expect("FETCH 2 c", "1\n2");
    admin.expect("SELECT snowflake_counter_drop('a'), snowflake_counter_nextval('b')", "|500");
    db.refuses("FETCH c", "42704");
    admin.expect("SELECT snowflake_counter_nextval('b')", "501");
}

fn a_dropped_counter_is_gone_here_at_once_and_elsewhere_at_the_next_fetch(product: Product) {
    let store = StoreServer::new(product);
    let servers = [store.member().ready(), store.member().ready()];
    let [mut here, mut there] = [servers[0].db(), servers[1].db()];
    let (next, drop) =
        ("SELECT snowflake_counter_nextval('c')", "SELECT snowflake_counter_drop('c')");
    here.run("SELECT snowflake_counter_create('c', 1, 100)").expect(next, "1");
    there.expect(next, "101");

    here.refuses(&format!("BEGIN READ ONLY; {drop}"), "25006");
    here.run(drop).expect("SELECT count(*) FROM snowflake_counters", "0");
    here.refuses(next, "42704");
    here.refuses(drop, "42704");
    there.expect(&format!("SELECT max(n) FROM ({next} n FROM generate_series(102, 200)) t"), "200");
    there.refuses(next, "42704");

    // A server that remembers the old counter cannot tell a new one from lost data.
    here.run("SELECT snowflake_counter_create('c', 1, 1)").expect(next, "1");
    assert_contains(&there.refuses(next, "55000"), "gone back");
    there.run(drop).run("SELECT snowflake_counter_create('c', 7)").expect(next, "7");
}
