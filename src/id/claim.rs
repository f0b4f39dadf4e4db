//! The *claim*: a file in the data directory that ties a static worker ID to one server.
//!
//! A copy of a server has its source's settings, and would repeat its IDs. It has its source's claim
//! too, and can tell from that what it is. A failover must never stall, so a server that may have
//! been promoted goes on unless its former primary is seen to be running.

use std::fmt;
use std::str::FromStr;

use super::WorkerId;

const HEADER: &str = "snowflake_id claim 1";

/// A server, or the one that wrote a claim. No text has a line break.
#[derive(Clone, Debug, PartialEq)]
pub struct Claim {
    pub worker: WorkerId,
    pub timeline: u32,
    pub host: String,
    /// The real path of the data directory.
    pub path: String,
    /// It changes when the files are copied, and not when their volume is moved.
    pub disk: String,
    /// The disk and the timeline of a copy that was recovered from an archive. Only that run of the
    /// server can tell so, and a standby of the copy must not inherit the refusal.
    pub refused: Option<String>,
}

/// How a server came by its timeline.
#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    Promotion,
    Archive,
    /// It had that timeline at its last start.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    Ours,
    /// It is the same volume, or a snapshot of it.
    OursOnAnotherHost,
    /// Ours, unless the former primary is still running.
    Promoted,
    Copied,
    Recovered,
}

impl Claim {
    pub fn judge(&self, stored: Option<&Self>, origin: Origin) -> Verdict {
        let unless_promoted =
            |verdict| if origin == Origin::Promotion { Verdict::Promoted } else { verdict };
        let Some(stored) = stored else { return unless_promoted(Verdict::Ours) };
        let is_here =
            stored.disk == self.disk || (&stored.host, &stored.path) == (&self.host, &self.path);
        let has_new_timeline = stored.timeline != self.timeline;
        if stored.worker != self.worker {
            Verdict::Ours
        } else if is_here {
            let verdict =
                if stored.host == self.host { Verdict::Ours } else { Verdict::OursOnAnotherHost };
            if has_new_timeline { unless_promoted(verdict) } else { verdict }
        } else if !has_new_timeline {
            Verdict::Copied
        } else if origin == Origin::Archive || stored.refused == Some(self.refusal()) {
            Verdict::Recovered
        } else {
            Verdict::Promoted
        }
    }

    /// What [`Self::refused`] holds for this server.
    pub fn refusal(&self) -> String {
        format!("{} on timeline {}", self.disk, self.timeline)
    }
}

/// The stored form, which every later release must read.
impl fmt::Display for Claim {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { worker: WorkerId(worker), timeline, host, path, disk, refused } = self;
        writeln!(f, "{HEADER}\nworker {worker}\ntimeline {timeline}")?;
        writeln!(f, "host {host}\npath {path}\ndisk {disk}")?;
        writeln!(f, "refused {}", refused.as_deref().unwrap_or("none"))
    }
}

impl FromStr for Claim {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let mut lines = text.strip_suffix('\n').ok_or(())?.lines();
        lines.next().filter(|line| *line == HEADER).ok_or(())?;
        let mut field = |name| lines.next().and_then(|line| line.strip_prefix(name)).ok_or(());
        Ok(Self {
            worker: WorkerId(field("worker ")?.parse().map_err(drop)?),
            timeline: field("timeline ")?.parse().map_err(drop)?,
            host: field("host ")?.into(),
            path: field("path ")?.into(),
            disk: field("disk ")?.into(),
            refused: Some(field("refused ")?).filter(|text| *text != "none").map(String::from),
        })
    }
}
