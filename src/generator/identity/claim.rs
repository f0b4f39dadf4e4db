//! Keeps the claim on a static worker ID. [`crate::id::claim`] has the rules.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::time::UNIX_EPOCH;

use super::hostname::host_name;
use crate::coordinator::primary;
use crate::error::{Error, Result};
use crate::id::claim::{Claim, Origin, Verdict};
use crate::id::{Layout, WorkerId};
use crate::pg::{Mutex, guc, text, timeline, transaction, wait};
use crate::settings::{DATACENTER_ID, MACHINE_ID, WORKER_ID, parse_number};

/// In the data directory, which is every backend's working directory.
const FILE: &str = "snowflake_id.claim";
const NEW_FILE: &str = "snowflake_id.claim.new";
const MAX_FILE_BYTES: u64 = 65_536;
const MUTEX_CLASS: u16 = 0x5f12;

/// Claims the worker ID, unless it is another server's. A standby claims nothing.
pub fn require(layout: &Layout, worker: WorkerId) -> Result<WorkerId> {
    let refuse = |reason: &str| Err(Error::Unclaimed(worker, reason.into()));
    in_turn(|| {
        let stored = match read() {
            Err(why) => return refuse(&format!("The file {FILE} cannot be read: {why}.")),
            Ok(_) if transaction::in_recovery() => return Ok(worker),
            Ok(stored) => stored,
        };
        let own = own_claim(worker)?;
        match own.judge(stored.as_ref(), origin()) {
            Verdict::Copied => {
                return refuse("This server is a copy of the one that has claimed it.");
            }
            Verdict::Recovered => {
                let refused = Some(own.refusal());
                if let Some(stored) = stored.filter(|stored| stored.refused != refused) {
                    write(&Claim { refused, ..stored })?;
                }
                return refuse(
                    "This server was recovered from a backup of the one that has claimed it.",
                );
            }
            Verdict::Promoted if has_rival(layout, &own) => {
                return refuse(
                    "This server was promoted, but its former primary is still running.",
                );
            }
            Verdict::OursOnAnotherHost => pgrx::log!(
                "snowflake_id: worker ID {} has moved to another host with its data directory; if this \
                 server is a disk snapshot, it needs a worker ID of its own",
                worker.0
            ),
            Verdict::Ours | Verdict::Promoted => {}
        }
        if stored.as_ref() == Some(&own) { Ok(worker) } else { write(&own).map(|()| worker) }
    })
}

/// Claims the worker ID, whoever has it.
pub fn take_over(worker: WorkerId) -> Result<()> {
    in_turn(|| write(&own_claim(worker)?))
}

fn in_turn<T>(work: impl FnOnce() -> T) -> T {
    Mutex::with(None, MUTEX_CLASS, |mutex| {
        mutex.acquire(true);
        work()
    })
}

fn origin() -> Origin {
    match timeline::was_promoted() {
        _ if timeline::began_at_target() => Origin::Archive,
        true => Origin::Promotion,
        false if timeline::is_new() => Origin::Archive,
        false => Origin::Unknown,
    }
}

/// Whether the server in `primary_conninfo` answers as a primary of this system with this worker
/// ID. That address may lead to this very server by now, hence the timeline.
fn has_rival(layout: &Layout, own: &Claim) -> bool {
    let address = text::encode(&guc::get(c"primary_conninfo"));
    let names = [&WORKER_ID, &DATACENTER_ID, &MACHINE_ID].map(|setting| setting.to_string());
    let answer = primary::ask(&address.to_string_lossy(), names, || !wait::stop_requested());
    // A cancel must not pass for silence.
    wait::check_for_interrupts();
    answer.is_some_and(|other| {
        let [number, datacenter, machine] = other.settings.map(|value| parse_number(&value).ok());
        let parts = |_| layout.worker_from_parts(datacenter.unwrap_or(0), machine.unwrap_or(0));
        let worker = number.map(|it| layout.worker(it)).or(datacenter.or(machine).map(parts));
        let is_other =
            other.system == timeline::system_identifier() && other.timeline != own.timeline;
        is_other && worker == Some(Ok(own.worker))
    })
}

fn own_claim(worker: WorkerId) -> Result<Claim> {
    let version = fs::metadata("PG_VERSION").map_err(Error::ClaimFile)?;
    let birth = version.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    Ok(Claim {
        worker,
        timeline: timeline::current(),
        host: format!("{:?}", host_name().unwrap_or_default()),
        path: format!("{:?}", fs::canonicalize(".").map_err(Error::ClaimFile)?),
        disk: match birth.filter(|birth| !birth.is_zero()) {
            Some(birth) => format!("born {}", birth.as_nanos()),
            None => format!("inode {}", version.ino()),
        },
        refused: None,
    })
}

fn read() -> io::Result<Option<Claim>> {
    let text = match File::open(FILE) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        file => io::read_to_string(file?.take(MAX_FILE_BYTES))?,
    };
    text.parse().map(Some).map_err(|()| io::Error::other("it is damaged, or from a later release"))
}

/// A crash leaves the old claim or the new one.
fn write(claim: &Claim) -> Result<()> {
    let replace = || {
        let mut file = File::create(NEW_FILE)?;
        file.write_all(claim.to_string().as_bytes())?;
        file.sync_all()?;
        fs::rename(NEW_FILE, FILE)?;
        File::open(".")?.sync_all()
    };
    replace().map_err(Error::ClaimFile)
}
