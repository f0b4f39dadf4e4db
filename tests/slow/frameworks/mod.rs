//! The snippets of `docs/frameworks.md`, with the real frameworks. Each has a script here
//! that inserts, inserts in bulk and looks rows up, and prints the keys that it learned.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use crate::release::packages::copy_of_server;
use crate::support::process::{output, scratch};
use crate::support::server::from_environment;
use crate::support::{Server, assert_contains, manual};

/// An application's folder, and a server with no extension yet.
struct Project(Server);

impl Project {
    /// Runs `test` for a new table on each edition, and then, with `true`, for a conversion.
    fn each(test: impl Fn(Self, bool)) {
        let root = scratch();
        let plain = copy_of_server(root.path());
        output(
            Command::new("make")
                .args(["install-plain", &format!("DESTDIR={}", root.path().display())]),
        );
        for (server, is_converted) in
            [(Server::from_programs(plain), false), (Server::new(), false), (Server::new(), true)]
        {
            let server = server
                .not_preloaded()
                .with("snowflake_id.worker_id", "1")
                .with("listen_addresses", "127.0.0.1");
            test(Self(server.with("log_statement", "mod").started()), is_converted);
        }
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

const AS_TEXT: &str = "Sending IDs as text";

fn django_project(project: &Project) -> (String, impl Fn(&str) -> String) {
    let python = tool("python-clients").join("bin/python");
    let [field, model, app, _] = snippets("Django", "python");
    project.write(
        "manage.py",
        &include_str!("django_app.py").replace(
            "# SERIALIZERS",
            &snippets::<2>(AS_TEXT, "python").concat().replace('\n', "\n    "),
        ),
    );
    for app in ["accounts", "shop"] {
        project.write(&format!("{app}/migrations/__init__.py"), "");
        project.write(&format!("{app}/__init__.py"), "");
    }
    project.write(
        "accounts/models.py",
        "from django.db import models\nclass Account(models.Model):\n    pass\n",
    );
    project.write_snippet(&field);
    project.write_snippet(&app);
    let child = "class Line(models.Model):\n    order = models.ForeignKey(Order, models.CASCADE)\n";
    (model + child, move |arguments: &str| project.run(&python, &format!("manage.py {arguments}")))
}

#[test]
fn django() {
    Project::each(|project, is_converted| {
        let (model, manage) = django_project(&project);
        project.write_snippet(&if is_converted {
            model.replace("= SnowflakeField", "= models.AutoField")
        } else {
            model.clone()
        });
        manage("makemigrations");
        manage("migrate");
        if is_converted {
            project.0.db().run("INSERT INTO shop_order (item) VALUES ('old')");
            project.write_snippet(&model);
            project.write_snippet(&snippets::<4>("Django", "python")[3]);
            manage("migrate");
        }
        project.assert_learned(&manage("exercise"), "shop_order");
        project
            .0
            .db()
            .expect("INSERT INTO accounts_account DEFAULT VALUES RETURNING id > 2^60", "t");
        assert_contains(&manage("makemigrations --check"), "No changes");
        manage("dumpdata -o rows.json shop.Line");
        manage("loaddata rows.json");
    });
}

#[test]
fn the_migration_that_django_writes_converts_nothing_and_the_survey_shows_it() {
    let project = Project(Server::worker(1).with("listen_addresses", "127.0.0.1").started());
    let (model, manage) = django_project(&project);
    for model in [model.replace("= SnowflakeField", "= models.AutoField"), model] {
        project.write_snippet(&model);
        manage("makemigrations");
        manage("migrate");
    }
    project.0.db().expect(
        "INSERT INTO shop_order (item) VALUES ('') RETURNING id; SELECT generator FROM snowflake_keys WHERE tbl = 'shop_order'::regclass",
        "1\nidentity",
    );
}

#[test]
fn sqlalchemy_and_alembic() {
    let programs = tool("python-clients").join("bin");
    let [model, first_line, conversion] = snippets("SQLAlchemy", "python");
    Project::each(|project, is_converted| {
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
        let serial = model
            .replace("BigInteger, ", "")
            .replace(", server_default=func.snowflake_nextval(monotonic=True)", "");
        set_model(if is_converted { &serial } else { &model });
        alembic("init migrations");
        project.write("migrations/env.py", "import app\napp.migrate()\n");
        migrate("revision --autogenerate --rev-id 1", if is_converted { "" } else { &first_line });
        if is_converted {
            set_model(&model);
            migrate("revision --rev-id 2", &(first_line.clone() + &conversion));
        }
        project.assert_learned(&project.run(programs.join("python"), "app.py"), "orders");
        assert_contains(&alembic("check"), "No new upgrade operations");

        project.0.db().run("DROP TABLE orders");
        project.run(
            programs.join("python"),
            "-c __import__('app').Base.metadata.create_all(__import__('app').engine)",
        );
        project.0.db().expect("INSERT INTO orders (item) VALUES ('') RETURNING id > 2^60, (SELECT count(*) FROM json_object_keys(to_json(orders)))", "t|2");
    });
}

#[test]
fn drizzle() {
    let modules = tool("node-clients").join("node_modules");
    let (files, [extension, conversion]) =
        (snippets::<3>("Drizzle", "ts"), snippets("Drizzle", "sql"));
    Project::each(|project, is_converted| {
        project.write(
            "app.ts",
            &include_str!("drizzle_app.ts").replace("// TO JSON", &snippets::<1>(AS_TEXT, "ts")[0]),
        );
        std::os::unix::fs::symlink(&modules, project.0.path("app/node_modules")).unwrap();
        files.iter().for_each(|file| project.write_snippet(file));
        let (mut db, push) =
            (project.0.db(), || project.run(modules.join(".bin/drizzle-kit"), "push"));
        db.run(&extension);
        if is_converted {
            db.run("CREATE TABLE orders (id int GENERATED BY DEFAULT AS IDENTITY PRIMARY KEY)")
                .run(&conversion)
                .run("DROP TABLE orders");
            db.run("CREATE TABLE orders (id serial PRIMARY KEY, item text)").run(&conversion);
        }
        assert_contains(&push(), "Changes applied");
        project.assert_learned(&project.run(modules.join(".bin/tsx"), "app.ts"), "orders");
        assert_contains(&push(), "No changes detected");
        db.id();
    });
}

#[test]
fn typeorm() {
    let modules = tool("node-clients").join("node_modules");
    Project::each(|project, is_converted| {
        project.write("app.ts", include_str!("typeorm_app.ts"));
        project.write("tsconfig.json", r#"{"compilerOptions": {"experimentalDecorators": true}}"#);
        std::os::unix::fs::symlink(&modules, project.0.path("app/node_modules")).unwrap();
        project.write_snippet(&snippets::<1>("TypeORM", "ts")[0]);
        let mut db = project.0.db();
        db.run(&snippets::<1>("TypeORM", "sql")[0]);
        if is_converted {
            db.run("CREATE TABLE orders (id serial PRIMARY KEY, item text NOT NULL); SELECT ids.snowflake_convert('orders')");
        }
        project.assert_learned(&project.run(modules.join(".bin/tsx"), "app.ts"), "orders");
        project.run(modules.join(".bin/tsx"), "app.ts drop");
        db.expect("SELECT to_regclass('orders'), ids.snowflake_nextval() > 0", "|t");
    });
}

#[test]
fn rails() {
    let [creation, conversion, _] = snippets("Rails", "ruby");
    Project::each(|project, is_converted| {
        project.write(
            "app.rb",
            &include_str!("rails_app.rb").replace("# MODEL", &snippets::<1>(AS_TEXT, "ruby")[0]),
        );
        if is_converted {
            let serial = creation
                .replace("up_only", "#")
                .replace("id: :bigint, default:", "id: :serial do |t| #");
            project.write("migrate/1_create_orders.rb", &serial);
            project.write("migrate/2_convert_orders.rb", &conversion);
        } else {
            project.write("migrate/1_create_orders.rb", &creation);
        }
        project.write(
            "migrate/3_create_copies.rb",
            &creation.replace("Orders", "Copies").replace("orders", "copies"),
        );
        project.0.db().run("CREATE DATABASE test");
        project.assert_learned(&project.run("/usr/bin/ruby", "app.rb"), "orders");
    });
}

/// A server without the library, and an application that has the plain edition's file.
fn hosted() -> Project {
    let server = Server::from_programs(from_environment("SNOWFLAKE_STOCK_BINDIR"));
    let project = Project(server.not_preloaded().with("listen_addresses", "127.0.0.1").started());
    for name in ["snowflake_id.sql", "db/snowflake_id.sql"] {
        project.write(name, include_str!("../../../sql/plain/snowflake_id.sql"));
    }
    project
}

#[test]
fn alembic_installs_the_bare_form() {
    let (project, [snippet]) = (hosted(), snippets("The bare form", "python"));
    let script =
        include_str!("alembic_bare.py").replace("# UPGRADE", &snippet.replace('\n', "\n    "));
    project.write("app.py", &script);
    project.run(tool("python-clients").join("bin/python"), "app.py");
    project.0.db().expect("SELECT snowflake_worker_id(snowflake_nextval())", "1");
}

#[test]
fn rails_loads_structure_sql_as_an_owner_with_the_bare_form_or_the_extension_in_template1() {
    let ([_, _, settings], [database]) =
        (snippets("Rails", "ruby"), snippets("The bare form", "yaml"));
    let library = Project(Server::worker(1).with("listen_addresses", "127.0.0.1").started());
    library.0.connect("postgres", "template1").run("CREATE EXTENSION snowflake_id");
    for (project, form, database) in
        [(hosted(), "bare", &*database), (library, "extension", "test: {}")]
    {
        project.0.db().run("CREATE ROLE app LOGIN CREATEDB");
        project.write("database.yml", database);
        project.write(
            "app.rb",
            &include_str!("rails_structure.rb")
                .replace("# FLAGS", settings.lines().next().unwrap()),
        );
        project.run("/usr/bin/ruby", &format!("app.rb {form}"));
        project.0.connect("app", "test").expect("SELECT snowflake_worker_id(id) FROM orders", "1");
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
