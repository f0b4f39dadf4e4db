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

/// The token, and the last leased worker ID plus 1, which only says where to look first.
static HOLDER: OnceCell<(Token, &AtomicU32)> = OnceCell::new();

/// The postmaster must call it first, so that its children inherit the result.
pub fn token() -> Token {
    HOLDER.get_or_init(|| (Token(Uuid::new_v4().as_u128()), lasting_word())).0
}

pub fn last_worker() -> Option<WorkerId> {
    HOLDER.get()?.1.load(SeqCst).checked_sub(1).map(WorkerId)
}

pub fn note_worker(worker: WorkerId) {
    HOLDER.get().inspect(|(_, last)| last.store(worker.0 + 1, SeqCst));
}
