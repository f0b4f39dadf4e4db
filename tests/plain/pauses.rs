//! One backend pauses before each read or write of a sequence in turn, and is then resumed, cancelled
//! or ended. Others draw and poll meanwhile. The clock is an hour behind the IDs.

use std::panic::{AssertUnwindSafe, catch_unwind};

use super::INSERT;
use crate::support::db::sqlstate;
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

/// Uses up the transaction IDs that the open tick covers, so that the next draw opens another.
const BURN: &str = "DO 'BEGIN FOR n IN 1..6 LOOP PERFORM txid_current(); COMMIT; END LOOP; END'";

struct Scene<'a> {
    server: &'a Server,
    db: Db,
    /// It gives up if the one that pauses has the lock.
    hasty: Db,
    delivered: Vec<i64>,
    /// The highest bound that a poll has had, and the last ID that was returned.
    settled: i64,
    last: i64,
}

impl Scene<'_> {
    fn draw(&mut self, count: usize) {
        for _ in 0..count {
            let Ok(id) = self.hasty.try_get(INSERT) else { return };
            assert_rising(&[std::mem::replace(&mut self.last, id), id]);
            self.poll();
        }
    }

    /// Opens a tick, and renews the feed's pairs if it may.
    fn shift(&mut self) {
        self.db.run("SELECT setval('snowflake_internal.shifted_at', 0)").run(BURN).run(INSERT);
    }

    /// The new rows, and then the bound. The planner does not run a call that is materialized.
    fn query(&self) -> String {
        format!(
            "WITH settled (bound) AS MATERIALIZED (SELECT snowflake_settled_id())
             SELECT ARRAY(SELECT id FROM t WHERE id > {} AND id <= bound ORDER BY id) || bound FROM settled",
            self.settled
        )
    }

    fn receive(&mut self, mut rows: Vec<i64>) {
        self.settled = self.settled.max(rows.pop().unwrap_or(0));
        self.delivered.extend(rows);
    }

    fn poll(&mut self) {
        let query = self.query();
        let rows = self.db.get(&query);
        self.receive(rows);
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
        .replace("+ 256", "+ 4")
        .replace("- 256", "- 4");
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
    let mut hasty = server.db();
    hasty.run("SET statement_timeout = '60ms'");
    let mut scene =
        Scene { server: &server, db, hasty, delivered: Vec::new(), settled: 0, last: 0 };
    let insert = format!("WITH new AS ({INSERT}) SELECT array_agg(id) FROM new");
    pause_a_draw(&mut scene, &insert);
    pause_a_reader(&mut scene);
    pause_a_shift(&mut scene, &insert);
}

/// It finds room in the open tick, or opens one: because that is full, or does not cover its transaction.
fn pause_a_draw(scene: &mut Scene, insert: &str) {
    for (used, burn, others, end) in [
        (1, "", 1, ""),
        (1, "", 6, ""),
        (1, BURN, 6, ""),
        (4, "", 1, ""),
        (4, "", 6, ""),
        (4, "", 0, "pg_cancel_backend(#)"),
        (1, BURN, 2, "pg_terminate_backend(#, 9000)"),
    ] {
        for step in 1.. {
            let fill = format!("INSERT INTO t SELECT FROM generate_series(1, {used})");
            let before = scene.db.run(BURN).run(&fill).run(burn).get("SELECT max(id) FROM t");
            scene.last = before;
            let meanwhile = |scene: &mut Scene| {
                scene.poll();
                scene.draw(others);
            };
            let ids = scene.pausing(step, insert, end, meanwhile);
            assert!(ids.iter().flatten().all(|id| *id > before));
            scene.poll();
            scene.last = scene.db.get("SELECT max(id) FROM t");
            scene.draw(2);
            scene.assert_all_delivered();
            if ids.is_none() {
                assert!(step > if (used, burn) == (1, "") { 5 } else { 15 });
                break;
            }
        }
    }
}

/// A writer is open when the reader begins, or begins during its pause. It ends then, or later.
fn pause_a_reader(scene: &mut Scene) {
    for (is_early, is_brief) in [(true, true), (true, false), (false, true), (false, false)] {
        for step in 1.. {
            let (mut writer, begin) = (scene.server.db(), format!("BEGIN; {INSERT}"));
            writer.run(if is_early { &begin } else { "" });
            scene.db.run(INSERT);
            let rows = scene.pausing(step, &scene.query(), "", |scene| {
                writer.run(if is_early { "" } else { &begin });
                (0..3).for_each(|_| scene.shift());
                writer.run(if is_brief { "COMMIT" } else { "" });
            });
            scene.receive(rows.clone().unwrap_or_default());
            writer.run(if is_brief { "" } else { "COMMIT" });
            scene.assert_all_delivered();
            if rows.is_none() {
                assert!(step > 3);
                break;
            }
        }
    }
}

/// A reader finds the pairs half written. A writer that its snapshot does not see is under the new pair
/// that is being written, or has ended and is under the old one.
fn pause_a_shift(scene: &mut Scene, insert: &str) {
    for has_ended in [false, true] {
        for step in 1.. {
            let (mut writer, mut reader) = (scene.server.db(), scene.server.db());
            (0..2).for_each(|_| scene.shift());
            writer.run("BEGIN").run(INSERT);
            if has_ended {
                scene.shift();
            }
            reader.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT");
            writer.run(if has_ended { "COMMIT" } else { "" });
            scene.db.run(BURN);
            let ids =
                scene.pausing(step, insert, "", |scene| scene.receive(reader.get(&scene.query())));
            writer.run(if has_ended { "" } else { "COMMIT" });
            scene.assert_all_delivered();
            if ids.is_none() {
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
        ("LOCK mutex IN SHARE UPDATE EXCLUSIVE MODE;", ""),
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

#[test]
fn ddl_that_waits_for_one_writer_and_blocks_another_stalls_nobody_for_good() {
    let server = Server::plain(1).ready();
    let (batch, mut db) = ("SELECT count(*) FROM snowflake_batch(9000)", server.db());
    let waiting = |count| format!("SELECT count(*) = {count} FROM pg_locks WHERE NOT granted");
    for first in ["", "LOCK snowflake_internal.mutex;"] {
        db.run("SET statement_timeout = '20s'; BEGIN").run(batch);
        let outcome = |db: &mut Db, sql: &str| {
            db.0.batch_execute(sql).err().map(|it| sqlstate(&it).to_owned())
        };
        let errors = std::thread::scope(|scope| {
            let ddl = format!("{first} ALTER SEQUENCE snowflake_internal.high_water CACHE 1");
            let (mut changer, mut writer) = (server.db(), server.db());
            let changer = scope.spawn(move || outcome(&mut changer, &ddl));
            server.db().wait_for(&waiting(1));
            let writer = scope.spawn(move || outcome(&mut writer, batch));
            server.db().wait_for(&waiting(2));
            let own = outcome(&mut db, batch);
            db.run("COMMIT");
            [own, changer.join().unwrap(), writer.join().unwrap()]
        });
        // With both locks it is a true deadlock, which PostgreSQL must be able to see.
        let expected = if first.is_empty() { &[][..] } else { &["40P01"] };
        assert_eq!(errors.into_iter().flatten().collect::<Vec<_>>(), expected);
    }
}
