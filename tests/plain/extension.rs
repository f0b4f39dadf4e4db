//! The plain edition as an extension, and moving between the editions.

use std::path::Path;
use std::process::Command;

use super::{INSERT, with_table};
use crate::release::packages::copy_of_server;
use crate::support::process::{output, scratch};
use crate::support::{Db, Server, assert_contains, assert_rising, manual};

/// With no Rust on the path.
fn make(target: &str, root: &Path) -> Command {
    let mut command = Command::new("make");
    command.env("PATH", "/usr/bin:/bin").args([target, &format!("DESTDIR={}", root.display())]);
    command
}

fn files(root: &Path) -> String {
    output(Command::new("find").arg(root).args(["-name", "snowflake_id*", "-printf", "%f\n"]))
}

/// Puts the mark an hour ahead, and returns the ID of a row there.
fn ahead(db: &mut Db) -> i64 {
    db.run("SELECT snowflake_advance(snowflake_min_id(snowflake_timestamp(snowflake_nextval()) + '1h'))").get(INSERT)
}

#[test]
fn dumps_go_both_ways_and_new_ids_are_above_the_old() {
    let root = scratch();
    let bin = copy_of_server(root.path());
    output(&mut make("install-plain", root.path()));
    let stock = Server::from_programs(bin).not_preloaded().started();
    stock.db().run("CREATE ROLE owner LOGIN").run("CREATE DATABASE app OWNER owner");

    let library = with_table(Server::worker(9));
    library.db().run("CREATE ROLE owner; CREATE INDEX ON t (snowflake_timestamp(id, 'twitter')); CREATE VIEW v AS SELECT (snowflake_parse(id)).* FROM t");
    let first = ahead(&mut library.db());
    let file = library.path("dump");
    output(library.client("pg_dump").args(["-Fc", "-f"]).arg(&file));
    output(
        stock
            .client("pg_restore")
            .args(["--no-owner", "--exit-on-error", "-U", "owner", "-d", "app"])
            .arg(&file),
    );

    let mut db = stock.connect("owner", "app");
    db.expect(
        "SELECT extversion FROM pg_extension WHERE extname = 'snowflake_id'",
        concat!(env!("CARGO_PKG_VERSION"), "-plain"),
    );
    db.expect("SELECT id FROM t WHERE id <= snowflake_settled_id()", &first.to_string());
    db.refuses_ids("55000");
    let second = db.run("SELECT snowflake_configure(2)").get(INSERT);
    let third = ahead(&mut db);

    let other = Server::worker(1).started();
    other.db().run("CREATE ROLE owner");
    let mut db = stock.copy_database("owner", "app", &other, "back");
    assert_rising(&[first, second, third, db.get(INSERT)]);
    db.expect("SELECT worker_id FROM v ORDER BY created_at", "9\n2\n2\n1");

    stock.connect("owner", "app").run("DROP EXTENSION snowflake_id CASCADE; CREATE SCHEMA snowflake_internal; CREATE EXTENSION snowflake_id");
    output(&mut make("uninstall-plain", root.path()));
    assert_eq!(files(root.path()), "");
}

#[test]
fn it_does_not_replace_or_remove_the_librarys_files() {
    let root = scratch();
    output(Command::new("make").args(["install", &format!("DESTDIR={}", root.path().display())]));
    let before = files(root.path());
    assert_contains(
        &String::from_utf8_lossy(&make("install-plain", root.path()).output().unwrap().stderr),
        "has the snowflake_id library",
    );
    output(&mut make("uninstall-plain", root.path()));
    assert_eq!(files(root.path()), before);
}

#[test]
fn the_manuals_steps_move_the_bare_form_to_the_library() {
    let (source, target) = (with_table(Server::plain(9)), Server::worker(1).started());
    let old = ahead(&mut source.db());
    target.db().run("CREATE ROLE owner").run("CREATE DATABASE app");
    output(source.client("pg_dump").args(["-Fc", "-f"]).arg(target.path("app.dump")));
    let steps = manual::blocks("docs/plain.md", "Moving between the editions", "sh").remove(0);
    let mut shell = crate::support::process::command("sh", target.dir());
    shell.envs(target.client("psql").get_envs().filter_map(|(name, value)| Some((name, value?))));
    output(
        shell
            .env("PATH", format!("{}:/usr/bin:/bin", target.bin().display()))
            .args(["-ec", &steps]),
    );

    let mut db = target.connect("postgres", "app");
    assert_rising(&[old, db.get(INSERT)]);
    db.expect("SELECT count(*), to_regclass('snowflake_internal.counter'), to_regproc('snowflake_configure') FROM t", "2||");
}

#[test]
fn the_librarys_dump_restores_over_the_bare_form() {
    let (source, target) = (with_table(Server::worker(9)), Server::plain(1).ready());
    let (old, file) = (ahead(&mut source.db()), source.path("dump"));
    output(source.client("pg_dump").args(["-Fc", "-f"]).arg(&file));
    let list = output(source.client("pg_restore").arg("-l").arg(&file));
    let list: Vec<_> = list.lines().filter(|line| !line.contains("EXTENSION")).collect();
    let options = [
        "--no-owner",
        "--exit-on-error",
        "-U",
        "owner",
        "-d",
        "postgres",
        "-L",
        &target.file("list", list.join("\n")),
    ];
    output(target.client("pg_restore").args(options).arg(&file));
    assert_rising(&[old, target.db().get(INSERT)]);
}
