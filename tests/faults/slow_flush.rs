//! The mark is extended early, so that only one connection waits for its flush.

use std::thread::scope;

use crate::support::{Db, Server, assert_rising};

/// A server whose cursor is far from the clock, and so moves only when a test moves it,
/// and whose margin has grown to its full second.
pub fn server_with_still_cursor(server: Server) -> Server {
    let server = server.with_holdable_flush().ready();
    let mut db = server.db();
    for minutes in 10..20 {
        db.run(&format!("SELECT snowflake_advance(snowflake_min_id(now() + '{minutes}min'))"));
    }
    server
}

/// Moves the cursor to `offset` from the mark.
fn advance(offset: &str) -> String {
    format!(
        "SELECT snowflake_advance(snowflake_min_id(reserved_until + '{offset}')) FROM snowflake_status"
    )
}

/// Runs `meanwhile` with the lowest ID that the old mark excludes, while another
/// connection is flushing the next mark. That one is due, but not yet needed.
pub fn during_an_extension<T>(server: &Server, meanwhile: impl FnOnce(i64) -> T) -> T {
    let (mut extender, mut db) = (server.db(), server.db());
    let ceiling = db.get("SELECT snowflake_min_id(reserved_until) FROM snowflake_status");
    server.file("hold", "");
    scope(|scope| {
        scope.spawn(|| _ = extender.0.batch_execute(&advance("-200ms")));
        let _release = Release(server);
        db.wait_for(&format!(
            "SELECT snowflake_min_id(reserved_until) > {ceiling} FROM snowflake_status"
        ));
        meanwhile(ceiling)
    })
}

struct Release<'a>(&'a Server);

impl Drop for Release<'_> {
    fn drop(&mut self) {
        std::fs::remove_file(self.0.path("hold")).unwrap();
    }
}

fn impatient(server: &Server) -> Db {
    let mut db = server.db();
    db.run("SET lock_timeout = '10ms'; SET statement_timeout = '2s'");
    db
}

#[test]
fn others_go_on_under_the_flushed_mark_and_never_past_it() {
    let server = server_with_still_cursor(Server::worker(1));
    let mut db = impatient(&server);
    let ids = during_an_extension(&server, |ceiling| {
        let mut ids = db.ids(1000);
        ids.extend(impatient(&server).ids(1000));

        // These come to the old mark and wait, and only the statement's time limit ends that.
        loop {
            db.error("SELECT count(*) FROM snowflake_batch(2000000)", "57014");
            let last = db.get("SELECT snowflake_lastval()");
            if ids.last() == Some(&last) {
                break;
            }
            ids.push(last);
        }
        db.expect("SHOW lock_timeout", "10ms");
        [ids, vec![ceiling]].concat()
    });
    assert_rising(&[ids, vec![server.db().id()]].concat());
}
