//! Who this server is to the store, for as long as its postmaster lives.
//!
//! The crash of a backend remakes PostgreSQL's shared memory, but what the postmaster
//! made at its start stays. So the next bgworker can go on with the same lease.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;

use once_cell::sync::OnceCell;
use uuid::Uuid;

use crate::coordinator::lease::Token;
use crate::id::WorkerId;
use crate::pg::shmem::reserved::lasting_word;

struct Holder {
    token: Token,
    /// The last leased worker ID plus 1. It only says where to look first.
    worker: &'static AtomicU32,
}

static HOLDER: OnceCell<Holder> = OnceCell::new();

/// Runs in the postmaster, whose children inherit the result.
pub fn create() {
    HOLDER
        .get_or_init(|| Holder { token: Token(Uuid::new_v4().as_u128()), worker: lasting_word() });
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
