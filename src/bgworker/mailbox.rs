//! Backends' requests to the bgworker, answered oldest first.

use std::cell::Cell;
use std::sync::Once;

use arrayvec::ArrayString;

use super::link::{self, SharedFailure};
use crate::coordinator::failure::Result;
use crate::pg::{Latch, LwLock, Reserved, callbacks, shareable};

/// Further callers wait for a place.
const PLACES: usize = 64;

static MAILBOX: Reserved<LwLock<Mailbox>> = Reserved::locked(c"snowflake_id mailbox");

thread_local! {
    /// Of the letter that this backend has in the mailbox.
    static OWN_TICKET: Cell<Option<u64>> = const { Cell::new(None) };
}

/// A counter's name, in UTF-8.
pub type Name = ArrayString<63>;

/// The answer to each is a number: the first that the caller now owns, if any.
#[derive(Clone, Copy, PartialEq)]
pub enum Request {
    Create { start: i64, step: u32 },
    Drop,
    Next,
    Reserve { count: u64 },
}

#[derive(Clone, Copy)]
pub struct Letter {
    pub name: Name,
    pub request: Request,
    ticket: u64,
    sender: Latch,
    answer: Option<std::result::Result<u64, SharedFailure>>,
}

#[derive(Default)]
struct Mailbox {
    letters: arrayvec::ArrayVec<Letter, PLACES>,
    last_ticket: u64,
}

// SAFETY: the only pointers lead into the main shared memory.
shareable!(unsafe Mailbox);

impl Mailbox {
    fn find(&mut self, ticket: u64) -> Option<&mut Letter> {
        self.letters.iter_mut().find(|letter| letter.ticket == ticket)
    }
}

pub fn request_memory() {
    MAILBOX.request();
}

/// Sends `request` and waits for the answer.
pub fn ask(name: Name, request: Request) -> Result<u64> {
    // A caller that fails at once must not leave work that the bgworker might do.
    link::outage().map_or(Ok(()), Err)?;
    static WITHDRAWS_ON_ABORT: Once = Once::new();
    WITHDRAWS_ON_ABORT.call_once(|| {
        callbacks::on_end(|_| withdraw());
        callbacks::on_inner_abort(withdraw);
    });
    let outcome = link::await_bgworker(|| match OWN_TICKET.get() {
        Some(ticket) => answer_to(ticket),
        None => {
            OWN_TICKET.set(post(name, request));
            None
        }
    });
    withdraw();
    outcome
}

/// The oldest request without an answer and, if it asks for a counter's next number,
/// all others that do. They stay, so that a restarted bgworker finds them again.
pub fn next_batch() -> Vec<Letter> {
    MAILBOX.read(|mailbox| {
        let mut open = mailbox.letters.iter().filter(|letter| letter.answer.is_none());
        let Some(first) = open.next() else { return Vec::new() };
        let is_next = |it: &&Letter| (it.request, it.name) == (Request::Next, first.name);
        [first]
            .into_iter()
            .chain(open.filter(|it| is_next(&first) && is_next(it)))
            .copied()
            .collect()
    })
}

/// If the sender has gone, its numbers become a gap.
pub fn answer(letter: &Letter, outcome: &Result<u64>) {
    let outcome = outcome.as_ref().copied().map_err(SharedFailure::new);
    MAILBOX.write(|mailbox| {
        if let Some(kept) = mailbox.find(letter.ticket) {
            kept.answer = Some(outcome);
        }
    });
    letter.sender.set();
}

/// Returns the letter's ticket, or `None` if the mailbox is full.
fn post(name: Name, request: Request) -> Option<u64> {
    MAILBOX.write(|mailbox| {
        mailbox.last_ticket += 1;
        let ticket = mailbox.last_ticket;
        let letter = Letter { name, request, ticket, sender: Latch::mine(), answer: None };
        mailbox.letters.try_push(letter).ok().map(|()| ticket)
    })
}

fn answer_to(ticket: u64) -> Option<Result<u64>> {
    let answer = MAILBOX.write(|mailbox| mailbox.find(ticket)?.answer);
    answer.map(|outcome| outcome.map_err(SharedFailure::get))
}

/// A backend that is cancelled or terminated gets here too, by its abort.
fn withdraw() {
    let Some(ticket) = OWN_TICKET.take() else { return };
    let was_full = MAILBOX.write(|mailbox| {
        let was_full = mailbox.letters.is_full();
        mailbox.letters.retain(|letter| letter.ticket != ticket);
        was_full
    });
    if was_full {
        link::tell_waiters();
    }
}
