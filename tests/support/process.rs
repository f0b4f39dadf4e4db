//! Child processes, scratch directories and ports.

use std::fs::File;
use std::net::TcpListener;
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use once_cell::sync::Lazy;
use tempfile::TempDir;

/// PostgreSQL refuses to run as root, so root's servers run as `postgres`.
static OWNER: Lazy<Option<(u32, u32)>> = Lazy::new(|| {
    let id = |flag| output(Command::new("id").args([flag, "postgres"])).parse().unwrap();
    (tempfile::tempfile().unwrap().metadata().unwrap().uid() == 0).then(|| (id("-u"), id("-g")))
});

/// A directory that servers can write to.
pub fn scratch() -> TempDir {
    let dir = tempfile::Builder::new().prefix("snowflake").tempdir().unwrap();
    give_away(dir.path());
    dir
}

pub fn give_away(path: &Path) {
    if let Some((user, group)) = *OWNER {
        chown(path, Some(user), Some(group)).unwrap();
    }
}

/// A command of the servers' owner, blind to the caller's PostgreSQL variables.
pub fn command(program: impl AsRef<Path>, dir: &Path) -> Command {
    let mut command = Command::new(program.as_ref());
    command.current_dir(dir).env_clear().env("PATH", std::env::var("PATH").unwrap());
    command.env("LANG", "C.UTF-8").stdin(Stdio::null());
    if let Some((user, group)) = *OWNER {
        command.uid(user).gid(group);
    }
    command
}

/// Runs to success and returns the standard output, trimmed.
#[track_caller]
pub fn output(command: &mut Command) -> String {
    let done = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let (out, err) = (String::from_utf8_lossy(&done.stdout), String::from_utf8_lossy(&done.stderr));
    assert!(done.status.success(), "{command:?}: {}\n{out}\n{err}", done.status);
    out.trim().into()
}

/// Below the ephemeral range, so that no outgoing connection takes it meanwhile.
pub fn free_port() -> u16 {
    static TAKEN: AtomicU32 = AtomicU32::new(0);
    loop {
        let port = 15_000 + (std::process::id() * 997 + TAKEN.fetch_add(1, Relaxed)) % 15_000;
        if TcpListener::bind(("127.0.0.1", port as u16)).is_ok() {
            return port as u16;
        }
    }
}

pub fn signal(pid: i32, signal: i32) {
    assert!(pid > 1);
    // SAFETY: no memory is involved.
    unsafe { libc::kill(pid, signal) };
}

/// A running server, ended when dropped.
pub struct Daemon {
    child: Child,
    kill_with: i32,
}

impl Daemon {
    pub fn spawn(command: &mut Command, log: &Path, kill_with: i32) -> Self {
        let log = File::options().create(true).append(true).open(log).unwrap();
        let child = command.stdout(log.try_clone().unwrap()).stderr(log).spawn();
        Self { child: child.unwrap_or_else(|error| panic!("{command:?}: {error}")), kill_with }
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    pub fn signal(&self, number: i32) {
        signal(self.child.id() as i32, number);
    }

    /// Signals the process and then its children.
    pub fn signal_all(&self, number: i32) {
        self.signal(number);
        let found = Command::new("pgrep").args(["-P", &self.child.id().to_string()]).output();
        for pid in String::from_utf8(found.unwrap().stdout).unwrap().lines() {
            signal(pid.parse().unwrap(), number);
        }
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        if !self.has_ended() {
            self.signal_all(libc::SIGCONT);
            self.signal(self.kill_with);
            self.child.wait().unwrap();
        }
    }
}
