//! The text of `snowflake_id.worker_id_map`, which lists the worker ID of every host in a fleet.

use std::collections::HashSet;
use std::fmt;
use std::str::FromStr;

use super::parse_number;

const MAX_TEXT_BYTES: usize = 65_536;

/// A host name or its first label, in lower case.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Key {
    host: String,
    port: Option<u16>,
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.host)?;
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

impl Key {
    pub fn new(host: &str, port: Option<u16>) -> Self {
        Self { host: host.trim().trim_end_matches('.').to_lowercase(), port }
    }
}

/// Text parses as one only if each entry can be read, and no key and no number is in it twice.
#[derive(Default)]
pub struct Map(pub Vec<(Key, i64)>);

impl Map {
    /// The entries that can be read, of text that may be invalid.
    pub fn readable_part(text: &str) -> Self {
        Self(entries(text).into_iter().flatten().filter_map(parse_entry).collect())
    }

    pub fn highest(&self) -> i64 {
        self.0.iter().map(|(_, number)| *number).max().unwrap_or_default()
    }
}

impl FromStr for Map {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (mut map, mut keys, mut numbers) = (Self::default(), HashSet::new(), HashSet::new());
        for entry in entries(text)? {
            let (key, number) = parse_entry(entry).ok_or_else(|| {
                format!("\"{entry}\" is not host=number or host:port=number. Put commas between entries.")
            })?;
            if !numbers.insert(number) {
                return Err(format!("The map has the number {number} twice."));
            }
            if !keys.insert(key.clone()) {
                return Err(format!("The map has \"{key}\" twice."));
            }
            map.0.push((key, number));
        }
        Ok(map)
    }
}

fn entries(text: &str) -> Result<impl Iterator<Item = &str>, String> {
    if text.len() > MAX_TEXT_BYTES {
        return Err(format!("The map is longer than {MAX_TEXT_BYTES} bytes."));
    }
    Ok(text.split([',', ';', '\n']).map(str::trim).filter(|entry| !entry.is_empty()))
}

fn parse_entry(entry: &str) -> Option<(Key, i64)> {
    let (key, number) = entry.split_once('=')?;
    let key = match key.split_once(':') {
        Some((host, port)) => Key::new(host, Some(port.trim().parse().ok()?)),
        None => Key::new(key, None),
    };
    let is_name = key.host.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c));
    (is_name && !key.host.is_empty()).then_some((key, parse_number(number).ok()?))
}
