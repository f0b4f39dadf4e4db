//! A connection to SPI, through which SQL runs.

use std::ffi::CStr;
use std::marker::PhantomData;
use std::ptr::null_mut;

use pgrx::pg_sys;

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
    pub(in crate::pg) fn as_ptr(self) -> pg_sys::SPIPlanPtr {
        self.0
    }
}
