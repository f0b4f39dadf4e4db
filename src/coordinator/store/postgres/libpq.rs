//! The little of libpq that a store needs, as safe calls that never block.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ptr::{null, null_mut};
use std::rc::Rc;

use pq_sys::{self as pq, ConnStatusType, ExecStatusType, PostgresPollingStatusType as Polling};

use crate::coordinator::driver::Driver;
use crate::coordinator::failure::{Failure, Kind, NO_CONNECTION, REFUSED_LOGIN, Result};

const SQLSTATE: c_int = b'C' as c_int;
const MESSAGE: c_int = b'M' as c_int;
const SOURCE_FUNCTION: c_int = b'R' as c_int;

pub type Keywords = BTreeMap<String, String>;

/// Values as text, with NULL as an empty one.
pub type Rows = Vec<Vec<String>>;

/// An error that the server reported. The transaction has been rolled back.
pub struct Refusal {
    pub sqlstate: String,
    pub message: String,
}

/// Every keyword that libpq knows, with its value in `conninfo` or else an empty one.
/// libpq's own error is left out, since it quotes the text.
pub fn parse(conninfo: &str) -> Option<Keywords> {
    let conninfo = CString::new(conninfo).ok()?;
    // SAFETY: the result is NULL, or ours to free.
    unsafe { take_options(pq::PQconninfoParse(conninfo.as_ptr(), null_mut())) }
}

/// `keywords`, with what the service file and the environment add to them. libpq applies those
/// only to a connection, so this starts one that fails on its options, before any I/O.
pub fn with_defaults(keywords: &Keywords) -> Option<Keywords> {
    let mut keywords = keywords.clone();
    keywords.insert("target_session_attrs".into(), "invalid".into());
    let connection = start(&keywords).ok()?;
    // SAFETY: both take NULL too, and the options are a copy.
    unsafe {
        let options = pq::PQconninfo(connection);
        pq::PQfinish(connection);
        take_options(options)
    }
}

fn start(keywords: &Keywords) -> Result<*mut pq::PGconn> {
    let (names, values) = (c_strings(keywords.keys())?, c_strings(keywords.values())?);
    // SAFETY: both arrays end with NULL.
    Ok(unsafe {
        pq::PQconnectStartParams(pointers(&names).as_ptr(), pointers(&values).as_ptr(), 0)
    })
}

/// # Safety
/// `first` must be NULL, or an array of libpq's that nothing else frees.
unsafe fn take_options(first: *mut pq::PQconninfoOption) -> Option<Keywords> {
    let (mut keywords, mut option) = (Keywords::new(), first);
    // SAFETY: the array ends with a NULL keyword.
    unsafe {
        while !option.as_ref()?.keyword.is_null() {
            keywords.insert(text((*option).keyword), text((*option).val));
            option = option.add(1);
        }
        pq::PQconninfoFree(first);
    }
    Some(keywords)
}

pub struct Client {
    /// libpq takes NULL for a connection that has failed.
    connection: *mut pq::PGconn,
    /// Set when a commit has stopped waiting for a synchronous standby.
    is_unreplicated: Rc<Cell<bool>>,
    driver: Rc<Driver>,
}

impl Client {
    pub fn connect(keywords: &Keywords, driver: Rc<Driver>) -> Result<Self> {
        let connection = start(keywords)?;
        // SAFETY: the flag outlives the connection.
        unsafe {
            let client = Self { connection, is_unreplicated: Rc::default(), driver };
            let flag = Rc::as_ptr(&client.is_unreplicated).cast_mut().cast();
            pq::PQsetNoticeReceiver(connection, Some(on_notice), flag);

            let mut state = Polling::PGRES_POLLING_WRITING;
            while pq::PQstatus(connection) != ConnStatusType::CONNECTION_BAD {
                match state {
                    Polling::PGRES_POLLING_OK => {
                        pq::PQsetnonblocking(connection, 1);
                        return Ok(client);
                    }
                    Polling::PGRES_POLLING_READING => client.await_socket(libc::POLLIN)?,
                    _ => client.await_socket(libc::POLLOUT)?,
                }
                state = pq::PQconnectPoll(connection);
            }
            let has_asked = pq::PQconnectionNeedsPassword(connection)
                + pq::PQconnectionUsedPassword(connection)
                > 0;
            Err(client.failure().known_as(if has_asked { REFUSED_LOGIN } else { NO_CONNECTION }))
        }
    }

    /// `value` as an SQL literal.
    pub fn quote(&self, value: &str) -> Result<String> {
        // SAFETY: the length is that of the text, and the result is NULL or ours to free.
        unsafe {
            let quoted = pq::PQescapeLiteral(self.connection, value.as_ptr().cast(), value.len());
            let literal = if quoted.is_null() { Err(self.failure()) } else { Ok(text(quoted)) };
            pq::PQfreemem(quoted.cast());
            literal
        }
    }

    /// Runs the statements as one transaction, and returns the rows of the last.
    /// The outer error leaves it open whether the transaction will last.
    pub fn run(&self, statements: &str) -> Result<Result<Rows, Refusal>> {
        let statements = CString::new(statements).map_err(Failure::of_call)?;
        // SAFETY: the connection is open, and no command is in progress on it.
        self.check(unsafe { pq::PQsendQuery(self.connection, statements.as_ptr()) } == 1)?;
        // SAFETY: the connection is open.
        while let unsent = unsafe { pq::PQflush(self.connection) }
            && unsent != 0
        {
            self.check(unsent > 0)?;
            self.await_socket(libc::POLLOUT)?;
        }
        let mut outcome = Ok(Rows::new());
        while let Some(next) = self.receive()? {
            outcome = outcome.and(next);
        }
        if self.is_unreplicated.take() {
            return Err(Kind::Unreachable
                .because("A commit in the store did not reach its synchronous standby."));
        }
        Ok(outcome)
    }

    /// The outcome of the next statement, or `None` after the last.
    fn receive(&self) -> Result<Option<Result<Rows, Refusal>>> {
        // SAFETY: the connection is open. The result is read only before it is cleared,
        // and only within its numbers of rows and columns.
        unsafe {
            while pq::PQisBusy(self.connection) == 1 {
                self.await_socket(libc::POLLIN)?;
                self.check(pq::PQconsumeInput(self.connection) == 1)?;
            }
            let result = pq::PQgetResult(self.connection);
            if result.is_null() {
                self.check(pq::PQstatus(self.connection) == ConnStatusType::CONNECTION_OK)?;
                return Ok(None);
            }
            let field = |code| text(pq::PQresultErrorField(result, code));
            let row = |row| {
                (0..pq::PQnfields(result)).map(|n| text(pq::PQgetvalue(result, row, n))).collect()
            };
            let outcome = match pq::PQresultStatus(result) {
                ExecStatusType::PGRES_COMMAND_OK | ExecStatusType::PGRES_TUPLES_OK => {
                    Ok((0..pq::PQntuples(result)).map(row).collect())
                }
                _ => Err(Refusal { sqlstate: field(SQLSTATE), message: field(MESSAGE) }),
            };
            pq::PQclear(result);
            Ok(Some(outcome))
        }
    }

    fn await_socket(&self, events: libc::c_short) -> Result<()> {
        // SAFETY: this only reads a field.
        self.driver.await_socket(unsafe { pq::PQsocket(self.connection) }, events)
    }

    fn check(&self, is_well: bool) -> Result<()> {
        if is_well { Ok(()) } else { Err(self.failure()) }
    }

    fn failure(&self) -> Failure {
        // SAFETY: the message is a C string that the connection owns.
        let message = unsafe { text(pq::PQerrorMessage(self.connection)) };
        Failure::unreachable(&message.split_whitespace().collect::<Vec<_>>().join(" "))
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        // SAFETY: nothing uses the connection after this.
        unsafe { pq::PQfinish(self.connection) };
    }
}

/// A commit whose wait for a standby is cancelled succeeds, with a warning. That has
/// no SQLSTATE of its own and its text is translated, so this goes by its source.
unsafe extern "C" fn on_notice(flag: *mut c_void, notice: *const pq::PGresult) {
    // SAFETY: libpq passes a notice, and the flag that `connect` gave it.
    unsafe {
        if text(pq::PQresultErrorField(notice, SOURCE_FUNCTION)) == "SyncRepWaitForLSN" {
            (*flag.cast::<Cell<bool>>()).set(true);
        }
    }
}

fn c_strings<'a>(texts: impl Iterator<Item = &'a String>) -> Result<Vec<CString>> {
    texts.map(|text| CString::new(&**text).map_err(Failure::of_call)).collect()
}

/// Ends with NULL.
fn pointers(strings: &[CString]) -> Vec<*const c_char> {
    strings.iter().map(|string| string.as_ptr()).chain([null()]).collect()
}

/// # Safety
/// `string` must be NULL or a C string.
unsafe fn text(string: *const c_char) -> String {
    if string.is_null() {
        return String::new();
    }
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(string) }.to_string_lossy().into_owned()
}
