//! One backend pauses before each read or write of a sequence in turn, and is then resumed, cancelled
//! or ended. Others draw and poll meanwhile. The clock is an hour behind the IDs.

use std::panic::{AssertUnwindSafe, catch_unwind};

use super::INSERT;
use crate::support::server::PLAIN_EDITION;
use crate::support::{Db, Server, assert_rising, until};

const STEPS: &str = "
    CREATE SEQUENCE steps MINVALUE -999; GRANT ALL ON steps TO PUBLIC;
    CREATE FUNCTION step(s regclass) RETURNS regclass LANGUAGE plpgsql AS $$ BEGIN
        IF current_setting('application_name') = 'paused' THEN
            IF nextval('public.steps') = 0 THEN PERFORM pg_advisory_lock_shared(1), pg_advisory_unlock_shared(1); END IF;
        END IF;
        RETURN s;
    END $$;
    CREATE FUNCTION step_setval(regclass, bigint, boolean = true) RETURNS bigint RETURN setval(step($1), $2, $3);
    CREATE FUNCTION step_nextval(regclass) RETURNS bigint RETURN nextval(step($1));
    CREATE FUNCTION step_pg_sequence_last_value(regclass) RETURNS bigint RETURN pg_sequence_last_value(step($1))";

/// A counter that runs over leads into the next tick in the first, and into another worker's slots in the second.
const LAYOUTS: [&str; 2] = ["time=41 sequence=2", "time=41 sequence=2 machine=3"];

struct Scene<'a> {
    server: &'a Server,
    db: Db,
    /// What the feed has delivered, and the last ID that was returned.
    delivered: Vec<i64>,
    last: i64,
}

impl Scene<'_> {
    /// They give up if the one that pauses has the lock.
    fn draw(&mut self, count: usize) {
        for _ in 0..count {
            let Ok(id) = self.db.try_get(INSERT) else { return };
            assert_rising(&[std::mem::replace(&mut self.last, id), id]);
            self.poll();
        }
    }

    fn query(&self) -> String {
        let after = self.delivered.last().unwrap_or(&0);
        format!(
            "SELECT ARRAY(SELECT id FROM t WHERE id > {after} AND id <= snowflake_settled_id() ORDER BY id)"
        )
    }

    fn poll(&mut self) {
        self.delivered.extend(self.server.db().get::<Vec<i64>>(&self.query()));
    }

    /// Runs `sql` with a pause at that step. `None` if it has fewer.
    fn pausing(
        &mut self,
        step: i32,
        sql: &str,
        end: &str,
        meanwhile: impl FnOnce(&mut Self),
    ) -> Option<Vec<i64>> {
        let (mut own, mut gate) = (self.server.db(), self.server.db());
        let pid = own.run("SET application_name = paused").pid();
        gate.run(&format!("SELECT pg_advisory_lock(1), setval('steps', -{step}), setval('snowflake_internal.shifted_at', 0)"));
        std::thread::scope(|scope| {
            let call = scope.spawn(|| own.try_get::<Vec<i64>>(sql));
            until("it pauses or ends", || {
                call.is_finished()
                    || gate.get("SELECT count(*) > 0 FROM pg_locks WHERE NOT granted")
            });
            let has_paused = !call.is_finished();
            let outcome = catch_unwind(AssertUnwindSafe(|| meanwhile(self)));
            gate.run(&format!(
                "SELECT {}; SELECT pg_advisory_unlock(1)",
                end.replace('#', &pid.to_string())
            ));
            let result = call.join().unwrap();
            outcome.unwrap();
            assert!(result.is_ok() || !end.is_empty(), "{result:?}");
            has_paused.then(|| result.unwrap_or_default())
        })
    }

    fn assert_all_delivered(&mut self) {
        self.poll();
        assert_eq!(
            self.delivered,
            self.db.get::<Vec<i64>>("SELECT ARRAY(SELECT id FROM t ORDER BY id)")
        );
    }
}

fn explore(file: &str, layout: &str) {
    let mut file = file
        .replace("pg_catalog.pg_sequence", "pg_sequence")
        .replace("+ 256", "+ 2")
        .replace("- 256", "- 2");
    for call in ["setval('", "nextval('", "pg_sequence_last_value("] {
        file = file.replace(call, &format!("public.step_{call}"));
    }
    let server = Server::plain(0).with("autovacuum", "off").started();
    let mut db = server.db();
    db.run(STEPS).run(&file).run(&format!(
        "SELECT snowflake_configure(0, 'epoch=2020-01-01T00:00:00.000Z unit=1ms {layout}');
         SELECT snowflake_advance(snowflake_min_id(now() + '1h')); CREATE TABLE t (id bigint PRIMARY KEY DEFAULT snowflake_nextval())"
    ));
    db.id();
    db.run("SET statement_timeout = '60ms'");
    let mut scene = Scene { server: &server, db, delivered: Vec::new(), last: 0 };
    let insert = format!("WITH new AS ({INSERT}) SELECT array_agg(id) FROM new");
    let burn = "DO 'BEGIN FOR n IN 1..4 LOOP PERFORM txid_current(); COMMIT; END LOOP; END'";

    // A draw finds room in the open tick, or has too high a transaction ID and so opens one.
    for (opens, others, end) in [
        (false, 1, ""),
        (false, 6, ""),
        (true, 1, ""),
        (true, 6, ""),
        (true, 2, "pg_cancel_backend(#)"),
        (true, 2, "pg_terminate_backend(#, 9000)"),
    ] {
        for step in 1.. {
            scene.db.run(burn);
            scene.draw(1);
            scene.db.run(if opens { burn } else { "" });
            let before = scene.last;
            let meanwhile = |scene: &mut Scene| {
                scene.poll();
                scene.draw(others);
            };
            let ids = scene.pausing(step, &insert, end, meanwhile);
            assert!(ids.iter().flatten().all(|id| *id > before));
            scene.last = scene.db.get("SELECT max(id) FROM t");
            scene.draw(2);
            scene.assert_all_delivered();
            if ids.is_none() {
                assert!(step > if opens { 15 } else { 5 });
                break;
            }
        }
    }

    // A writer is open when the reader begins, or begins during its pause. It ends then, or later.
    for (is_early, is_brief) in [(true, true), (true, false), (false, true), (false, false)] {
        for step in 1.. {
            let (mut writer, begin) = (server.db(), format!("BEGIN; {INSERT}"));
            writer.run(if is_early { &begin } else { "" });
            scene.db.run(INSERT);
            let rows = scene.pausing(step, &scene.query(), "", |scene| {
                writer.run(if is_early { "" } else { &begin });
                for _ in 0..3 {
                    scene
                        .db
                        .run("SELECT setval('snowflake_internal.shifted_at', 0)")
                        .run(burn)
                        .run(INSERT);
                }
                writer.run(if is_brief { "COMMIT" } else { "" });
            });
            scene.delivered.extend(rows.iter().flatten());
            writer.run(if is_brief { "" } else { "COMMIT" });
            scene.assert_all_delivered();
            if rows.is_none() {
                break;
            }
        }
    }
}

#[test]
fn no_id_repeats_or_falls_and_the_feed_misses_none() {
    explore(PLAIN_EDITION, LAYOUTS[0]);
}

pub fn with_the_sequence_above_the_worker() {
    explore(PLAIN_EDITION, LAYOUTS[1]);
}

/// Each rule of the mechanism, and the file without it.
pub fn without_each_rule() {
    let rules = [
        ("txid_current() + 0 * get('pulse')", "txid_current()"),
        ("<= pg_sequence_last_value('last_xid')", "> 0"),
        (
            "is_good(slot, base, snowflake_internal.settings())",
            "is_good(slot, snowflake_internal.get('snowflake_internal.base'), snowflake_internal.settings())",
        ),
        ("PERFORM setval('counter',", "PERFORM setval('base', slot), setval('counter',"),
        ("LOCK mutex IN SHARE UPDATE EXCLUSIVE MODE NOWAIT;", ""),
        ("WHEN id < base | (l.sequence_size - 1) THEN", "WHEN true THEN"),
        ("IF xid IS NULL OR 'committed' IN", "IF xid IS NULL OR 'no' IN"),
        (
            "setval('new_xid', xid), setval('new_id', id)",
            "setval('new_id', id), setval('new_xid', xid)",
        ),
        (
            "setval('old_xid', get('new_xid')), setval('old_id', get('new_id'))",
            "setval('old_id', get('new_id')), setval('old_xid', get('new_xid'))",
        ),
    ];
    let is_needless = |(rule, without): &(&str, &str)| {
        assert!(PLAIN_EDITION.contains(rule), "{rule}");
        catch_unwind(|| explore(&PLAIN_EDITION.replace(rule, without), LAYOUTS[0])).is_ok()
    };
    assert_eq!(rules.into_iter().filter(is_needless).collect::<Vec<_>>(), []);
}
