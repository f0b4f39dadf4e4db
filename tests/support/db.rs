//! A connection whose methods panic, with the SQL, on anything unexpected.

use postgres::error::DbError;
use postgres::types::FromSqlOwned;
use postgres::{Client, SimpleQueryMessage};

use super::until;

pub struct Db(pub Client);

impl Db {
    #[track_caller]
    pub fn run(&mut self, sql: &str) -> &mut Self {
        self.lines(sql);
        self
    }

    /// Runs each statement apart, and returns the rows of the last.
    #[track_caller]
    pub fn script(&mut self, sql: &str) -> String {
        let mut rows = String::new();
        for statement in super::manual::statements(sql) {
            rows = match statement.split_once("\\gexec") {
                Some((query, _)) => self.gexec(query).join("\n"),
                None => self.text(&statement),
            };
        }
        rows
    }

    /// Runs each row of a query as a statement, as psql's `\gexec` does, and returns them.
    #[track_caller]
    pub fn gexec(&mut self, query: &str) -> Vec<String> {
        let statements = self.lines(query);
        statements.iter().for_each(|statement| _ = self.run(statement));
        statements
    }

    #[track_caller]
    pub fn get<T: FromSqlOwned>(&mut self, sql: &str) -> T {
        match self.try_get(sql) {
            Ok(value) => value,
            Err(error) => panic!("{sql}: {error:?}"),
        }
    }

    pub fn try_get<T: FromSqlOwned>(&mut self, sql: &str) -> Result<T, postgres::Error> {
        self.0.query_typed_one(sql, &[])?.try_get(0)
    }

    /// The rows as `psql -At` prints them.
    #[track_caller]
    pub fn lines(&mut self, sql: &str) -> Vec<String> {
        let messages = match self.0.simple_query(sql) {
            Ok(messages) => messages,
            Err(error) => panic!("{sql}: {error:?}"),
        };
        let line = |message| match message {
            SimpleQueryMessage::Row(row) => {
                Some((0..row.len()).map(|n| row.get(n).unwrap_or("")).collect::<Vec<_>>().join("|"))
            }
            _ => None,
        };
        messages.into_iter().filter_map(line).collect()
    }

    #[track_caller]
    pub fn text(&mut self, sql: &str) -> String {
        self.lines(sql).join("\n")
    }

    #[track_caller]
    pub fn expect(&mut self, sql: &str, expected: &str) {
        assert_eq!(self.text(sql), expected, "{sql}");
    }

    #[track_caller]
    pub fn wait_for(&mut self, sql: &str) {
        until(sql, || self.try_get(sql).unwrap_or(false));
    }

    #[track_caller]
    pub fn id(&mut self) -> i64 {
        self.get("SELECT snowflake_nextval()")
    }

    #[track_caller]
    pub fn ids(&mut self, count: usize) -> Vec<i64> {
        self.try_ids(count).unwrap()
    }

    pub fn try_ids(&mut self, count: usize) -> Result<Vec<i64>, postgres::Error> {
        self.try_get(&format!("SELECT ARRAY(SELECT snowflake_batch({count}))"))
    }

    /// `sql` raises `code`, and the connection survives.
    #[track_caller]
    pub fn error(&mut self, sql: &str, code: &str) -> DbError {
        let Err(error) = self.0.simple_query(sql) else { panic!("{sql} did not fail") };
        let Some(error) = error.as_db_error() else { panic!("{sql}: {error:?}") };
        assert_eq!(error.code().code(), code, "{sql}: {error}");
        self.run("ROLLBACK").expect("SELECT 1", "1");
        error.clone()
    }

    /// As [`Self::error`], with a hint. Returns message, detail and hint.
    #[track_caller]
    pub fn refuses(&mut self, sql: &str, code: &str) -> String {
        let error = self.error(sql, code);
        assert!(error.hint().is_some_and(|hint| !hint.is_empty()), "{sql}: no hint in {error}");
        error.to_string()
    }

    #[track_caller]
    pub fn refuses_ids(&mut self, code: &str) -> String {
        self.refuses("SELECT snowflake_nextval()", code)
    }

    /// Waits out the lead that the library's new cursor starts with.
    pub fn settle(&mut self) -> &mut Self {
        if !super::server::IS_PLAIN.get() {
            self.wait_for("SELECT lead = '0' FROM snowflake_status");
        }
        self
    }

    /// Waits until the process `pid` waits for one of our events.
    #[track_caller]
    pub fn await_event(&mut self, pid: i32, event: &str) {
        let event = if self.major() >= 17 { event } else { "Extension" };
        self.wait_for(&format!(
            "SELECT wait_event = '{event}' FROM pg_stat_activity WHERE pid = {pid}"
        ));
    }

    pub fn major(&mut self) -> i32 {
        self.get("SELECT current_setting('server_version_num')::int / 10000")
    }

    pub fn pid(&mut self) -> i32 {
        self.get("SELECT pg_backend_pid()")
    }
}

pub fn sqlstate(error: &postgres::Error) -> &str {
    error.code().map_or("", |code| code.code())
}
