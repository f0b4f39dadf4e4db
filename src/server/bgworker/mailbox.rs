//! Backends' requests to the bgworker, answered oldest first.

use std::time::Duration;

use arrayvec::ArrayString;
use pgrx::{PGRXSharedMemory, PgLwLock, pg_guard, pg_shmem_init, pg_sys};

use super::link::{self, Latch, SharedFailure};
use crate::coordinator::failure::Result;
use crate::server::clock;

/// Further callers wait for a place.
const PLACES: usize = 64;

// SAFETY: no other structure in shared memory has this name.
static MAILBOX: PgLwLock<Mailbox> = unsafe { PgLwLock::new(c"snowflake_id mailbox") };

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
    /// A backend that is terminated does not withdraw its letter.
    expires_at: Duration,
    answer: Option<std::result::Result<u64, SharedFailure>>,
}

#[derive(Default)]
struct Mailbox {
    letters: arrayvec::ArrayVec<Letter, PLACES>,
    last_ticket: u64,
}

// SAFETY: the only pointers lead into shared memory.
unsafe impl PGRXSharedMemory for Mailbox {}

pub fn request_memory() {
    pg_shmem_init!(MAILBOX);
}

/// Sends `request` and waits for the answer.
pub fn ask(name: Name, request: Request) -> Result<u64> {
    // A caller that fails at once must not leave work that the bgworker might do.
    link::outage().map_or(Ok(()), Err)?;
    let mut posted: Option<Posted> = None;
    link::await_bgworker(|| match &posted {
        Some(letter) => letter.answer(),
        None => {
            posted = post(name, request);
            None
        }
    })
}

/// The oldest request without an answer and, if it asks for a counter's next number,
/// all others that do. They stay, so that a restarted bgworker finds them again.
pub fn next_batch() -> Vec<Letter> {
    let now = clock::monotonic();
    let mailbox = MAILBOX.share();
    let mut open = mailbox.letters.iter().filter(|l| l.answer.is_none() && l.expires_at > now);
    let Some(first) = open.next() else { return Vec::new() };
    let is_alike = |other: &&Letter| {
        (first.request, other.request, other.name) == (Request::Next, Request::Next, first.name)
    };
    [first].into_iter().chain(open.filter(is_alike)).copied().collect()
}

/// If the sender has gone, its numbers become a gap.
pub fn answer(letter: &Letter, outcome: &Result<u64>) {
    let outcome = outcome.as_ref().copied().map_err(SharedFailure::new);
    if let Some(kept) = MAILBOX.exclusive().letters.iter_mut().find(|l| l.ticket == letter.ticket) {
        kept.answer = Some(outcome);
    }
    letter.sender.set();
}

fn post(name: Name, request: Request) -> Option<Posted> {
    let now = clock::monotonic();
    let mut mailbox = MAILBOX.exclusive();
    mailbox.letters.retain(|letter| letter.expires_at > now);
    mailbox.last_ticket += 1;
    let (ticket, expires_at) = (mailbox.last_ticket, now + link::WAIT_LIMIT);
    let letter = Letter { name, request, ticket, sender: Latch::mine(), expires_at, answer: None };
    mailbox.letters.try_push(letter).ok()?;
    Some(Posted(ticket))
}

/// Withdraws its letter when dropped, on a cancel too.
struct Posted(u64);

impl Posted {
    fn answer(&self) -> Option<Result<u64>> {
        let answer = MAILBOX.share().letters.iter().find(|letter| letter.ticket == self.0)?.answer;
        answer.map(|outcome| outcome.map_err(SharedFailure::get))
    }
}

impl Drop for Posted {
    fn drop(&mut self) {
        let mut mailbox = MAILBOX.exclusive();
        let was_full = mailbox.letters.is_full();
        mailbox.letters.retain(|letter| letter.ticket != self.0);
        drop(mailbox);
        if was_full {
            link::tell_waiters();
        }
    }
}
