//! The `command` strategy: a shell command prints the worker ID, or the
//! datacenter and machine IDs.
//!
//! Neither the command nor its output appears in an error, since either may
//! hold a secret. Its standard error goes to the server's log.

use std::io::{self, ErrorKind, Read};
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use super::{Strategy, once_per_start};
use crate::id::WorkerId;
use crate::id::layout::Layout;
use crate::server::error::Result;
use crate::server::settings::{COMMAND, parse_number};
use crate::server::wait::{self, Event};

const TIME_LIMIT: Duration = Duration::from_secs(5);
const POLL_INTERVAL: Duration = Duration::from_millis(5);
const MAX_OUTPUT_BYTES: usize = 256;

const HINT: &str = "Make snowflake_id.worker_id_command print the worker ID, or the datacenter \
                    and machine IDs, and exit with status 0. The next call tries again.";

pub struct ShellCommand;

impl Strategy for ShellCommand {
    fn worker_id(&self, layout: &Layout) -> Result<WorkerId> {
        let command = COMMAND.get().ok_or_else(|| COMMAND.invalid("It is empty."))?;
        once_per_start(layout, HINT, || {
            let output = run(&command);
            pgrx::check_for_interrupts!();
            let output = output.map_err(|why| format!("The command failed: {why}."))?;
            interpret(layout, &String::from_utf8_lossy(&output))
        })
    }
}

fn interpret(layout: &Layout, output: &str) -> Result<WorkerId, String> {
    let output = output.trim_start_matches('\u{feff}').replace(',', " ");
    let numbers: Result<Vec<i64>, _> = output.split_whitespace().map(parse_number).collect();
    let worker = match numbers.as_deref() {
        Ok(&[worker]) => layout.worker(worker),
        Ok(&[datacenter, machine]) => layout.worker_from_parts(datacenter, machine),
        _ => return Err("The command did not print one or two whole numbers.".into()),
    };
    worker.map_err(|why| format!("The command's output does not fit. {why}"))
}

/// Returns rather than process an interrupt, because a backend that is
/// terminated does not unwind and would leave the command running.
fn run(command: &str) -> io::Result<Vec<u8>> {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", command]).stdin(Stdio::null()).stdout(Stdio::piped()).process_group(0);
    let mut running = Running(shell.spawn()?);
    let mut pipe = nonblocking(running.0.stdout.take().expect("stdout is piped"))?;

    let deadline = Instant::now() + TIME_LIMIT;
    let mut output = Vec::new();
    loop {
        // Status first: once the shell has exited, all its output is in the pipe.
        let status = running.0.try_wait()?;
        match (&mut pipe).take(MAX_OUTPUT_BYTES as u64 + 1).read_to_end(&mut output) {
            Err(error) if error.kind() != ErrorKind::WouldBlock => return Err(error),
            _ => {}
        }
        let failure = match status {
            _ if output.len() > MAX_OUTPUT_BYTES => {
                format!("it printed over {MAX_OUTPUT_BYTES} bytes")
            }
            Some(status) if status.success() => return Ok(output),
            Some(status) => status.to_string(),
            None if Instant::now() >= deadline => format!("it did not end within {TIME_LIMIT:?}"),
            None if wait::stop_requested() => "it was interrupted".into(),
            None => {
                wait::sleep(POLL_INTERVAL, Event::Command);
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

/// Kills the shell and what it started, unless it has ended.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        if matches!(self.0.try_wait(), Ok(None)) {
            // SAFETY: the child leads its own group and is not reaped yet, so
            // the number cannot belong to anyone else.
            unsafe { libc::killpg(self.0.id().cast_signed(), libc::SIGKILL) };
            self.0.wait().ok();
        }
    }
}
