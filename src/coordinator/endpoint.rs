//! The coordinator's URL: `scheme://[user[:password]@]hosts[/path][?options]`.
//!
//! This takes out what all stores share and leaves the rest to their clients. A
//! general URL parser would refuse a list of hosts. No error quotes the URL,
//! since a mistyped one can have its password anywhere.

use percent_encoding::percent_decode_str;

use super::failure::{Failure, Kind, Result};

pub const DEFAULT_NAMESPACE: &str = "snowflake_id";
const MAX_NAMESPACE_BYTES: usize = 63;

#[derive(Clone, Default)]
pub struct Endpoint {
    /// In lower case.
    pub scheme: String,
    pub user: Option<String>,
    pub password: Option<String>,
    /// The hosts and the path, as written.
    pub location: String,
    /// Safe in a key or a path without quoting.
    pub namespace: String,
    pub root_cert_file: Option<String>,
    /// The other options, as written but for the case of their names.
    pub options: Vec<(String, String)>,
}

pub fn bad_url(fault: &str) -> Failure {
    Kind::Misconfigured.because(format!("The URL in snowflake_id.coordinator {fault}."))
}

impl Endpoint {
    pub fn parse(url: &str) -> Result<Self> {
        let (scheme, rest) =
            url.trim().split_once("://").ok_or_else(|| bad_url("has no scheme"))?;
        let scheme = scheme.to_lowercase();
        let (credentials, rest) = split_credentials(&scheme, rest)?;
        let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
        let (location, query) = rest.split_once('?').unwrap_or((rest, ""));

        let mut endpoint = Self {
            scheme,
            user: decode(user)?,
            password: decode(password)?,
            location: location.replace(' ', ""),
            namespace: DEFAULT_NAMESPACE.into(),
            ..Self::default()
        };
        for option in query.split('&').filter(|option| !option.is_empty()) {
            let (name, value) = option.split_once('=').unwrap_or((option, ""));
            match name.trim().to_lowercase().as_str() {
                "namespace" => endpoint.namespace = check_namespace(value.trim())?,
                "password" => endpoint.password = decode(value)?,
                "sslrootcert" => endpoint.root_cert_file = decode(value.trim())?,
                name => endpoint.options.push((name.into(), value.trim().into())),
            }
        }
        Ok(endpoint)
    }

    /// For a store whose client takes no options of its own.
    pub fn refuse_options(&self, has_tls: bool) -> Result<()> {
        if !self.options.is_empty() || self.location.contains('#') {
            return Err(bad_url("has an option other than namespace, password and sslrootcert"));
        }
        if self.root_cert_file.is_some() && !has_tls {
            return Err(bad_url("has sslrootcert, but its scheme has no TLS"));
        }
        Ok(())
    }

    /// The PEM text of `sslrootcert`.
    pub fn root_certs(&self) -> Result<Option<Vec<u8>>> {
        let contents = self.root_cert_file.as_ref().map(std::fs::read).transpose();
        contents
            .map_err(|error| bad_url(&format!("has an sslrootcert that cannot be read: {error}")))
    }
}

/// Splits at the last @, so that a password may hold any character but %.
fn split_credentials<'a>(scheme: &str, rest: &'a str) -> Result<(&'a str, &'a str)> {
    let (credentials, after) = rest.rsplit_once('@').unwrap_or(("", rest));
    let user = credentials.split(':').next().unwrap_or_default();
    let is_in_doubt = credentials.contains('?') && credentials.contains('=') || user.contains('/');
    if !is_in_doubt {
        Ok((credentials, after))
    } else if scheme.starts_with("postgres") {
        // As libpq reads it: an @ after the first slash belongs to an option.
        let authority = rest.split('/').next().unwrap_or_default();
        Ok(authority.rfind('@').map_or(("", rest), |at| (&rest[..at], &rest[at + 1..])))
    } else {
        Err(bad_url("has an @ or ? that must be percent-encoded (%40, %3F)"))
    }
}

pub fn decode(text: &str) -> Result<Option<String>> {
    let text = percent_decode_str(text).decode_utf8().map_err(|_| bad_url("is not UTF-8"))?;
    Ok((!text.is_empty()).then(|| text.into_owned()))
}

pub fn check_namespace(name: &str) -> Result<String> {
    let is_plain = name.bytes().all(|c| c.is_ascii_alphanumeric() || c == b'_' || c == b'-');
    if is_plain && (1..=MAX_NAMESPACE_BYTES).contains(&name.len()) {
        return Ok(name.into());
    }
    Err(bad_url("needs a namespace of 1 to 63 letters, digits, hyphens and underscores"))
}
