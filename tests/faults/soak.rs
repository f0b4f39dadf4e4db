//! Writers run while seeded random faults strike. Every ID that reaches a client
//! is logged: none may repeat, and each must exceed all that had arrived before
//! its call began. A poller must receive every committed row once, and in order.
//! `make soak` sets the sizes. The plain edition promises that only for IDs that were committed.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicUsize, Ordering::SeqCst};
use std::sync::{Mutex, RwLock};
use std::thread;

use fastrand::Rng;
use postgres::{Config, NoTls};

use crate::both_ways;
use crate::support::db::sqlstate;
use crate::support::server::IS_PLAIN;
use crate::support::{
    Db, Server, assert_contains, assert_rising_and_distinct, in_parallel, pause, until,
};

both_ways!(no_fault_makes_an_id_repeat_or_fall,);

#[test]
fn nor_in_the_plain_edition() {
    IS_PLAIN.set(true);
    no_fault_makes_an_id_repeat_or_fall();
}

const WRITERS: usize = 3;

/// What a fault may cause: a lost connection, a cancel, or a refusal while the
/// clock is out of bounds. PostgreSQL itself can overlook a partition that is attached while a
/// connection first lists them, which gives a writer 23514.
const EXPECTED_ERRORS: [&str; 7] = ["", "57P01", "57P02", "57P03", "57014", "55000", "23514"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fault {
    StepBack,
    StepPastMaxLag,
    JumpAhead,
    Restart,
    ImmediateStop,
    KillBackend,
    Cancel,
    AlterSequence,
    LowerMark,
    Promotion,
    DumpAndRestore,
    OtherWorkerId,
    AttachPartition,
    CancelledTool,
    RefusedCopy,
}

const FAULTS: [Fault; 15] = {
    use Fault::*;
    [
        StepBack,
        StepPastMaxLag,
        JumpAhead,
        Restart,
        ImmediateStop,
        KillBackend,
        Cancel,
        AlterSequence,
        LowerMark,
        Promotion,
        DumpAndRestore,
        OtherWorkerId,
        AttachPartition,
        CancelledTool,
        RefusedCopy,
    ]
};

fn size(name: &str, default: usize) -> usize {
    std::env::var(name).map_or(default, |value| value.parse().expect(name))
}

/// Its worker ID is 1, from the map where the edition has one.
fn on_soak_host(server: Server) -> Server {
    let server = server.on_host("soak").with("snowflake_id.worker_id_strategy", "map");
    server.with("snowflake_id.worker_id_map", "soak=1").with_coarse_clock()
}

struct Soak {
    is_plain: bool,
    /// The newest partition of the feed, which writers fill.
    partition: AtomicUsize,
    /// Where writers connect.
    address: Mutex<Config>,
    /// Writers hold it shared during a call, so that a switchover can drain them.
    gate: RwLock<()>,
    highest: AtomicI64,
    count: AtomicUsize,
    is_over: AtomicBool,
}

impl Soak {
    fn write(&self, mut rng: Rng) -> Vec<i64> {
        let (mut log, mut connection) = (vec![], None);
        while !self.is_over.load(SeqCst) {
            let _calling = self.gate.read().unwrap();
            let before = self.highest.load(SeqCst);
            match self.call(&mut connection, &mut rng) {
                Ok(ids) => {
                    assert!(ids[0] > before, "{} came after {before}", ids[0]);
                    self.highest.fetch_max(ids[ids.len() - 1], SeqCst);
                    self.count.fetch_add(ids.len(), SeqCst);
                    log.extend(ids);
                }
                Err(error) => assert!(EXPECTED_ERRORS.contains(&sqlstate(&error)), "{error:?}"),
            }
            pause(if connection.is_some() { 1 } else { 10 });
        }
        log
    }

    /// Makes a batch, and leaves its transaction open until the next call if the edition allows.
    fn call(&self, kept: &mut Option<Db>, rng: &mut Rng) -> Result<Vec<i64>, postgres::Error> {
        let mut db = match kept.take().filter(|_| rng.u8(..20) != 0) {
            Some(db) => db,
            None => Db(self.address.lock().unwrap().clone().connect(NoTls)?),
        };
        db.0.batch_execute(if rng.u8(..5) == 0 { "COMMIT; BEGIN" } else { "ROLLBACK; BEGIN" })?;
        let ids = db.try_ids(1 << rng.u8(..14))?;
        let (partition, end) =
            (self.partition.load(SeqCst), if self.is_plain { "COMMIT; BEGIN" } else { "" });
        db.0.batch_execute(&format!("INSERT INTO feed VALUES ({}, {partition}); {end}", ids[0]))?;
        *kept = Some(db);
        Ok(ids)
    }

    /// Returns all that it received, the last of it after the writers have gone.
    fn poll(&self, have_writers_gone: &AtomicBool) -> Vec<i64> {
        let (mut received, mut connection) = (vec![], None::<Db>);
        loop {
            let is_last = have_writers_gone.load(SeqCst);
            let calling = self.gate.read().unwrap();
            let mut poll = || {
                let connect = || self.address.lock().unwrap().clone().connect(NoTls).map(Db);
                let mut db = connection.take().map_or_else(connect, Ok)?;
                let mut bound = String::from("snowflake_settled_id()");
                if self.is_plain {
                    bound = db.try_get(&format!("SELECT {bound}::text"))?;
                }
                let rows: Vec<i64> = db.try_get(&format!(
                    "SELECT ARRAY(SELECT id FROM feed WHERE id > {} AND id <= {bound} ORDER BY id)",
                    received.last().unwrap_or(&0)
                ))?;
                connection = Some(db);
                Ok(rows)
            };
            match poll() {
                Ok(rows) if is_last => return [received, rows].concat(),
                Ok(rows) => received.extend(rows),
                Err(error) => assert!(EXPECTED_ERRORS.contains(&sqlstate(&error)), "{error:?}"),
            }
            drop(calling);
            pause(2);
        }
    }

    fn await_ids(&self, count: usize) {
        let target = self.count.load(SeqCst) + count;
        until("the writers go on", || self.count.load(SeqCst) >= target);
    }

    /// `clock` is the server's offset from real time.
    fn strike(&self, fault: Fault, server: &mut Server, clock: &mut f64, rng: &mut Rng) {
        // Near enough to the highest ID for max_clock_lag.
        let behind = (*clock - [0.05, 10.0, 3600.0][rng.usize(..3)]).max(-20.0 * 3600.0);
        match fault {
            Fault::StepBack => server.set_clock(behind),
            Fault::StepPastMaxLag => {
                server.set_clock(-3.0 * 86_400.0);
                if !self.is_plain {
                    server.db().refuses_ids("55000");
                }
                server.set_clock(behind);
            }
            Fault::JumpAhead => {
                *clock = rng.f64() * 3600.0;
                return server.set_clock(*clock);
            }
            Fault::Restart | Fault::ImmediateStop => {
                server.stop_with(if fault == Fault::Restart {
                    libc::SIGINT
                } else {
                    libc::SIGQUIT
                });
                server.start_at(behind);
            }
            Fault::KillBackend => {
                server.set_clock(behind);
                let mut victim = server.db();
                server.kill_backend(victim.pid());
            }
            Fault::Cancel => {
                let cancel = "SELECT pg_cancel_backend(pid) FROM pg_stat_activity
                              WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()";
                server.db().run(cancel);
                return;
            }
            Fault::AlterSequence => {
                server.db().run("ALTER SEQUENCE snowflake_internal.high_water CACHE 1");
                return;
            }
            Fault::LowerMark => {
                // The promise returns once every permit has been renewed.
                server.db().run("SELECT setval('snowflake_internal.high_water', 1)");
                return server
                    .db()
                    .wait_for("SELECT last_value > 1 FROM snowflake_internal.high_water");
            }
            Fault::Promotion | Fault::DumpAndRestore => self.move_house(fault, server, behind),
            Fault::OtherWorkerId if self.is_plain => {
                server.db().run(&format!("SELECT snowflake_configure({})", rng.u16(..1024)));
                return;
            }
            Fault::OtherWorkerId => {
                server.reload("snowflake_id.worker_id_map", "soak=2, other=1");
                server.db().refuses_ids("55000");
                return server.reload("snowflake_id.worker_id_map", "soak=1");
            }
            Fault::AttachPartition => return self.attach(server, self.partition.load(SeqCst) + 1),
            Fault::RefusedCopy => return self.refuse_a_copy(server, *clock, rng),
            Fault::CancelledTool => return self.cancel_tools(server, rng),
        }
        *clock = behind;
    }

    /// With a static worker ID for a while, a backup or a standby is started beside its source.
    fn refuse_a_copy(&self, server: &mut Server, clock: f64, rng: &mut Rng) {
        if self.is_plain {
            return;
        }
        server.restart_with(&[("worker_id_strategy", "static")]);
        server.db().id();
        let is_standby = rng.bool();
        let mut copy =
            if is_standby { server.standby() } else { server.backup(&[]) }.with_coarse_clock();
        copy.start_at(clock);
        if is_standby {
            copy.admin().expect("SELECT pg_promote()", "t");
        }
        assert_contains(&copy.db().refuses_ids("55000"), "another server");
        server.restart_with(&[("worker_id_strategy", "map")]);
    }

    fn attach(&self, server: &Server, number: usize) {
        let (name, bound) = (format!("feed_{number}"), format!("FOR VALUES IN ({number})"));
        // Only the library can mend a poller's list of partitions.
        server.db().run(&match self.is_plain {
            true => format!("CREATE TABLE {name} PARTITION OF feed {bound}"),
            false => format!(
                "CREATE TABLE {name} (LIKE feed); ALTER TABLE feed ATTACH PARTITION {name} {bound}"
            ),
        });
        self.partition.store(number, SeqCst);
    }

    /// The plain edition's only tool is its own file.
    fn cancel_tools(&self, server: &Server, rng: &mut Rng) {
        let mut db = server.db();
        db.run("CREATE TABLE old (id serial PRIMARY KEY); INSERT INTO old SELECT generate_series(1, 2000)");
        let statements = match self.is_plain {
            true => vec![crate::support::server::PLAIN_EDITION.into()],
            false => [
                db.lines("SELECT snowflake_widen_script('{old.id}')"),
                vec!["SELECT snowflake_convert('old')".into()],
            ]
            .concat(),
        };
        for statement in statements {
            let mut db = server.db();
            let errors = [&format!("SET statement_timeout = {}", rng.u8(1..60)), &statement]
                .map(|sql| db.0.batch_execute(sql).err());
            let is_expected =
                |error: &postgres::Error| ["57014", "55000"].contains(&sqlstate(error));
            assert!(errors.iter().flatten().all(is_expected), "{errors:?}");
        }
        db.expect("SELECT count(DISTINCT id) FROM old; DROP TABLE old", "2000");
    }

    /// The promise covers what the copy holds, so writers wait while it catches up.
    fn move_house(&self, fault: Fault, server: &mut Server, clock: f64) {
        let is_promotion = fault == Fault::Promotion;
        let next = if is_promotion { server.standby() } else { Server::worker(1) };
        let mut next = on_soak_host(next);
        next.start_at(clock);

        let _drained = self.gate.write().unwrap();
        // Or a writer could still commit here, in a transaction that it has left open.
        let end_others = "SELECT count(pg_terminate_backend(pid)) = 0 FROM pg_stat_activity
                          WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()";
        server.admin().wait_for(end_others);
        if is_promotion {
            let flushed = server.db().text("SELECT pg_current_wal_flush_lsn()");
            next.db().wait_for(&format!("SELECT pg_last_wal_receive_lsn() >= '{flushed}'"));
            server.crash();
            next.admin().expect("SELECT pg_promote()", "t");
        } else {
            let dump = crate::support::process::output(
                server.client("pg_dump").arg("--rows-per-insert=1000"),
            );
            let statements: Vec<&str> =
                dump.lines().filter(|line| !line.starts_with('\\')).collect();
            next.db().run(&statements.join("\n"));
            next.db().run(if self.is_plain { "SELECT snowflake_configure(1)" } else { "" });
        }
        *self.address.lock().unwrap() = next.config("postgres", "postgres");
        *server = next;
    }
}

/// Stops the writers or the poller when the faults end, also by a panic.
struct Finish<'a>(&'a AtomicBool);

impl Drop for Finish<'_> {
    fn drop(&mut self) {
        self.0.store(true, SeqCst);
    }
}

fn no_fault_makes_an_id_repeat_or_fall() {
    let (ids, faults) = (size("SOAK_IDS", 2_000_000), size("SOAK_FAULTS", FAULTS.len()));
    let seed = size("SOAK_SEED", 1) as u64;
    let mut server = on_soak_host(Server::worker(1)).ready();
    server.db().run(
        "CREATE TABLE feed (id bigint, part int, PRIMARY KEY (id, part)) PARTITION BY LIST (part)",
    );
    let soak = Soak {
        is_plain: IS_PLAIN.get(),
        partition: AtomicUsize::default(),
        address: Mutex::new(server.config("postgres", "postgres")),
        gate: RwLock::default(),
        highest: AtomicI64::default(),
        count: AtomicUsize::default(),
        is_over: AtomicBool::default(),
    };

    soak.attach(&server, 0);

    let mut struck = BTreeMap::new();
    let have_writers_gone = AtomicBool::new(false);
    let (logs, received) = thread::scope(|scope| {
        let poller = scope.spawn(|| soak.poll(&have_writers_gone));
        let finish_polling = Finish(&have_writers_gone);
        let writers =
            scope.spawn(|| in_parallel(WRITERS, |n| soak.write(Rng::with_seed(seed + n as u64))));
        let finish = Finish(&soak.is_over);
        let (mut rng, mut clock) = (Rng::with_seed(seed), 0.0);
        let mut plan: Vec<Fault> = FAULTS.into_iter().cycle().take(faults).collect();
        rng.shuffle(&mut plan);
        for fault in plan {
            soak.await_ids(ids / faults);
            soak.strike(fault, &mut server, &mut clock, &mut rng);
            *struck.entry(fault).or_insert(0) += 1;
        }
        soak.await_ids(faults);
        drop(finish);
        let logs = writers.join().unwrap();
        server
            .db()
            .wait_for("SELECT count(*) = 0 FROM pg_stat_activity WHERE backend_xid IS NOT NULL");
        if !soak.is_plain {
            server.db().wait_for("SELECT count(*) = 0 FROM snowflake_writers");
        }
        drop(finish_polling);
        (logs, poller.join().unwrap())
    });
    assert_eq!(received, server.db().get::<Vec<i64>>("SELECT array_agg(id ORDER BY id) FROM feed"));
    assert_rising_and_distinct(&logs);
    let count = soak.count.into_inner();
    assert!(count >= ids);
    println!(
        "seed {seed}: {count} IDs, all distinct and in order, and {} rows polled, through {faults} faults: {struck:?}",
        received.len()
    );
}
