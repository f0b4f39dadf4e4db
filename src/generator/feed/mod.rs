//! Feeds: writers' floors, and the settled ID. [`crate::id::feed`] has the rule.

pub mod reader;
pub(super) mod writer;

use super::shared;
use crate::id::feed::Xid;
use crate::id::word::Word;
use crate::pg::transaction;

/// Floors die with shared memory, and prepared transactions do not. So a transaction
/// below this one may have no slot. Must not be called during recovery.
pub(super) fn first_xid() -> Xid {
    let first = &shared::get().feed.first_xid;
    Word::fetch_update(first, |known| (known == 0).then(transaction::next_xid));
    Xid(Word::load(first))
}

/// Whether a prepared transaction is still to be committed or rolled back.
fn is_unresolved(xid: Xid) -> bool {
    transaction::is_in_progress(xid.0)
}
