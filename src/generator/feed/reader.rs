//! The settled ID, and who holds it back.

use std::cell::RefCell;
use std::ptr::NonNull;
use std::rc::{Rc, Weak};

use pgrx::pg_sys;

use super::{is_unresolved, max_prepared_xacts, next_xid};
use crate::error::{Error, Result};
use crate::generator::shared::State;
use crate::generator::{binding as latch, mark, shared as shmem};
use crate::id::Id;
use crate::id::feed::{Bound, Snapshot, Writer, Xid};
use crate::id::layout::Layout;
use crate::pg::transaction;

/// The snapshot of the calling statement. It must not outlive the call.
pub struct ActiveSnapshot(NonNull<pg_sys::SnapshotData>);

/// Tells one statement from another, by its snapshot. The recheck of a locked row has
/// call sites of its own, and must get the same answer.
pub type Statement = [usize; 4];

thread_local! {
    /// Each statement's answer, for as long as one of its call sites keeps it.
    static ANSWERS: RefCell<Vec<(Statement, Weak<Id>)>> = const { RefCell::new(Vec::new()) };
}

impl ActiveSnapshot {
    /// `None` if there is none that says which transactions had ended.
    pub fn get() -> Option<Self> {
        // SAFETY: an active snapshot stays until the statement ends.
        let active = unsafe { pg_sys::ActiveSnapshotSet().then(|| pg_sys::GetActiveSnapshot()) };
        let snapshot = Self(NonNull::new(active?)?);
        (snapshot.data().snapshot_type == pg_sys::SnapshotType::SNAPSHOT_MVCC).then_some(snapshot)
    }

    /// `None` outside the executor, which registers its snapshot. A simple expression in
    /// PL/pgSQL keeps one call site through many statements.
    ///
    /// Below a given `xmax` transactions only end, so their number identifies them.
    pub fn statement(&self) -> Option<Statement> {
        let data = self.data();
        let [xmin, xmax] = [data.xmin, data.xmax].map(|xid| xid.into_inner() as usize);
        (data.regd_count > 0).then_some([self.0.addr().get(), xmin, xmax, data.xcnt as usize])
    }

    fn data(&self) -> &pg_sys::SnapshotData {
        // SAFETY: see `get`.
        unsafe { self.0.as_ref() }
    }
}

/// A snapshot, and the next transaction ID, which gives its own ones their epoch.
struct Widened<'a>(&'a ActiveSnapshot, Xid);

impl Widened<'_> {
    fn widen(&self, xid: pg_sys::TransactionId) -> Xid {
        let Xid(next) = self.1;
        Xid(next - u64::from((next as u32).wrapping_sub(xid.into_inner())))
    }
}

impl Snapshot for Widened<'_> {
    fn xmin(&self) -> Xid {
        self.widen(self.0.data().xmin)
    }

    fn xmax(&self) -> Xid {
        self.widen(self.0.data().xmax)
    }

    fn was_running(&self, xid: Xid) -> bool {
        // SAFETY: it is an MVCC snapshot.
        unsafe { pg_sys::XidInMVCCSnapshot((xid.0 as u32).into(), self.0.0.as_ptr()) }
    }
}

/// The answer that another call site of `statement` got, or else a new one.
pub fn shared_answer(statement: Statement, snapshot: &ActiveSnapshot) -> Result<Rc<Id>> {
    let known = ANSWERS.with_borrow_mut(|answers| {
        answers.retain(|(_, answer)| answer.strong_count() > 0);
        answers
            .iter()
            .find(|(other, _)| *other == statement)
            .and_then(|(_, answer)| answer.upgrade())
    });
    if let Some(answer) = known {
        return Ok(answer);
    }
    let answer = Rc::new(settled_id(Some(snapshot))?);
    ANSWERS.with_borrow_mut(|answers| answers.push((statement, Rc::downgrade(&answer))));
    Ok(answer)
}

/// When in doubt, this returns less.
pub fn settled_id(snapshot: Option<&ActiveSnapshot>) -> Result<Id> {
    if transaction::in_recovery() {
        return Err(Error::FeedOnStandby);
    }
    let feed = &shmem::attach()?.feed;
    let first_xid = feed.first_xid();
    let snapshot = snapshot.filter(|snapshot| !snapshot.data().takenDuringRecovery);
    let snapshot = snapshot.map(|snapshot| Widened(snapshot, next_xid()));
    let Some(snapshot) = snapshot.filter(|s| max_prepared_xacts == 0 || s.xmin() >= first_xid)
    else {
        return Ok(Id::LOWEST);
    };
    let (bound, database) = (issued_so_far()?, mark::database().to_u32().into());
    Ok(feed.ring.settle(shmem::slots(), database, &snapshot, bound).settled_id())
}

/// The bound between the IDs that this database has had and those that it will have.
fn issued_so_far() -> Result<Bound> {
    let by_cursor = |state: &State, layout: &Layout, durable_until| {
        Bound::of_cursor(layout, shmem::cursor().position(), state.reach, durable_until)
    };
    let if_written = |state: &State| {
        let ((layout, _), written) = state.latch.layout.zip(state.marks.last(mark::database()))?;
        Some(by_cursor(state, &layout, written.durable_until()))
    };
    if let Some(bound) = shmem::read_state(if_written) {
        return Ok(bound);
    }
    // A mark is recorded before it is written. So if there is still no record after
    // this reading, the mark is an earlier cursor's, and the next ID will be above it.
    let (mark, rules) = (mark::peek()?, latch::rules()?);
    mark.check_layout(rules.fingerprint)?;
    Ok(shmem::read_state(|state| match if_written(state) {
        Some(bound) => bound,
        None if state.marks.has_overflowed() => by_cursor(state, &rules.layout, mark.time()),
        None => Bound::before_tick(&rules.layout, rules.layout.boundary(mark.time())),
    }))
}

/// In all databases.
pub fn writers() -> Result<Vec<Writer>> {
    let slots = shmem::attach()?.feed.ring.in_use(shmem::slots());
    let writers = slots.iter().filter_map(|slot| slot.writer());
    Ok(writers.filter(|writer| writer.prepared_as.is_none_or(is_unresolved)).collect())
}
