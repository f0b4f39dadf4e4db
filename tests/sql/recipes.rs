//! Runs `docs/recipes.md`. In each section, an `ini` block restarts the server
//! with those settings, an `sql` block is run, and a `text` block is the rows of
//! the last statement before it.

use crate::support::{Server, manual};

#[test]
fn every_recipe_gives_the_rows_that_it_shows() {
    let sections: Vec<&str> =
        include_str!("../../docs/recipes.md").split("\n## ").skip(1).collect();
    assert!(sections.len() >= 6);
    for section in sections {
        let title = section.lines().next().unwrap();
        assert!(section.contains("```text"), "{title} shows no result");
        let mut server = Server::worker(1).ready();
        server.file("data/order.key", "0f".repeat(32) + "\n");

        let mut rows = String::new();
        for block in section.split("```").skip(1).step_by(2) {
            match block.trim_end().split_once('\n').unwrap() {
                ("ini", settings) => {
                    for (name, value) in
                        settings.lines().map(|line| line.split_once(" = ").unwrap())
                    {
                        server.configure(name, value.trim_matches('\''));
                    }
                    server.restart();
                }
                ("sql", script) => {
                    let (before, last) = script.rsplit_once(";\n").unwrap_or(("", script));
                    rows = server.db().run(before).text(last);
                }
                ("text", expected) => assert_eq!(rows, expected, "{title}"),
                (language, _) => panic!("{title} has a block of {language}"),
            }
        }
    }
}

#[test]
fn the_readmes_first_table_is_made_on_a_server_that_preloads_nothing() {
    let server = Server::new().not_preloaded().started();
    let example = ["Install", "A first table"]
        .map(|it| manual::blocks("README.md", it, "sql").concat())
        .concat();
    assert_eq!(server.db().script(&example), "1000000");
}
