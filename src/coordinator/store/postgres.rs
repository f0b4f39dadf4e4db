//! PostgreSQL as a store: one row for each entry, each statement a transaction.

use std::rc::Rc;
use std::time::Duration;

use rustls::crypto::ring;
use rustls::pki_types::{CertificateDer, pem::PemObject};
use rustls::{ClientConfig, RootCertStore};
use tokio::task::AbortHandle;
use tokio_postgres::config::{LoadBalanceHosts, SslMode, TargetSessionAttrs};
use tokio_postgres::error::SqlState;
use tokio_postgres::tls::MakeTlsConnect;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Config, NoTls, Row, Socket};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::coordinator::driver::Driver;
use crate::coordinator::endpoint::{Endpoint, bad_url};
use crate::coordinator::failure::{Failure, Result};
use crate::coordinator::store::{Entry, Key, Store, Version};

/// Leaves time for the next host within the driver's limit.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);

/// The lock keeps servers that start together from racing to make the table. A
/// role that finds it made needs no right to create anything.
const SET_UP: &str = "
    SET search_path = pg_catalog, pg_temp;
    SET default_transaction_isolation = 'read committed';
    SET statement_timeout = '10s';
    SELECT set_config('synchronous_commit', 'on', false)
        WHERE current_setting('synchronous_commit') <> 'remote_apply';
    DO $$ BEGIN
        IF to_regclass('snowflake_coordinator.entries') IS NOT NULL THEN RETURN; END IF;
        PERFORM pg_advisory_xact_lock(hashtextextended('snowflake_coordinator', 0));
        IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = 'snowflake_coordinator') THEN
            CREATE SCHEMA snowflake_coordinator;
        END IF;
        CREATE TABLE IF NOT EXISTS snowflake_coordinator.entries (
            namespace text,
            kind text,
            name text,
            number bigint NOT NULL,
            note text NOT NULL,
            version bigint NOT NULL,
            PRIMARY KEY (namespace, kind, name)
        );
    END $$";

const READ: &str = "
    SELECT number, note, version FROM snowflake_coordinator.entries
    WHERE (namespace, kind, name) = ($1, $2, $3)";

const CREATE: &str = "
    INSERT INTO snowflake_coordinator.entries VALUES ($1, $2, $3, $4, $5, 1)
    ON CONFLICT DO NOTHING RETURNING version";

const REPLACE: &str = "
    UPDATE snowflake_coordinator.entries SET number = $4, note = $5, version = version + 1
    WHERE (namespace, kind, name, version) = ($1, $2, $3, $6) RETURNING version";

const ADD: &str = "
    UPDATE snowflake_coordinator.entries SET number = number + $4
    WHERE (namespace, kind, name) = ($1, $2, $3) RETURNING number";

const HAZARDS: &str = "
    SELECT name || ' is off' FROM pg_settings WHERE name = 'fsync' AND setting = 'off'
    UNION ALL
    SELECT 'the table is unlogged' FROM pg_class
    WHERE oid = 'snowflake_coordinator.entries'::regclass AND relpersistence <> 'p'";

type Parameter<'a> = (&'a (dyn ToSql + Sync), Type);

pub struct Postgres {
    client: Client,
    socket_task: AbortHandle,
    namespace: String,
    driver: Rc<Driver>,
}

impl Postgres {
    pub fn connect(endpoint: &Endpoint, driver: Rc<Driver>) -> Result<Self> {
        let config = configure(endpoint)?;
        // Even unused, a TLS connector refuses a Unix socket, which has no host name.
        let (client, socket_task) = match config.get_ssl_mode() {
            SslMode::Disable => driver.wait(open(&config, NoTls))?,
            _ => driver.wait(open(&config, tls(endpoint)?))?,
        };
        let store = Self { client, socket_task, namespace: endpoint.namespace.clone(), driver };
        store.driver.wait(async { store.client.batch_execute(SET_UP).await.map_err(failure) })?;
        Ok(store)
    }

    fn query(&self, sql: &str, parameters: &[Parameter]) -> Result<Vec<Row>> {
        self.driver.wait(async { self.client.query_typed(sql, parameters).await.map_err(failure) })
    }

    /// Binds the key to `$1`, `$2` and `$3`, and `rest` after it.
    fn query_key(&self, sql: &str, key: Key, rest: &[Parameter]) -> Result<Option<Row>> {
        let (kind, name) = (key.kind(), key.name());
        let key: [Parameter; 3] =
            [(&self.namespace, Type::TEXT), (&kind, Type::TEXT), (&name, Type::TEXT)];
        Ok(self.query(sql, &[&key, rest].concat())?.pop())
    }
}

impl Store for Postgres {
    fn read(&mut self, key: Key) -> Result<Option<(Entry, Version)>> {
        let columns = |row: Row| {
            Ok((Entry { number: row.try_get(0)?, note: row.try_get(1)? }, Version(row.try_get(2)?)))
        };
        let stored = self.query_key(READ, key, &[])?.map(columns).transpose();
        stored.map_err(|_: tokio_postgres::Error| key.unreadable())
    }

    fn compare_and_set(
        &mut self,
        key: Key,
        expected: Option<Version>,
        entry: &Entry,
    ) -> Result<bool> {
        let mut values: Vec<Parameter> =
            vec![(&entry.number, Type::INT8), (&entry.note, Type::TEXT)];
        if let Some(Version(version)) = &expected {
            values.push((version, Type::INT8));
        }
        Ok(self
            .query_key(if expected.is_some() { REPLACE } else { CREATE }, key, &values)?
            .is_some())
    }

    fn add(&mut self, key: Key, amount: i64) -> Result<i64> {
        let row = self.query_key(ADD, key, &[(&amount, Type::INT8)])?;
        row.ok_or_else(Failure::missing)?.try_get(0).map_err(|_| key.unreadable())
    }

    fn hazards(&mut self) -> Result<Vec<String>> {
        self.query(HAZARDS, &[])?.iter().map(|row| row.try_get(0).map_err(failure)).collect()
    }
}

impl Drop for Postgres {
    /// The task would otherwise wait for a frozen server's reply.
    fn drop(&mut self) {
        self.socket_task.abort();
    }
}

fn failure(error: tokio_postgres::Error) -> Failure {
    match error.code() {
        Some(&SqlState::NUMERIC_VALUE_OUT_OF_RANGE) => Failure::exhausted(),
        _ => Failure::of_call(error),
    }
}

fn configure(endpoint: &Endpoint) -> Result<Config> {
    // TLS always checks the certificate and the host name here, so it is used
    // only on request: the self-signed one of a default install would fail.
    let default_mode = if endpoint.root_cert_file.is_some() { "require" } else { "disable" };
    let mut url = format!("postgresql://{}?sslmode={default_mode}", endpoint.location);
    for (name, value) in &endpoint.options {
        let value = match (name.as_str(), value.to_lowercase().as_str()) {
            ("sslmode", "verify-ca" | "verify-full") => "require".into(),
            ("sslmode", mode) => mode.into(),
            _ => value.clone(),
        };
        url += &format!("&{name}={value}");
    }
    let mut config: Config =
        url.parse().map_err(|_| bad_url("has a host, port or option that is not valid"))?;
    if let Some(user) = &endpoint.user {
        config.user(user);
    }
    if let Some(password) = &endpoint.password {
        config.password(password);
    }
    // In random order, so that a frozen host does not stop every attempt.
    config
        .application_name("snowflake_id coordinator")
        .target_session_attrs(TargetSessionAttrs::ReadWrite)
        .load_balance_hosts(LoadBalanceHosts::Random)
        .connect_timeout(CONNECT_TIMEOUT);
    Ok(config)
}

async fn open(
    config: &Config,
    tls: impl MakeTlsConnect<Socket, Stream: Send + 'static>,
) -> Result<(Client, AbortHandle)> {
    let (client, socket) = config.connect(tls).await.map_err(Failure::of_call)?;
    Ok((client, tokio::spawn(socket).abort_handle()))
}

fn tls(endpoint: &Endpoint) -> Result<MakeRustlsConnect> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(match endpoint.root_certs()? {
        Some(pem) => CertificateDer::pem_slice_iter(&pem).flatten().collect(),
        None => rustls_native_certs::load_native_certs().certs,
    });
    #[allow(deprecated, reason = "ring has no post-quantum exchange, but is far quicker to build")]
    let builder = ClientConfig::builder_with_provider(ring::default_provider().into());
    let builder = builder.with_safe_default_protocol_versions().map_err(Failure::of_call)?;
    Ok(MakeRustlsConnect::new(builder.with_root_certificates(roots).with_no_client_auth()))
}
