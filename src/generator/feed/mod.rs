//! Feeds: writers' floors, and the settled ID. [`crate::id::feed`] has the rule.

pub mod reader;
pub mod writer;

use std::ffi::c_int;
use std::sync::atomic::AtomicU64;

use pgrx::pg_sys;

use crate::id::feed::{Ring, Xid};
use crate::id::word::Word;
use crate::pg::lwlock::LwLock;

/// A reader whose snapshot is older than this many commits gets a needlessly low answer.
const RING_SIZE: usize = 512;

unsafe extern "C" {
    /// A setting that is fixed at start-up.
    safe static max_prepared_xacts: c_int;
}

/// The feed's part of shared memory.
pub struct Feed {
    ring: Ring<AtomicU64, RING_SIZE>,
    /// For adding to the ring. Readers never take it.
    turn: LwLock<()>,
    /// Zero until it is first needed.
    first_xid: AtomicU64,
}

impl Feed {
    pub fn new(tranche: c_int) -> Self {
        Self { ring: Ring::default(), turn: LwLock::new(tranche, ()), first_xid: AtomicU64::new(0) }
    }

    /// One for each process that can run SQL, and for each prepared transaction.
    pub fn slots_needed() -> usize {
        // SAFETY: settings that are fixed at start-up.
        let processes = unsafe {
            pg_sys::MaxConnections + pg_sys::max_worker_processes + pg_sys::max_wal_senders
        };
        (processes + max_prepared_xacts) as usize
    }

    /// Floors die with shared memory, and prepared transactions do not. So a transaction
    /// below this one may have no slot. Must not be called during recovery.
    pub fn first_xid(&self) -> Xid {
        let first = &self.first_xid;
        Word::fetch_update(first, |known| (known == 0).then(|| next_xid().0));
        Xid(Word::load(first))
    }
}

fn next_xid() -> Xid {
    // SAFETY: callable in any process that is attached to shared memory.
    Xid(unsafe { pg_sys::ReadNextFullTransactionId() }.value)
}

/// Whether a prepared transaction is still to be committed or rolled back.
fn is_unresolved(xid: Xid) -> bool {
    // SAFETY: as above. A transaction that is that old has ended, and its number is in use again.
    next_xid().0 - xid.0 < 1 << 31
        && unsafe { pg_sys::TransactionIdIsInProgress((xid.0 as u32).into()) }
}
