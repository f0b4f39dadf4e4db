//! PostgreSQL's callbacks. It has few slots for some kinds, and ends a connection that asks for one
//! more. So we take one of each kind at most, and call all of our listeners from it.

use std::cell::RefCell;
use std::ffi::{c_int, c_void};
use std::ptr::null_mut;
use std::thread::LocalKey;

use pgrx::pg_guard;
use pgrx::pg_sys::{self, Datum, Oid, ResourceReleasePhase as Phase, SubXactEvent, XactEvent};

/// How a transaction has ended, with its ID if it has written.
#[derive(Clone, Copy)]
pub enum End {
    /// The commit is visible by now.
    Commit(Option<u64>),
    Prepare(u64),
    Abort,
}

type Listeners<F> = RefCell<Vec<F>>;

thread_local! {
    static INVALIDATION: Listeners<fn(Option<Oid>)> = const { RefCell::new(Vec::new()) };
    static END: Listeners<fn(End)> = const { RefCell::new(Vec::new()) };
    static LOCKS_RELEASED: Listeners<fn()> = const { RefCell::new(Vec::new()) };
    static INNER_ABORT: Listeners<fn()> = const { RefCell::new(Vec::new()) };
    static EXIT: Listeners<fn()> = const { RefCell::new(Vec::new()) };
}

/// Calls `register` for the first listener of a kind.
fn add<F>(listeners: &'static LocalKey<Listeners<F>>, listener: F, register: impl FnOnce()) {
    if listeners.with_borrow(Vec::is_empty) {
        register();
    }
    listeners.with_borrow_mut(|all| all.push(listener));
}

fn tell<F>(listeners: &'static LocalKey<Listeners<F>>, call: impl FnMut(&F)) {
    listeners.with_borrow(|all| all.iter().for_each(call));
}

/// Has `listener` run for each relation that is invalidated from now on. `None` stands for all.
///
/// It runs inside almost any call into PostgreSQL, so it should only set a `Cell`.
pub fn on_invalidation(listener: fn(Option<Oid>)) {
    #[pg_guard]
    unsafe extern "C-unwind" fn run(_argument: Datum, relation: Oid) {
        tell(&INVALIDATION, |listener| listener(Some(relation).filter(|oid| *oid != Oid::INVALID)));
    }
    // SAFETY: the callback is static, and ignores its argument.
    let register = || unsafe { pg_sys::CacheRegisterRelcacheCallback(Some(run), Datum::null()) };
    add(&INVALIDATION, listener, register);
}

/// Has `listener` run at the end of each transaction from now on.
pub fn on_end(listener: fn(End)) {
    #[pg_guard]
    unsafe extern "C-unwind" fn run(event: XactEvent::Type, _argument: *mut c_void) {
        // SAFETY: it only reads a field, which is cleared after the callbacks.
        let xid = || unsafe { pg_sys::GetTopFullTransactionIdIfAny() }.value;
        let end = match event {
            XactEvent::XACT_EVENT_COMMIT => End::Commit(Some(xid()).filter(|xid| *xid != 0)),
            XactEvent::XACT_EVENT_PREPARE => End::Prepare(xid()),
            XactEvent::XACT_EVENT_ABORT => End::Abort,
            _ => return,
        };
        tell(&END, |listener| listener(end));
    }
    // SAFETY: the callback is static, and ignores its argument.
    add(&END, listener, || unsafe { pg_sys::RegisterXactCallback(Some(run), null_mut()) });
}

/// Has `listener` run whenever a transaction or a part of one has released its locks. At a
/// commit, that is after the transaction has sent its invalidations.
pub fn on_locks_released(listener: fn()) {
    #[pg_guard]
    unsafe extern "C-unwind" fn run(phase: Phase::Type, _a: bool, _b: bool, _c: *mut c_void) {
        if phase == Phase::RESOURCE_RELEASE_LOCKS {
            tell(&LOCKS_RELEASED, |listener| listener());
        }
    }
    // SAFETY: the callback is static, and ignores its argument.
    let register = || unsafe { pg_sys::RegisterResourceReleaseCallback(Some(run), null_mut()) };
    add(&LOCKS_RELEASED, listener, register);
}

/// Has `listener` run after each abort of a subtransaction from now on.
pub fn on_inner_abort(listener: fn()) {
    #[pg_guard]
    unsafe extern "C-unwind" fn run(event: SubXactEvent::Type, _a: u32, _b: u32, _c: *mut c_void) {
        if event == SubXactEvent::SUBXACT_EVENT_ABORT_SUB {
            tell(&INNER_ABORT, |listener| listener());
        }
    }
    // SAFETY: the callback is static, and ignores its argument.
    let register = || unsafe { pg_sys::RegisterSubXactCallback(Some(run), null_mut()) };
    add(&INNER_ABORT, listener, register);
}

/// Has `listener` run when this process exits, while it still has its shared memory.
pub fn on_exit(listener: fn()) {
    #[pg_guard]
    unsafe extern "C-unwind" fn run(_code: c_int, _argument: Datum) {
        tell(&EXIT, |listener| listener());
    }
    // SAFETY: the callback is static, and ignores its argument.
    add(&EXIT, listener, || unsafe { pg_sys::before_shmem_exit(Some(run), Datum::null()) });
}
