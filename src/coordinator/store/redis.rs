//! Redis as a store. An entry's number is a plain integer key, which other
//! clients may INCR; its note and version are a hash beside it.

use std::collections::HashMap;
use std::rc::Rc;

use redis::aio::MultiplexedConnection;
use redis::{
    AsyncConnectionConfig, Client, Cmd, ConnectionInfo, FromRedisValue, TlsCertificates, Value, cmd,
};

use super::{Entry, Key, Store, Version};
use crate::coordinator::driver::Driver;
use crate::coordinator::endpoint::{Endpoint, bad_url};
use crate::coordinator::failure::{Failure, Kind, NO_CONNECTION, REFUSED_LOGIN, Result};

// Numbers pass through the scripts as strings: Lua's own would lose digits.

/// A key of the wrong type reads as an empty string, which no entry has.
const READ: &str = "
    local function text(reply) return type(reply) == 'table' and '' or reply end
    return {
        text(redis.pcall('GET', KEYS[1])),
        text(redis.pcall('HGET', KEYS[2], 'note')),
        text(redis.pcall('HGET', KEYS[2], 'version')),
    }";

const COMPARE_AND_SET: &str = "
    local version = redis.call('EXISTS', KEYS[1]) == 1 and redis.call('HGET', KEYS[2], 'version')
    if (version or 'absent') ~= ARGV[1] then return 0 end
    redis.call('SET', KEYS[1], ARGV[2])
    redis.call('HSET', KEYS[2], 'note', ARGV[3])
    redis.call('HINCRBY', KEYS[2], 'version', 1)
    return 1";

const ADD: &str = "
    local number, least = redis.call('GET', KEYS[1]), ARGV[2]
    if not number or redis.call('HGET', KEYS[2], 'note') ~= ARGV[3] then return false end
    local is_shorter = #number < #least or #number == #least and number < least
    if number ~= least and (number:sub(1, 1) == '-' or least ~= '-1' and is_shorter) then
        return false
    end
    redis.call('INCRBY', KEYS[1], ARGV[1])
    return redis.call('GET', KEYS[1])";

const REMOVE: &str = "return redis.call('DEL', KEYS[1], KEYS[2]) > 0";

/// Words of the errors that concern one key, or one command that an ACL forbids.
const OWN_ERRORS: [&str; 5] =
    ["WRONGTYPE", "not an integer", "to access", "script can't", "ACL failure in script"];

/// Settings under which an acknowledged write is on disk and stays.
const SAFE_SETTINGS: [(&str, &str); 4] = [
    ("appendonly", "yes"),
    ("appendfsync", "always"),
    ("no-appendfsync-on-rewrite", "no"),
    ("maxmemory-policy", "noeviction"),
];

pub struct Redis {
    connection: MultiplexedConnection,
    namespace: String,
    driver: Rc<Driver>,
}

impl Redis {
    pub fn connect(endpoint: &Endpoint, driver: Rc<Driver>) -> Result<Self> {
        // A lone word before the @ is a password to redis-cli, and a user to other clients.
        let mut attempts = vec![endpoint.clone()];
        if endpoint.password.is_none() && endpoint.user.is_some() {
            let password = endpoint.user.clone();
            attempts.insert(0, Endpoint { user: None, password, ..endpoint.clone() });
        }
        let first = Self::open(&attempts[0], Rc::clone(&driver));
        first.or_else(|failure| match attempts.get(1) {
            Some(as_user) => Self::open(as_user, driver).map_err(|_| failure),
            None => Err(failure),
        })
    }

    fn open(endpoint: &Endpoint, driver: Rc<Driver>) -> Result<Self> {
        let client = client(endpoint)?;
        // The driver's limit replaces the client's, which is too short for a sync to disk.
        let config =
            AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
        let connecting = client.get_multiplexed_async_connection_with_config(&config);
        let failure = |error: redis::RedisError| {
            let is_refused = error.kind() == redis::ErrorKind::AuthenticationFailed;
            Failure::of_call(error).known_as(if is_refused { REFUSED_LOGIN } else { NO_CONNECTION })
        };
        let connection = driver.wait(async { connecting.await.map_err(failure) })?;
        let mut store = Self { connection, namespace: endpoint.namespace.clone(), driver };

        // No ACL can forbid HELLO, but a Redis before 6 lacks it. PING tries the password.
        let hello: HashMap<String, Value> = store.run(cmd("HELLO").arg(2)).unwrap_or_default();
        if hello.get("role") == Some(&Value::BulkString(b"replica".into())) {
            return Err(Kind::Unreachable.because("The store is a Redis replica, not a primary."));
        }
        store.run::<()>(&cmd("PING"))?;
        Ok(store)
    }

    fn script(&self, source: &str, key: Key) -> Cmd {
        let (namespace, kind, name) = (&self.namespace, key.kind(), key.name());
        let keys =
            [format!("{namespace}:{kind}:{name}"), format!("{namespace}:{kind}-meta:{name}")];
        cmd("EVAL").arg(source).arg(2).arg(&keys).clone()
    }

    fn run<T: FromRedisValue>(&mut self, command: &Cmd) -> Result<T> {
        let reply = command.query_async(&mut self.connection);
        self.driver.wait(async {
            reply.await.map_err(|error| match error.to_string() {
                text if text.contains("would overflow") => Failure::exhausted(),
                text if OWN_ERRORS.iter().any(|own| text.contains(own)) => Failure::rejected(&text),
                _ => Failure::of_call(error),
            })
        })
    }
}

impl Store for Redis {
    fn read(&mut self, key: Key) -> Result<Option<(Entry, Version)>> {
        type Text = Option<Vec<u8>>;
        let (number, note, version): (Text, Text, Text) = self.run(&self.script(READ, key))?;
        if number.is_none() {
            return Ok(None);
        }
        // A number with no hash is what another client's INCR makes of a lost
        // counter: a fresh start from 1.
        let text = |bytes: Text| String::from_utf8(bytes?).ok();
        let parse = || {
            let entry = Entry { number: text(number)?.parse().ok()?, note: text(note)? };
            Some((entry, Version(text(version)?.parse().ok()?)))
        };
        parse().map(Some).ok_or_else(|| key.unreadable())
    }

    fn compare_and_set(&mut self, key: Key, old: Option<Version>, entry: &Entry) -> Result<bool> {
        let old = old.map_or("absent".into(), |version| version.0.to_string());
        self.run(self.script(COMPARE_AND_SET, key).arg(old).arg(entry.number).arg(&entry.note))
    }

    fn add(&mut self, key: Key, amount: i64, least: &Entry) -> Result<Option<i64>> {
        match self.run(self.script(ADD, key).arg(amount).arg(least.number).arg(&least.note)) {
            Err(Failure { kind: Kind::Exhausted, .. }) => Ok(None),
            sum => sum,
        }
    }

    fn remove(&mut self, key: Key) -> Result<bool> {
        self.run(&self.script(REMOVE, key))
    }

    fn check(&mut self) -> Result<()> {
        let mut hazards = Vec::new();
        for (name, safe) in SAFE_SETTINGS {
            match self.run::<(String, String)>(cmd("CONFIG").arg("GET").arg(name)) {
                Ok((_, value)) if value != safe => hazards.push(format!("{name} is {value}")),
                Ok(_) => {}
                // CONFIG is often forbidden, so its failure does not show an outage.
                Err(_) => self.run(&cmd("PING"))?,
            }
        }
        Failure::unless_durable(&hazards)
    }
}

fn client(endpoint: &Endpoint) -> Result<Client> {
    endpoint.refuse_options(endpoint.scheme == "rediss")?;
    let url = format!("{}://{}", endpoint.scheme, endpoint.location);
    let info: ConnectionInfo =
        url.parse().map_err(|_| bad_url("needs one host[:port][/database]"))?;
    let mut settings = info.redis_settings().clone();
    if let Some(user) = &endpoint.user {
        settings = settings.set_username(user);
    }
    if let Some(password) = &endpoint.password {
        settings = settings.set_password(password);
    }
    let info = info.set_redis_settings(settings);
    match endpoint.root_certs()? {
        None => Client::open(info),
        root_cert => Client::build_with_tls(info, TlsCertificates { client_tls: None, root_cert }),
    }
    .map_err(Failure::of_call)
}
