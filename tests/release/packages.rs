//! What a release consists of.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::support::process::{output, scratch};
use crate::support::server::PLAIN_EDITION;
use crate::support::{Server, assert_contains, assert_rising};

const VERSION: &str = env!("CARGO_PKG_VERSION");

#[test]
fn every_copy_of_the_version_agrees() {
    let meta: Value = serde_json::from_str(include_str!("../../META.json")).unwrap();
    assert_eq!(meta["version"], VERSION);
    assert_eq!(meta["provides"]["snowflake_id"]["version"], VERSION);
    let newest_entry =
        include_str!("../../CHANGELOG.md").lines().find(|line| line.starts_with("## "));
    assert_eq!(newest_entry.unwrap().split(' ').nth(1), Some(VERSION));
    let server = Server::worker(1).ready();
    server
        .db()
        .expect("SELECT extversion FROM pg_extension WHERE extname = 'snowflake_id'", VERSION);
}

/// Mirrors the server under `root`, without the extension, and returns its programs.
pub fn copy_of_server(root: &Path) -> PathBuf {
    fs::set_permissions(root, fs::Permissions::from_mode(0o755)).unwrap();
    output(Command::new("scripts/copy-server").arg(root)).into()
}

/// dpkg on a private root, which holds a copy of PostgreSQL and nothing of the checkout.
fn dpkg(root: &Path) -> Command {
    let mut command = Command::new("dpkg");
    command.env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin").arg(format!("--root={}", root.display()));
    command.args([
        "--log=/dev/null",
        "--force-not-root",
        "--force-depends",
        "--force-script-chrootless",
    ]);
    command
}

#[test]
fn the_packages_install_work_and_the_deb_goes_away() {
    let (packages, root) = (scratch(), scratch());
    output(
        Command::new("make").arg("package").arg(format!("PACKAGES={}", packages.path().display())),
    );
    let package = |ending| {
        let mut files = fs::read_dir(packages.path()).unwrap().map(|entry| entry.unwrap().path());
        files.find(|path| path.extension().unwrap() == ending).unwrap()
    };
    let name = output(Command::new("dpkg-deb").arg("--field").arg(package("deb")).arg("Package"));
    let maintainer =
        output(Command::new("dpkg-deb").arg("--field").arg(package("deb")).arg("Maintainer"));
    assert!(maintainer.contains(" <") && maintainer.contains('@') && maintainer.ends_with('>'));
    let bin = copy_of_server(root.path());
    let assert_works = || {
        let server = Server::from_programs(bin.clone()).with("snowflake_id.worker_id", "8").ready();
        let major = server.db().text("SELECT current_setting('server_version_num')::int / 10000");
        assert_eq!(name, format!("postgresql-{major}-snowflake-id"));
        server.db().expect("SELECT snowflake_worker_id(snowflake_nextval())", "8");
    };

    for folder in ["var/lib/dpkg", "usr/bin"] {
        fs::create_dir_all(root.path().join(folder)).unwrap();
    }
    output(dpkg(root.path()).arg("--install").arg(package("deb")));
    assert_works();
    let plan = fs::read_link(root.path().join("etc/alternatives/snowflake_id-plan")).unwrap();
    let mut plan = Command::new(root.path().join(plan.strip_prefix("/").unwrap()));
    let hosted = Server::plain(1).started();
    hosted.db().run("CREATE TABLE t (id serial)");
    assert_contains(
        &output(plan.env_remove("SNOWFLAKE_BINDIR").arg(hosted.conninfo())),
        "public.t.id",
    );
    let plain = root.path().join(format!("usr/share/{name}/plain/snowflake_id.sql"));
    assert_eq!(fs::read_to_string(plain).unwrap(), PLAIN_EDITION);
    assert_contains(&output(dpkg(root.path()).args(["--status", &name])), "libc6");
    output(dpkg(root.path()).args(["--purge", &name]));
    assert_eq!(
        output(Command::new("find").arg(root.path()).args([
            "-type",
            "f",
            "-name",
            "snowflake_id*"
        ])),
        ""
    );

    output(Command::new("tar").arg("-xzf").arg(package("gz")).arg("-C").arg(root.path()));
    assert_works();
}

#[test]
fn the_lean_build_makes_ids_and_refuses_what_it_lacks() {
    let root = scratch();
    let bin = copy_of_server(root.path());
    let destination = format!("DESTDIR={}", root.path().display());
    output(Command::new("make").args(["install", "LEAN=1", &destination]));

    let mut server = Server::from_programs(bin).with("snowflake_id.worker_id", "8").ready();
    let mut db = server.db();
    db.expect("SELECT snowflake_worker_id(snowflake_nextval())", "8");
    db.expect("SELECT count(*) FROM snowflake_counters", "0");
    assert_contains(&db.refuses("SELECT snowflake_counter_nextval('c')", "55000"), "no counters");
    server.restart_with(&[("worker_id_strategy", "lease")]);
    assert_contains(&server.db().refuses_ids("55000"), "is not a strategy");
}

#[test]
fn a_build_installed_over_a_running_one_never_makes_a_second_cursor() {
    let root = scratch();
    let bin = copy_of_server(root.path());
    let install = |build: &str| {
        let destination = format!("DESTDIR={}", root.path().display());
        output(Command::new("make").args(["install", build, &destination]));
    };
    install("LEAN=");
    let server = Server::from_programs(bin).not_preloaded();
    let mut server = server.with("snowflake_id.worker_id", "8").ready();
    let mut old = server.db();
    let first = old.id();

    let assert_refused = || {
        assert_contains(&server.db().refuses_ids("55000"), "another build");
        server.db().expect("SELECT ready, hint FROM snowflake_status", "f|Restart the server.");
    };
    change_source_hash(&output(server.program("pg_config").arg("--pkglibdir")));
    assert_refused();
    install("LEAN=1");
    assert_refused();
    let second = old.id();
    server.restart();
    assert_rising(&[first, second, server.db().id()]);
}

/// Installs the library as another commit of this version would have built it.
fn change_source_hash(libraries: &str) {
    let path = format!("{libraries}/snowflake_id.so");
    let (mut library, hash) = (fs::read(&path).unwrap(), env!("SOURCE_HASH").as_bytes());
    let place = library.windows(hash.len()).position(|bytes| bytes == hash).unwrap();
    library[place] ^= 1;
    fs::remove_file(&path).unwrap();
    fs::write(&path, library).unwrap();
}

#[test]
fn a_second_copy_beside_a_preloaded_one_is_refused() {
    let server = Server::worker(1);
    let libraries = output(server.program("pg_config").arg("--pkglibdir"));
    let copy = server.file("copy.so", fs::read(format!("{libraries}/snowflake_id.so")).unwrap());
    let server = server.with("shared_preload_libraries", &copy).ready();
    assert_contains(&server.db().refuses_ids("55000"), "another build");
}

#[test]
fn installcheck_passes_with_and_without_a_worker_id() {
    for server in [Server::worker(1), Server::new().not_preloaded()] {
        let server = server.started();
        let mut make = Command::new("make");
        make.env("PGHOST", server.dir())
            .env("PGPORT", server.port.to_string())
            .env("PGUSER", "postgres");
        assert_contains(&output(make.arg("installcheck")), "All 1 tests passed");
    }
}
