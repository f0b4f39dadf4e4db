//! Feeds: writers' floors, and the settled ID. [`crate::id::feed`] has the rule.

pub mod plans;
pub mod reader;
pub(super) mod writer;

use super::shared;
use crate::id::Word;
use crate::id::feed::Xid;
use crate::pg::transaction;

/// Floors die with shared memory, and prepared transactions do not. So a transaction
/// below this one may have no slot. Must not be called during recovery.
pub(super) fn first_xid() -> Xid {
    let first = &shared::get().feed.first_xid;
    Word::fetch_update(first, |known| (known == 0).then(transaction::next_xid));
    Xid(Word::load(first))
}

/// Frees the slots of prepared transactions that have finished, and says whether there were
/// any. The connection that finished one may never have loaded this library.
fn free_finished() -> bool {
    let feed = &shared::get().feed;
    let mut has_freed = false;
    for slot in feed.ring.in_use(shared::slots()) {
        let prepared_as = || slot.writer()?.prepared_as;
        let Some(xid) = prepared_as().filter(|xid| !transaction::is_unfinished(xid.0)) else {
            continue;
        };
        let next_xid = Xid(transaction::next_xid());
        feed.turn.write(|()| {
            if prepared_as() == Some(xid) {
                feed.ring.commit(slot, xid, next_xid);
                slot.release();
            }
        });
        has_freed = true;
    }
    has_freed
}
