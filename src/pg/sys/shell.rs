//! Runs a shell command from a backend, and leaves no process behind.

use std::io::{self, ErrorKind, Read};
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use super::wait::{self, Event};

const TIME_LIMIT: Duration = Duration::from_secs(5);
const REAP_LIMIT: Duration = Duration::from_secs(1);
const POLL_INTERVAL: Duration = Duration::from_millis(5);
const MAX_OUTPUT_BYTES: usize = 256;

/// What the command prints. Its standard error goes to the server's log.
pub fn output(command: &str, event: Event) -> io::Result<Vec<u8>> {
    let output = run(command, event);
    wait::check_for_interrupts();
    output
}

/// Returns rather than process an interrupt, because a backend that is
/// terminated does not unwind, and would not reap the command.
fn run(command: &str, event: Event) -> io::Result<Vec<u8>> {
    let group = Group::new()?;
    let mut running =
        shell(command, group.id()).stdin(Stdio::null()).stdout(Stdio::piped()).spawn()?;
    let mut pipe = nonblocking(running.stdout.take().expect("stdout is piped"))?;

    let deadline = Instant::now() + TIME_LIMIT;
    let mut output = Vec::new();
    loop {
        // Status first: once the shell has exited, all its output is in the pipe.
        let status = running.try_wait()?;
        match (&mut pipe).take(MAX_OUTPUT_BYTES as u64 + 1).read_to_end(&mut output) {
            Err(error) if error.kind() != ErrorKind::WouldBlock => return Err(error),
            _ => {}
        }
        let is_too_long = output.len() > MAX_OUTPUT_BYTES;
        let failure = match status {
            _ if is_too_long => format!("it printed over {MAX_OUTPUT_BYTES} bytes"),
            Some(status) if status.success() => return Ok(output),
            Some(status) => status.to_string(),
            None if Instant::now() >= deadline => format!("it did not end within {TIME_LIMIT:?}"),
            None if wait::stop_requested() => "it was interrupted".into(),
            None => {
                wait::sleep(POLL_INTERVAL, event);
                continue;
            }
        };
        return Err(io::Error::other(failure));
    }
}

fn nonblocking(pipe: ChildStdout) -> io::Result<ChildStdout> {
    // SAFETY: the descriptor is open, and the call changes only its flags.
    match unsafe { libc::fcntl(pipe.as_raw_fd(), libc::F_SETFL, libc::O_NONBLOCK) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(pipe),
    }
}

/// It inherits none of the backend's descriptors, such as the client's socket.
fn shell(script: &str, group: i32) -> Command {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", script]).process_group(group);
    // SAFETY: the function is documented as safe between fork and exec.
    unsafe {
        shell.pre_exec(|| {
            close_fds::set_fds_cloexec_threadsafe(libc::STDERR_FILENO + 1, &[]);
            Ok(())
        });
    }
    shell
}

/// A process group that ends when this is dropped, or when this backend dies.
///
/// A backend can be killed without running any code. So the group's leader waits for the
/// end of a pipe that only the backend holds, and then kills the group.
struct Group(Child);

impl Group {
    fn new() -> io::Result<Self> {
        let mut leader = shell("read _; kill -s KILL 0", 0);
        let group = Self(leader.stdin(Stdio::piped()).stdout(Stdio::null()).spawn()?);
        adopt_orphans(true);
        Ok(group)
    }

    fn id(&self) -> i32 {
        self.0.id().cast_signed()
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        // SAFETY: the leader is not reaped yet, so the number is still this group's.
        unsafe {
            libc::killpg(self.id(), libc::SIGKILL);
            // The limit is for a member that could not be killed, such as one under sudo.
            let deadline = Instant::now() + REAP_LIMIT;
            while libc::waitpid(-self.id(), std::ptr::null_mut(), libc::WNOHANG) >= 0
                && Instant::now() < deadline
            {
                std::thread::sleep(Duration::from_millis(1));
            }
        }
        adopt_orphans(false);
    }
}

/// In a container an orphan would go to the postmaster, which takes the death of an
/// unknown child for a crash.
fn adopt_orphans(is_on: bool) {
    // SAFETY: it only sets a flag of this process.
    unsafe { libc::prctl(libc::PR_SET_CHILD_SUBREAPER, libc::c_ulong::from(is_on)) };
}
