//! The trigger that writes a copy. It fails no writer, and misses no write without leaving the marker.

use std::cell::Cell;
use std::rc::Rc;

use pgrx::pg_sys::{self, Datum, FunctionCallInfo, TriggerData};
use pgrx::{PgMemoryContexts, impl_sql_translatable, varlena};

use super::access::{self, SELF, Slot, Version, table_am, tuple};
use super::copy::{Pair, TableCopy};
use super::twins::Writer;
use super::walk;
use crate::pg::fmgr::results::returned_raw;
use crate::pg::fmgr::site::Site;
use crate::pg::nodes::node::cast;
use crate::pg::sys::{from_call, guarded, text};
use crate::pg::xact::{Mode, subtransaction};

guarded! {
    fn datumIsEqual(a: Datum, b: Datum, is_by_value: bool, length: i32) -> bool;
}

/// The call of a trigger. As a parameter of an entry point, it takes no SQL argument.
pub struct Trigger<'a>(FunctionCallInfo, Site<'a>);

/// What an AFTER trigger returns.
pub struct Fired;

/// What is kept from one row of a statement to the next. It holds no pin and no open relation.
struct Statement {
    old_copy: Slot,
    wide: Slot,
    twins: Writer,
    is_spoiled: Cell<bool>,
}

impl Trigger<'_> {
    /// `None` if it is not the trigger of a copy.
    pub fn mirror(self) -> Option<Fired> {
        // SAFETY: a trigger's data has the open table. Only `TableCopy::create` makes an internal
        // trigger with this function, and that one fires after each row.
        unsafe {
            let event = &*cast::<TriggerData>((*self.0).context)?;
            let copy = TableCopy::named_by((*event.tg_relation).rd_id, &*event.tg_trigger)?;
            let make = |pair: &Pair| {
                let path = text::from_c(*(*event.tg_trigger).tgargs.add(3)).unwrap_or_default();
                PgMemoryContexts::For((*(*self.0).flinfo).fn_mcxt).switch_to(|_| Statement {
                    old_copy: access::slot(pair.copy, true),
                    wide: access::slot(pair.copy, false),
                    twins: Writer::new(copy, path.clone()),
                    is_spoiled: Cell::new(false),
                })
            };
            copy.beside(event.tg_relation, Mode::RowExclusive, |pair| {
                let Ok(statement) =
                    self.1.cached::<_, std::convert::Infallible>(&[], || Ok(Rc::new(make(pair))));
                if statement.is_spoiled.get() || !copy.fits(pair) || !statement.write(pair, event) {
                    statement.is_spoiled.set(true);
                    pair.mark();
                }
            });
            Some(Fired)
        }
    }
}

impl Statement {
    /// Nested statements fire the trigger out of order, so this trusts the table and not the event:
    /// the old version's copy goes if there is one, and the new version is copied if it still lives.
    ///
    /// # Safety
    /// The pair must fit, and the event must be one of its table, after a row.
    unsafe fn write(&self, pair: &Pair, event: &TriggerData) -> bool {
        let (old, new) = match event.tg_event & pg_sys::TRIGGER_EVENT_OPMASK {
            pg_sys::TRIGGER_EVENT_INSERT => (None, Some(event.tg_trigslot)),
            pg_sys::TRIGGER_EVENT_DELETE => (Some(event.tg_trigslot), None),
            _ => (Some(event.tg_trigslot), Some(event.tg_newslot)),
        };
        // SAFETY: the event's slots hold rows in the table's buffers.
        unsafe {
            let lives = |&row: &Slot| {
                table_am!(pair.table, tuple_satisfies_snapshot(pair.table, row, SELF))
            };
            let new = new.filter(lives);
            let write = || self.replace(pair, old.filter(|&row| self.find_copy(pair, row)), new);
            // A row may outgrow its page: each column by 8 bytes with its padding, and by the ctid.
            let room = pg_sys::BLCKSZ as usize - 64 - 8 * pair.columns().1.len().min(1000);
            let is_written = match new.is_some_and(|row| (*tuple(row)).t_len as usize > room) {
                true => subtransaction::run(write, |_| true).unwrap_or(false),
                false => write(),
            };
            let is_whole = is_written && new.is_none_or(|_| self.twins.insert(pair, self.wide));
            [self.old_copy, self.wide].into_iter().for_each(|slot| access::clear(slot));
            is_whole
        }
    }

    /// We have ended that version. A fill that looks at it from now on sees so, and one that has
    /// looked already holds the lock on its range.
    ///
    /// # Safety
    /// `old` must hold a row of the table.
    unsafe fn find_copy(&self, pair: &Pair, old: Slot) -> bool {
        // SAFETY: the slot is for the copy.
        unsafe {
            let place = (*old).tts_tid;
            let find = || pair.scan([place; 2], SELF, self.old_copy, |next| next());
            find() || {
                walk::await_fill((*pair.copy).rd_id, access::parts(place).0);
                find()
            }
        }
    }

    /// Ends the copy of `old` as that row was ended, so that a snapshot from before the swap meets
    /// the same conflicts after it.
    ///
    /// # Safety
    /// As for `write`. If there is `old`, then `old_copy` must hold its copy.
    unsafe fn replace(&self, pair: &Pair, old: Option<Slot>, new: Option<Slot>) -> bool {
        // SAFETY: the caller's promise.
        unsafe {
            if let Some(new) = new {
                access::store(self.wide, |values, nulls| {
                    pair.widen(new, values, nulls);
                    old.inspect(|&old| self.keep_toasted(pair, old, values, nulls));
                });
            }
            let is_written = match (old, new) {
                (None, None) => true,
                (None, Some(_)) => {
                    pair.insert(self.wide);
                    true
                }
                (Some(old), _) => {
                    let header = &*(*tuple(old)).t_data;
                    // If the row lives on elsewhere, whoever would follow it gets 40001.
                    let has_moved = access::parts(header.t_ctid) != access::parts((*old).tts_tid);
                    let is_new_key = u32::from(header.t_infomask2) & pg_sys::HEAP_KEYS_UPDATED != 0;
                    let version = Version::of(pair.copy, self.old_copy);
                    match new {
                        None => version.delete(has_moved),
                        Some(_) => version.update(self.wide, is_new_key),
                    }
                }
            };
            new.filter(|_| is_written).inspect(|&it| pair.index_by_ctid(self.wide, (*it).tts_tid));
            is_written
        }
    }

    /// A value that the update has left in the table's TOAST table keeps its place in the copy's.
    ///
    /// # Safety
    /// `old_copy` must hold the copy of `old`, and the arrays a row for the copy.
    unsafe fn keep_toasted(&self, pair: &Pair, old: Slot, values: &mut [Datum], nulls: &[bool]) {
        // SAFETY: a value is read as a varlena only if its column is one, and it is not NULL.
        unsafe {
            let (before, was_null) = access::values(old);
            for (place, column) in pair.columns().0.iter().enumerate() {
                if column.attlen == -1
                    && !(was_null[place] || nulls[place])
                    && varlena::varatt_is_1b_e(before[place].cast_mut_ptr())
                    && datumIsEqual(before[place], values[place], false, -1)
                {
                    values[place] = access::values(self.old_copy).0[place];
                }
            }
        }
    }
}

// SAFETY: it lives as long as the call.
from_call!(unsafe<'a> Trigger<'a>, |call| Self(call, Site::of(call)));

// SAFETY: a trigger may return a null pointer, which is not SQL's NULL.
returned_raw!(unsafe Fired as "trigger", |_| Datum::null());
impl_sql_translatable!(Trigger<'_>, arg_only = "internal");
