//! The settled ID, and who holds it back.

use std::cell::RefCell;
use std::rc::{Rc, Weak};

use super::{first_xid, free_finished, plans};
use crate::error::{Error, Result};
use crate::generator::shared::State;
use crate::generator::{binding, mark, shared};
use crate::id::feed::{Bound, Snapshot, Writer, Xid};
use crate::id::{Id, Layout};
use crate::pg::xact::snapshot::Statement;
use crate::pg::{ActiveSnapshot, database, process, transaction};

thread_local! {
    /// Each statement's answer, for as long as one of its call sites keeps it. The recheck of a
    /// locked row has call sites of its own, and must get the same answer.
    static ANSWERS: RefCell<Vec<(Statement, Weak<Id>)>> = const { RefCell::new(Vec::new()) };
}

/// A snapshot, with its `xmin` and `xmax`.
struct View<'a>(&'a ActiveSnapshot, [u64; 2]);

impl Snapshot for View<'_> {
    fn xmin(&self) -> Xid {
        Xid(self.1[0])
    }

    fn xmax(&self) -> Xid {
        Xid(self.1[1])
    }

    fn was_running(&self, xid: Xid) -> bool {
        self.0.was_running(xid.0)
    }

    fn has_missed_an_end_up_to(&self, last: Xid) -> bool {
        let has_ended = |xid: &u64| *xid <= last.0 && !transaction::is_running(*xid);
        last >= self.xmax() || self.0.running().iter().any(has_ended)
    }
}

/// The answer that another call site of `statement` got, or else a new one.
pub fn shared_answer(
    statement: Statement,
    snapshot: &ActiveSnapshot,
    stamp: Option<u16>,
) -> Result<Rc<Id>> {
    let known = ANSWERS.with_borrow_mut(|answers| {
        answers.retain(|(_, answer)| answer.strong_count() > 0);
        answers.iter().find(|(other, _)| *other == statement)?.1.upgrade()
    });
    if let Some(answer) = known {
        return Ok(answer);
    }
    let answer = Rc::new(settled_id(Some(snapshot), stamp)?);
    ANSWERS.with_borrow_mut(|answers| answers.push((statement, Rc::downgrade(&answer))));
    Ok(answer)
}

/// When in doubt, this returns less. `stamp` is from [`plans::stamp`].
pub fn settled_id(snapshot: Option<&ActiveSnapshot>, stamp: Option<u16>) -> Result<Id> {
    if transaction::in_recovery() {
        return Err(Error::FeedOnStandby);
    }
    let feed = &shared::attach()?.feed;
    let first_xid = first_xid();
    let all_have_slots =
        |view: &View| process::max_prepared_transactions() == 0 || view.xmin() >= first_xid;
    let snapshot = snapshot.filter(|snapshot| !snapshot.was_taken_in_recovery());
    let snapshot = snapshot.map(|snapshot| View(snapshot, snapshot.range()));
    let Some(snapshot) = snapshot.filter(all_have_slots) else { return Ok(Id::LOWEST) };
    let (bound, database) = (issued_so_far()?, database().to_u32().into());
    if process::max_prepared_transactions() > 0 {
        free_finished();
    }
    let settled = feed.ring.settle(shared::slots(), database, &snapshot, bound).settled_id();
    Ok(if stamp.is_some_and(plans::is_outdated) { Id::LOWEST } else { settled })
}

/// The bound between the IDs that this database has had and those that it will have.
fn issued_so_far() -> Result<Bound> {
    let by_cursor = |state: &State, layout: &Layout, durable_until| {
        Bound::of_cursor(layout, shared::cursor().position(), state.reach, durable_until)
    };
    let if_written = |state: &State| {
        let ((layout, _), written) =
            state.binding.layout.zip(state.marks.last(database().into()))?;
        Some(by_cursor(state, &layout, written.durable_until()))
    };
    if let Some(bound) = shared::read_state(if_written) {
        return Ok(bound);
    }
    // A mark is recorded before it is written. So if there is still no record after
    // this reading, the mark is an earlier cursor's, and the next ID will be above it.
    let (mark, rules) = (mark::peek()?, binding::rules(&binding::get()?)?);
    mark.check_layout(rules.fingerprint)?;
    Ok(shared::read_state(|state| match if_written(state) {
        Some(bound) => bound,
        None if state.marks.has_overflowed() => by_cursor(state, &rules.layout, mark.time()),
        None => Bound::before_tick(&rules.layout, rules.layout.boundary(mark.time())),
    }))
}

/// In all databases.
pub fn writers() -> Result<Vec<Writer>> {
    let slots = shared::attach()?.feed.ring.in_use(shared::slots());
    free_finished();
    Ok(slots.iter().filter_map(|slot| slot.writer()).collect())
}
