//! Behind a connection pooler.

use crate::support::pooler::Pooler;
use crate::support::{Server, assert_rising_and_distinct, in_parallel};

crate::both_editions!(
    behind_pgbouncer_ids_hold_but_lastval_only_within_a_transaction,
    a_session_pool_gives_no_client_the_last_id_of_another,
);

fn behind_pgbouncer_ids_hold_but_lastval_only_within_a_transaction() {
    let server = Server::worker(1).ready();
    let pooler = Pooler::new(&server, "transaction");
    let connect = || pooler.db();

    assert_rising_and_distinct(&in_parallel(4, |_| {
        let mut db = connect();
        let in_transaction = |_| {
            let id = db.run("BEGIN").id();
            db.expect("SELECT snowflake_lastval(); COMMIT", &id.to_string());
            id
        };
        (0..100).map(in_transaction).collect::<Vec<_>>()
    }));

    let mut mine = connect();
    mine.id();
    let theirs = connect().id();
    mine.expect("SELECT snowflake_lastval()", &theirs.to_string());
}

fn a_session_pool_gives_no_client_the_last_id_of_another() {
    let server = Server::worker(1).ready();
    let pooler = Pooler::new(&server, "session");
    let mut first = pooler.db();
    let (pid, id) = (first.pid(), first.id());
    first.run("DISCARD PLANS").error("BEGIN; DISCARD ALL", "25001");
    first.expect("SELECT snowflake_lastval()", &id.to_string());
    drop(first);

    let mut second = pooler.db();
    assert_eq!(second.pid(), pid);
    second.refuses("SELECT snowflake_lastval()", "55000");
    second
        .run("SELECT snowflake_next_id(); DISCARD SEQUENCES")
        .refuses("SELECT snowflake_lastval()", "55000");
}
