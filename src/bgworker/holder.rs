//! Who this server is to the store, for as long as its postmaster lives.
//!
//! The crash of a backend remakes PostgreSQL's shared memory, but what the postmaster
//! made at its start stays. So the next bgworker can go on with the same lease.

use std::ptr::null_mut;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;

use once_cell::sync::OnceCell;
use uuid::Uuid;

use crate::coordinator::lease::Token;
use crate::id::WorkerId;

struct Holder {
    token: Token,
    /// The last leased worker ID plus 1. It only says where to look first.
    worker: &'static AtomicU32,
}

static HOLDER: OnceCell<Holder> = OnceCell::new();

/// Runs in the postmaster, whose children inherit the result.
pub fn create() {
    let (access, kind) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED | libc::MAP_ANON);
    // SAFETY: a new mapping is zeroed and aligned, and this one is never unmapped.
    let worker = unsafe {
        let memory = libc::mmap(null_mut(), size_of::<AtomicU32>(), access, kind, -1, 0);
        assert_ne!(memory, libc::MAP_FAILED, "out of memory");
        AtomicU32::from_ptr(memory.cast())
    };
    HOLDER.get_or_init(|| Holder { token: Token(Uuid::new_v4().as_u128()), worker });
}

fn holder() -> &'static Holder {
    HOLDER.get().expect("the postmaster made it before it registered the bgworker")
}

pub fn token() -> Token {
    holder().token
}

pub fn last_worker() -> Option<WorkerId> {
    holder().worker.load(SeqCst).checked_sub(1).map(WorkerId)
}

pub fn note_worker(worker: WorkerId) {
    holder().worker.store(worker.0 + 1, SeqCst);
}
