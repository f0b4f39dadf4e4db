//! New data directories. Each installation runs initdb once, which would otherwise be half of a
//! typical test.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::{Arc, Mutex};

use super::process::{command, output, scratch};

/// As tar files, by the folder of the programs. In memory they leave nothing behind.
static CLUSTERS: Mutex<BTreeMap<PathBuf, Arc<Vec<u8>>>> = Mutex::new(BTreeMap::new());

/// Makes `data` in `dir`.
pub fn create(bin: &Path, dir: &Path) {
    let cluster = CLUSTERS.lock().unwrap().entry(bin.into()).or_insert_with(|| first(bin)).clone();
    let mut tar = command("tar", dir).arg("-xp").stdin(Stdio::piped()).spawn().unwrap();
    tar.stdin.take().unwrap().write_all(&cluster).unwrap();
    assert!(tar.wait().unwrap().success());
}

fn first(bin: &Path) -> Arc<Vec<u8>> {
    let dir = scratch();
    // With checksums in every version, or pg_upgrade would refuse the pair.
    let options = ["-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "-k", "-N"];
    output(command(bin.join("initdb"), dir.path()).args(options).arg("data"));
    command("tar", dir.path()).args(["-c", "data"]).output().unwrap().stdout.into()
}
