//! The `command` strategy: a shell command prints the worker ID, or the
//! datacenter and machine IDs.
//!
//! Neither the command nor its output appears in an error, since either may
//! hold a secret. Its standard error goes to the server's log.

use super::search::once_per_start;
use crate::error::Result;
use crate::id::{Layout, WorkerId};
use crate::pg::{Event, shell};
use crate::settings::{COMMAND, parse_number};

const WAIT: Event = Event(c"SnowflakeWorkerIdCommand");

const HINT: &str = "Make snowflake_id.worker_id_command print the worker ID, or the datacenter \
                    and machine IDs, and exit with status 0. The next call tries again.";

const AMBIGUOUS: &str = "The command's output could be one number with a thousands separator, or two \
    numbers. Print one number without a separator, or put a comma and a space between two.";

pub fn worker_id(layout: &Layout) -> Result<WorkerId> {
    let command = COMMAND.get().ok_or_else(|| COMMAND.invalid("It is empty."))?;
    once_per_start(layout, HINT, || {
        let output = shell::output(&command, WAIT);
        let output = output.map_err(|why| format!("The command failed: {why}."))?;
        interpret(layout, &String::from_utf8_lossy(&output))
    })
}

fn interpret(layout: &Layout, output: &str) -> Result<WorkerId, String> {
    let output = output.trim_start_matches('\u{feff}').trim();
    if output.contains(['\n', '\r']) {
        return Err("The command printed more than one line.".into());
    }
    let is_digit = |c: char| c.is_ascii_digit();
    let after_separator = output.split_once(|c| !is_digit(c)).map_or("", |(_, rest)| rest);
    if after_separator.len() == 3 && after_separator.chars().all(is_digit) {
        return Err(AMBIGUOUS.into());
    }
    let output = output.replace(',', " ");
    let numbers: Result<Vec<i64>, _> = output.split_whitespace().map(parse_number).collect();
    let worker = match numbers.as_deref() {
        Ok(&[worker]) => layout.worker(worker),
        Ok(&[datacenter, machine]) => layout.worker_from_parts(datacenter, machine),
        _ => return Err("The command did not print one or two whole numbers.".into()),
    };
    worker.map_err(|why| format!("The command's output does not fit. {why}"))
}
