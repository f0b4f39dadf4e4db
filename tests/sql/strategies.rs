//! The `hostname` and `command` strategies.

use std::fs;
use std::path::Path;

use crate::support::{Server, assert_contains, eventually, in_parallel, until};

const WORKER: &str = "SELECT snowflake_worker_id(snowflake_nextval())";

fn on_host(name: &str, datacenter: &str) -> Server {
    let server = Server::new().with("snowflake_id.worker_id_strategy", " HostName ");
    server.on_host(name).with("snowflake_id.datacenter_id", datacenter).ready()
}

/// The command is whatever the file `command` holds at the time.
fn with_command() -> Server {
    let server = Server::new().with("snowflake_id.worker_id_strategy", "command");
    server.with("snowflake_id.worker_id_command", ". ../command # hunter2").ready()
}

#[test]
fn the_number_that_ends_the_host_name_is_the_worker_or_machine_id() {
    for (host, datacenter, worker) in
        [("pg-3", "", "3"), ("db15-007.dc2.example.com", "", "7"), ("pg3", "2", "67")]
    {
        on_host(host, datacenter).db().expect(WORKER, worker);
    }
}

#[test]
fn a_host_name_without_a_fitting_number_is_refused() {
    for (host, datacenter, cause) in [
        ("pg.dc2", "", "\"pg.dc2\" does not end in a number"),
        ("3f2a9c1b7de4", "", "random name of a Docker container"),
        ("pg-1024", "", "worker ID is 1024"),
        ("pg-32", "1", "machine ID is 32"),
    ] {
        assert_contains(&on_host(host, datacenter).db().refuses_ids("55000"), cause);
    }
}

#[test]
fn a_command_runs_once_per_start_however_many_ask() {
    let mut server = with_command();
    server.file("command", "echo run >>../runs; sleep 0.2; echo ' 42 '");
    in_parallel(4, |_| server.db().expect(WORKER, "42"));
    server.file("command", "printf '1, 7\\r\\n'");
    server.db().expect(WORKER, "42");
    assert_eq!(fs::read_to_string(server.path("runs")).unwrap(), "run\n");
    server.restart();
    server.db().expect(WORKER, "39");
}

#[test]
fn a_setting_that_contradicts_the_strategy_is_refused() {
    let commanded = with_command();
    commanded.file("command", "echo 3");
    for mut server in [commanded, on_host("pg-3", "")] {
        for (name, wrong, right) in [("worker_id", "901", "3"), ("machine_id", "4", "3")] {
            server.restart_with(&[(name, wrong)]);
            for _ in 0..2 {
                let error = server.db().refuses_ids("55000");
                assert_contains(&error, &format!("snowflake_id.{name}"));
                assert_contains(&error, "disagrees");
            }
            server.restart_with(&[(name, right)]);
            server.db().expect(WORKER, "3");
        }
        server.restart_with(&[("datacenter_id", "2")]);
        assert_contains(&server.db().refuses_ids("55000"), "disagrees");
    }
}

#[test]
fn a_failing_command_shows_its_cause_and_is_tried_again() {
    let server = with_command();
    let mut db = server.db();
    for (command, cause) in [
        ("echo 5; exit 3", "exit status: 3"),
        ("kill -9 $$", "signal: 9"),
        ("true", "did not print"),
        ("echo hunter2", "did not print"),
        ("echo 1 2 3", "did not print"),
        ("printf '\\377\\000'", "did not print"),
        ("echo 1,017", "thousands separator"),
        ("echo 1 017", "thousands separator"),
        ("echo 17; echo 17", "more than one line"),
        ("echo 1024", "worker ID is 1024"),
        ("yes", "over 256 bytes"),
    ] {
        server.file("command", command);
        assert_contains(&db.refuses_ids("55000"), cause);
        assert_contains(&db.text("SELECT problem FROM snowflake_status"), cause);
    }
    server.file("command", "echo 5");
    db.expect(WORKER, "5");
    assert!(!server.log().contains("hunter2"));
}

#[test]
fn a_hanging_command_is_ended_with_its_children_however_the_call_ends() {
    let server = with_command();
    server.file("command", "sleep 300 & echo $! >../pid; wait");
    let started = || {
        let pid: u32 = eventually("it runs", || {
            fs::read_to_string(server.path("pid")).ok()?.trim().parse().ok()
        });
        fs::remove_file(server.path("pid")).unwrap();
        format!("/proc/{pid}/cwd")
    };
    let assert_ends =
        |process: String| until("its child is gone", || !Path::new(&process).exists());

    assert_contains(&server.db().refuses_ids("55000"), "did not end within 5s");
    assert_ends(started());
    server.db().error("SET statement_timeout = '1s'; SELECT snowflake_nextval()", "57014");
    assert_ends(started());

    let mut db = server.db();
    let pid = db.pid();
    let caller = std::thread::spawn(move || db.try_ids(1));
    let process = started();
    server.db().run(&format!("SELECT pg_terminate_backend({pid})"));
    assert_ends(process);
    assert!(caller.join().unwrap().is_err());

    let mut db = server.db();
    let pid = db.pid();
    let caller = std::thread::spawn(move || db.try_ids(1));
    let process = started();
    server.kill_backend(pid);
    assert_ends(process);
    assert!(caller.join().unwrap().is_err());

    server.file("command", "sleep 300 & echo $! >../pid; echo 5");
    server.db().expect(WORKER, "5");
    assert_ends(started());
}

#[test]
fn a_command_inherits_no_socket() {
    let server = with_command();
    server.file("command", "ls -l /proc/self/fd >../descriptors; echo 5");
    server.db().expect(WORKER, "5");
    let descriptors = fs::read_to_string(server.path("descriptors")).unwrap();
    assert!(descriptors.contains("/dev/null"));
    assert!(!descriptors.contains("socket") && !descriptors.contains("pipe"), "{descriptors}");
}
