//! Certificates for TLS to a store.

use std::path::Path;

use snowflake_id::coordinator::store::Store;

use super::db::sqlstate;
use super::process::{command, output};
use super::stores::{connect, failure_at};
use super::{Server, assert_contains, eventually, until};

/// Makes `NAME.pem` and `NAME.key`. Without `options` it is self-signed and has only a
/// common name, as in the PostgreSQL manual.
pub fn certificate(dir: &Path, name: &str, options: &str) {
    let request = format!(
        "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 \
         -subj /CN={name} -keyout {name}.key -out {name}.pem {options}"
    );
    output(command("openssl", dir).args(request.split_whitespace()));
}

/// Makes the authorities `ca` and `stranger`, and from the first `server`, for localhost.
pub fn make_certificates(dir: &Path) {
    certificate(dir, "ca", "");
    certificate(dir, "stranger", "");
    let extensions = "-addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:localhost";
    certificate(dir, "server", &format!("-CA ca.pem -CAkey ca.key {extensions}"));
}

/// `url` names localhost and ends where an option may follow.
pub fn assert_checks_certificates(url: &str, dir: &Path) {
    let trusting = |name| format!("{url}sslrootcert={}/{name}.pem", dir.display());
    until("the store answers over TLS", || connect(&trusting("ca")).check().is_ok());
    for refused in
        [url.into(), trusting("stranger"), trusting("ca").replace("localhost", "127.0.0.1")]
    {
        assert_contains(&failure_at(&refused).detail, "certificate");
    }
    assert_eq!(problem_with_system_authority(url, &dir.join("ca.pem")), "");
    assert_contains(&problem_with_system_authority(url, &dir.join("stranger.pem")), "certificate");
}

/// Why a server whose system trusts only `authority` cannot reach the store. Empty if it can.
/// Its service file is `services`, beside that certificate.
pub fn problem_with_system_authority(url: &str, authority: &Path) -> String {
    let server =
        Server::new().with("snowflake_id.coordinator", url).with_env("HOME", "/nonexistent");
    let server =
        server.with_env("PGSERVICEFILE", authority.with_file_name("services").to_str().unwrap());
    let server = server.with_env("SSL_CERT_FILE", authority.to_str().unwrap()).ready();
    let error =
        server.db().0.batch_execute("SELECT snowflake_counter_nextval('none')").unwrap_err();
    if sqlstate(&error) == "42704" {
        return String::new();
    }
    eventually("the log has the cause", || {
        server
            .log()
            .lines()
            .find(|line| line.contains("snowflake_id: coordinator:"))
            .map(String::from)
    })
}
