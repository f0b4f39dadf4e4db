//! The snippets of `docs/frameworks.md`, with the real frameworks. Each has a script here
//! that inserts, inserts in bulk and looks rows up, and prints the keys that it learned.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use crate::support::process::output;
use crate::support::{Server, assert_contains, manual};

/// An application's folder, and a server with no extension yet.
struct Project(Server);

impl Project {
    fn new() -> Self {
        let server = Server::worker(1).not_preloaded().with("listen_addresses", "127.0.0.1");
        Self(server.with("log_statement", "mod").started())
    }

    fn write(&self, name: &str, contents: &str) {
        let path = self.0.path("app").join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }

    /// A snippet whose first line is a comment with its file's name.
    fn write_snippet(&self, snippet: &str) {
        self.write(snippet.lines().next().unwrap().split_once(' ').unwrap().1, snippet);
    }

    #[track_caller]
    fn run(&self, program: impl Into<PathBuf>, arguments: &str) -> String {
        let mut command = Command::new(program.into());
        command.current_dir(self.0.path("app")).args(arguments.split(' '));
        command.env(
            "DATABASE_URL",
            format!("postgresql://postgres@127.0.0.1:{}/postgres", self.0.port),
        );
        output(
            command
                .env("PGHOST", "127.0.0.1")
                .env("PGPORT", self.0.port.to_string())
                .env("PGUSER", "postgres"),
        )
    }

    /// The application knows each new row by its true key, and sent them in a few statements.
    #[track_caller]
    fn assert_learned(&self, printed: &str, table: &str) {
        let rows = format!("SELECT id || ' ' || item FROM {table} WHERE id > 2^60 ORDER BY id");
        assert_eq!(printed.lines().collect::<Vec<_>>(), self.0.db().lines(&rows));
        assert_eq!(printed.lines().count(), 2001);
        assert!(self.0.log().to_lowercase().matches("insert into").count() < 40);
    }
}

fn tool(name: &str) -> PathBuf {
    output(Command::new("scripts/tool").arg(name)).into()
}

fn snippets<const N: usize>(heading: &str, language: &str) -> [String; N] {
    manual::blocks("docs/frameworks.md", heading, language).try_into().unwrap()
}

#[test]
fn django() {
    let python = tool("python-clients").join("bin/python");
    let [field, model, extension, conversion] = snippets("Django", "python");
    for is_converted in [false, true] {
        let project = Project::new();
        project.write("manage.py", include_str!("django_app.py"));
        project.write("shop/migrations/__init__.py", "");
        project.write("shop/__init__.py", "");
        project.write_snippet(&field);
        let child =
            "class Line(models.Model):\n    order = models.ForeignKey(Order, models.CASCADE)\n";
        let manage = |arguments| project.run(&python, &format!("manage.py {arguments}"));
        if is_converted {
            project
                .write_snippet(&(model.replace("= SnowflakeField", "= models.AutoField") + child));
            manage("makemigrations");
            manage("migrate");
            project.0.db().run("INSERT INTO shop_order (item) VALUES ('old')");
        }
        project.write_snippet(&(model.clone() + child));
        project.write_snippet(if is_converted { &conversion } else { &extension });
        if !is_converted {
            manage("makemigrations");
        }
        manage("migrate");
        project.assert_learned(&manage("exercise"), "shop_order");
        assert_contains(&manage("makemigrations --check"), "No changes");
        manage("dumpdata -o rows.json shop.Line");
        manage("loaddata rows.json");
    }
}

#[test]
fn sqlalchemy_and_alembic() {
    let programs = tool("python-clients").join("bin");
    let [new_model, first_line, old_model, conversion] = snippets("SQLAlchemy", "python");
    for is_converted in [false, true] {
        let project = Project::new();
        let set_model = |model: &str| {
            project.write("app.py", &include_str!("sqlalchemy_app.py").replace("# MODEL", model))
        };
        let alembic = |arguments| project.run(programs.join("alembic"), arguments);
        // Writes a migration whose upgrade() begins with `lines`, and runs it.
        let migrate = |arguments, lines: &str| {
            alembic(arguments);
            let files = fs::read_dir(project.0.path("app/migrations/versions")).unwrap();
            let file = files
                .map(|entry| entry.unwrap().path())
                .filter(|path| path.is_file())
                .max()
                .unwrap();
            let start = "def upgrade() -> None:\n";
            let body: String = lines.lines().map(|line| format!("    {line}\n")).collect();
            let text = fs::read_to_string(&file).unwrap();
            assert_contains(&text, start);
            fs::write(file, text.replace(start, &format!("{start}{body}"))).unwrap();
            alembic("upgrade head");
        };
        set_model(&if is_converted {
            old_model.replace("BigInteger, ", "")
        } else {
            new_model.clone()
        });
        alembic("init migrations");
        project.write("migrations/env.py", "import app\napp.migrate()\n");
        migrate("revision --autogenerate --rev-id 1", if is_converted { "" } else { &first_line });
        if is_converted {
            set_model(&old_model);
            migrate("revision --rev-id 2", &conversion);
        }
        project.assert_learned(&project.run(programs.join("python"), "app.py"), "orders");
        assert_contains(&alembic("check"), "No new upgrade operations");
    }
}

#[test]
fn drizzle() {
    let modules = tool("node-clients").join("node_modules");
    let ([schema, config], [conversion]) = (snippets("Drizzle", "ts"), snippets("Drizzle", "sql"));
    for is_converted in [false, true] {
        let project = Project::new();
        project.write("app.ts", include_str!("drizzle_app.ts"));
        std::os::unix::fs::symlink(&modules, project.0.path("app/node_modules")).unwrap();
        project.write_snippet(&schema);
        project.write_snippet(&config);
        let (mut db, push) =
            (project.0.db(), || project.run(modules.join(".bin/drizzle-kit"), "push"));
        if is_converted {
            db.run("CREATE TABLE orders (id serial PRIMARY KEY, item text)").script(&conversion);
        } else {
            db.run("CREATE EXTENSION snowflake_id");
            assert_contains(&push(), "Changes applied");
        }
        project.assert_learned(&project.run(modules.join(".bin/tsx"), "app.ts"), "orders");
        assert_contains(&push(), "No changes detected");
        db.expect("SELECT ready FROM snowflake_status", "t");
    }
}

#[test]
fn rails() {
    let [creation, conversion] = snippets("Rails", "ruby");
    for is_converted in [false, true] {
        let project = Project::new();
        project.write("app.rb", include_str!("rails_app.rb"));
        if is_converted {
            let plain = creation
                .replace("enable_extension", "#")
                .replace("id: :bigint, default:", "id: :serial do |t| #");
            project.write("migrate/1_create_orders.rb", &plain);
            project.write("migrate/2_convert_orders.rb", &conversion);
        } else {
            project.write("migrate/1_create_orders.rb", &creation);
        }
        project.0.db().run("CREATE DATABASE test");
        project.assert_learned(&project.run("/usr/bin/ruby", "app.rb"), "orders");
    }
}

#[test]
fn an_id_from_node_postgres_survives_json() {
    let server = Server::worker(1).ready();
    let mut db = server.db();
    db.run("CREATE TABLE sent (id bigint); CREATE TABLE received (id bigint)");
    let modules = output(Command::new("scripts/tool").arg("node-clients")) + "/node_modules";
    let mut node = Command::new("node");
    node.env("NODE_PATH", modules)
        .env("PGHOST", server.dir())
        .env("PGPORT", server.port.to_string());
    output(
        node.env("PGUSER", "postgres")
            .env("PGDATABASE", "postgres")
            .arg("tests/slow/frameworks/node_postgres.js"),
    );
    db.expect("SELECT count(*) FROM (TABLE sent INTERSECT TABLE received) same", "1000");
}
