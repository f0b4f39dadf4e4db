//! A connection to SPI, through which SQL runs.

use std::ffi::CStr;
use std::marker::PhantomData;
use std::ptr::{null, null_mut};

use pgrx::{FromDatum, pg_sys};

/// It is only ever lent to a closure. After an error, the abort disconnects.
pub struct Connection(PhantomData<*const ()>);

/// A query that has been parsed.
#[derive(Clone, Copy)]
pub struct Plan<'a>(pg_sys::SPIPlanPtr, PhantomData<&'a Connection>);

impl Connection {
    pub fn with<T>(work: impl FnOnce(&Self) -> T) -> T {
        // SAFETY: connections may nest.
        unsafe {
            pg_sys::SPI_connect();
            let result = work(&Self(PhantomData));
            pg_sys::SPI_finish();
            result
        }
    }

    pub fn prepare(&self, query: &CStr) -> Plan<'_> {
        // SAFETY: SPI is connected, and the plan lasts until it disconnects.
        Plan(unsafe { pg_sys::SPI_prepare(query.as_ptr(), 0, null_mut()) }, PhantomData)
    }
}

impl Plan<'_> {
    pub(super) fn as_ptr(self) -> pg_sys::SPIPlanPtr {
        self.0
    }

    /// The first value of the result, if that is a bigint.
    pub fn first_bigint(self) -> Option<i64> {
        // SAFETY: SPI is connected, and a row is read only if there is one.
        unsafe {
            pg_sys::SPI_execute_plan(self.0, null_mut(), null(), false, 1);
            let rows = pg_sys::SPI_tuptable.as_ref().filter(|rows| rows.numvals > 0)?;
            let mut is_null = false;
            (pg_sys::SPI_gettypeid(rows.tupdesc, 1) == pg_sys::INT8OID).then_some(())?;
            let value = pg_sys::SPI_getbinval(*rows.vals, rows.tupdesc, 1, &mut is_null);
            i64::from_datum(value, is_null)
        }
    }
}
