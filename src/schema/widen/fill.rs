//! Fills the shadows of a table's old rows, in short transactions.

use std::cell::RefCell;
use std::ops::Range;
use std::time::{Duration, Instant};

use crate::pg::catalog::relation::Relation;
use crate::pg::sys::message::notice;
use crate::pg::sys::wait::{self, Event};
use crate::pg::xact::lock::{self, Mode};
use crate::pg::xact::role;
use crate::pg::{Oid, catalog, shadow, spi};
use crate::schema::exec::owner;
use crate::schema::refusal::Refusal;

/// A writer that wants one of a batch's rows waits until the batch ends.
const BATCH: Duration = Duration::from_millis(25);
const NOTICE_EVERY: Duration = Duration::from_secs(5);
const BETWEEN_PASSES: Duration = Duration::from_millis(100);

/// A *pass* goes once over some pages. Rows that come later go through the trigger.
struct Progress {
    table: Oid,
    /// What is left of this pass.
    pages: Range<u32>,
    /// The pages of the next pass: those with a row that was locked.
    skipped: Option<Range<u32>>,
    is_first_pass: bool,
    noticed: Instant,
}

thread_local! {
    /// It lasts from one transaction of a CALL to the next.
    static PROGRESS: RefCell<Option<Progress>> = const { RefCell::new(None) };
}

pub fn begin(table: Oid) {
    let pages = 0..Relation::with(table, Mode::AccessShare, shadow::page_count);
    PROGRESS.set(Some(Progress {
        table,
        pages,
        skipped: None,
        is_first_pass: true,
        noticed: Instant::now(),
    }));
}

/// Does one batch of the fill that has begun, and tells whether another is needed.
pub fn go_on() -> bool {
    let Some(mut progress) = PROGRESS.take() else { return false };
    if progress.pages.is_empty() {
        let Some(pages) = progress.skipped.take() else { return false };
        (progress.pages, progress.is_first_pass) = (pages, false);
        wait::nap(BETWEEN_PASSES, Event(c"SnowflakeFillPause"));
    }
    progress.batch();
    progress.report();
    PROGRESS.set(Some(progress));
    true
}

impl Progress {
    fn batch(&mut self) {
        let table = self.table;
        let owner = owner::of(table).unwrap_or_else(|| Refusal::NotOwner(table).raise());
        // The rows stay locked until the commit has returned. A later step's commit makes it durable.
        spi::execute("SET LOCAL synchronous_commit = off");
        lock::relation(table, Mode::RowExclusive);
        let end = Instant::now() + BATCH;
        let skip = |page: u32| self.skipped.get_or_insert(page..page).end = page + 1;
        // Indexes' expressions are the owner's code.
        let fill = |open: &Relation| {
            role::restricted(owner, || {
                shadow::fill(open, self.pages.clone(), || Instant::now() < end, skip)
            })
        };
        self.pages.start = Relation::with(table, Mode::RowExclusive, fill);
    }

    fn report(&mut self) {
        if self.noticed.elapsed() < NOTICE_EVERY {
            return;
        }
        self.noticed = Instant::now();
        let name = catalog::qualified_name(self.table);
        if self.is_first_pass {
            let percent = u64::from(self.pages.start) * 100 / u64::from(self.pages.end.max(1));
            notice(format!("filling {name}: {percent}% done")).notify();
        } else {
            notice(format!(
                "filling {name}: some rows are left, which other transactions have locked"
            ))
            .notify();
        }
    }
}
