//! libpq's options for a PostgreSQL store, from a URL or from `keyword=value` text.

use std::env;

use super::libpq::{self, Keywords};
use crate::coordinator::driver::Driver;
use crate::coordinator::endpoint::{DEFAULT_NAMESPACE, Endpoint, bad_url, check_namespace, decode};
use crate::coordinator::failure::{Failure, Result};

/// A keyword that means nothing here, and so can carry `namespace` through libpq.
const SPARE_KEYWORD: &str = "fallback_application_name";

const FIXED: [(&str, &str); 3] = [
    ("application_name", "snowflake_id coordinator"),
    ("client_encoding", "UTF8"),
    ("target_session_attrs", "read-write"),
];

pub struct Options {
    pub(super) namespace: String,
    /// An empty value leaves the keyword to libpq's default.
    keywords: Keywords,
}

fn not_valid() -> Failure {
    bad_url("has a host, port or option that is not valid")
}

impl Options {
    pub fn from_keywords(text: &str, password: Option<String>) -> Result<Self> {
        // Of the places that spell "namespace", only the keyword keeps libpq from parsing.
        let with_namespace = |(at, word): (usize, &str)| {
            let renamed = [&text[..at], SPARE_KEYWORD, &text[at + word.len()..]].concat();
            libpq::parse(&renamed).map(|keywords| (keywords[SPARE_KEYWORD].clone(), keywords))
        };
        let parsed = libpq::parse(text).map(|keywords| (DEFAULT_NAMESPACE.into(), keywords));
        let parsed = parsed.or_else(|| text.match_indices("namespace").find_map(with_namespace));
        let (namespace, mut keywords) = parsed.ok_or_else(|| {
            bad_url("has an unknown keyword, one in upper case, or a value that needs 'quotes'")
        })?;
        keywords.extend(password.map(|password| ("password".into(), password)));
        Self::new(check_namespace(&namespace)?, keywords)
    }

    pub fn from_url(endpoint: Endpoint) -> Result<Self> {
        let url = format!("postgresql://{}", endpoint.location);
        let mut keywords = libpq::parse(&url).ok_or_else(not_valid)?;
        let mut options = Keywords::new();
        for (name, value) in &endpoint.options {
            let value = decode(value)?.unwrap_or_default();
            let (name, value) = match name.as_str() {
                "ssl" if value == "true" => ("sslmode", "require".into()),
                "keepalives_retries" => ("keepalives_count", value),
                // The choice of a host and the time limit are the connection's own.
                "load_balance_hosts" | "tcp_user_timeout" => continue,
                "sslnegotiation" if !keywords.contains_key(name) => continue,
                name if keywords.contains_key(name) => (name, value),
                _ => return Err(not_valid()),
            };
            match options.get_mut(name) {
                Some(list) if matches!(name, "host" | "hostaddr" | "port") => {
                    *list += &format!(",{value}");
                }
                _ => _ = options.insert(name.into(), value),
            }
        }
        let shared = [
            ("user", endpoint.user),
            ("password", endpoint.password),
            ("sslrootcert", endpoint.root_cert_file),
        ];
        keywords.extend(shared.into_iter().filter_map(|(name, value)| Some((name.into(), value?))));
        keywords.extend(options);
        Self::new(endpoint.namespace, keywords)
    }

    /// For a server's own `primary_conninfo`, which means just what it does to libpq.
    pub fn for_replication(text: &str) -> Option<Self> {
        let keywords =
            libpq::with_defaults(&libpq::parse(text).filter(|_| !text.trim().is_empty())?)?;
        let mut options = Self { namespace: String::new(), keywords };
        FIXED.into_iter().for_each(|(name, value)| options.set(name, value));
        options.set("application_name", "snowflake_id");
        options.set("replication", "true");
        Some(options)
    }

    fn new(namespace: String, keywords: Keywords) -> Result<Self> {
        let mut options = Self { namespace, keywords };
        for (name, value) in FIXED {
            options.set(name, value);
        }
        options.choose_tls()?;

        // libpq would quote a bad port, which is where a mistyped password lands.
        let is_port = |port: &&str| port.is_empty() || port.parse::<u16>().is_ok();
        let fits = |name| [1, options.host_count()].contains(&options.list(name).len());
        let is_valid = options.list("port").iter().all(is_port) && fits("port");
        if is_valid { Ok(options) } else { Err(not_valid()) }
    }

    /// `require` checks the certificate and the host, unlike libpq's. The system's authorities
    /// serve unless others are named, as libpq knows them only from 16 on. They vouch for
    /// anyone's certificate, so with them the host is always checked.
    fn choose_tls(&mut self) -> Result<()> {
        self.set("sslmode", &self.keywords["sslmode"].to_lowercase());
        // A service file and the environment count as much as the string does.
        let all = libpq::with_defaults(&self.keywords).ok_or_else(not_valid)?;
        let (is_in_string, roots) = (!self.keywords["sslmode"].is_empty(), &all["sslrootcert"]);
        let mut mode = match all["sslmode"].as_str() {
            // It is libpq's default.
            "prefer" if !is_in_string && !roots.is_empty() => "verify-full",
            "require" => "verify-full",
            mode @ ("disable" | "allow" | "prefer" | "verify-ca" | "verify-full") => mode,
            _ => return Err(not_valid()),
        };
        let has_home_roots =
            || env::home_dir().is_some_and(|home| home.join(".postgresql/root.crt").exists());
        let trusts_system = match roots.as_str() {
            "system" => mode != "disable",
            "" => mode.starts_with("verify") && !has_home_roots(),
            _ => false,
        };
        if trusts_system {
            mode = "verify-full";
            if let Some(bundle) = openssl_probe::probe().cert_file {
                self.set("sslrootcert", &bundle.to_string_lossy());
            }
        }
        self.set("sslmode", mode);
        Ok(())
    }

    pub fn password(&self) -> Option<&String> {
        self.keywords.get("password").filter(|password| !password.is_empty())
    }

    pub fn host_count(&self) -> usize {
        self.list("host").len().max(self.list("hostaddr").len())
    }

    /// The keywords for one host. Its name is looked up here, since libpq would block.
    pub fn for_turn(&self, turn: usize, driver: &Driver) -> Result<Keywords> {
        let pick = |name| {
            let list = self.list(name);
            list[turn % self.host_count() % list.len()]
        };
        let (host, address) = (pick("host"), pick("hostaddr"));
        let mut addresses = vec![address.to_owned()];
        if address.is_empty() && !host.is_empty() && !host.starts_with(['/', '@']) {
            let lookup =
                async { tokio::net::lookup_host((host, 0)).await.map_err(Failure::of_call) };
            addresses = driver.wait(lookup)?.map(|found| found.ip().to_string()).collect();
            // Each round begins at another, in case the first one hangs.
            let first = turn / self.host_count() % addresses.len().max(1);
            addresses.rotate_left(first);
        }
        let name = if host.is_empty() { address } else { host };
        let mut keywords = self.keywords.clone();
        keywords.insert("host".into(), vec![name; addresses.len()].join(","));
        keywords.insert("hostaddr".into(), addresses.join(","));
        keywords.insert("port".into(), pick("port").into());
        Ok(keywords)
    }

    /// Never empty.
    fn list(&self, name: &str) -> Vec<&str> {
        self.keywords[name].split(',').map(str::trim).collect()
    }

    fn set(&mut self, name: &str, value: &str) {
        self.keywords.insert(name.into(), value.into());
    }
}
