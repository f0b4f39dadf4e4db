//! The manual's two jobs, run by the real pg_cron.

use std::time::{SystemTime, UNIX_EPOCH};

use crate::support::{Server, manual};

const DAY: f64 = 86_400.0;

#[test]
fn the_nightly_jobs_create_and_drop_partitions() {
    let server = Server::worker(1)
        .with("shared_preload_libraries", "pg_cron")
        .with("cron.use_background_workers", "on");
    let mut server = server.with_clock().ready();
    let mut db = server.db();
    db.run("CREATE EXTENSION pg_cron")
        .script(&manual::blocks("docs/time.md", "Partitions", "sql").concat());
    db.script(&manual::blocks("docs/time.md", "Keeping them up", "sql")[0]);
    let first = db.text("SELECT min(ends_at) FROM snowflake_partitions");

    // Eight seconds before 03:00 UTC, 14 months on.
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs_f64();
    server.stop();
    server.start_at((430.0 * DAY - now % DAY + 3.0 * 3600.0 - 8.0).floor());
    let mut db = server.db();
    db.wait_for("SELECT count(*) = 2 FROM cron.job_run_details WHERE status = 'succeeded'");
    // pg_cron reports a job's success before it commits.
    db.wait_for(&format!(
        "SELECT min(ends_at) > '{first}' AND max(ends_at) > now() + '2 months' FROM snowflake_partitions"
    ));
    db.run("INSERT INTO events DEFAULT VALUES");
}
