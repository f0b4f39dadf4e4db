//! The SQL entry points, as typed `#[pg_extern]` functions.
//!
//! The files in `sql/` declare them by hand, so that comments and grants stand
//! beside each declaration. As for a C function, a declaration must be STRICT and
//! must match the function's types.

/// Exports `#[pg_extern]` functions under their own names.
///
/// pgrx adds `_wrapper` to a function's C symbol. Installed databases name the
/// plain symbols, which a release freezes.
macro_rules! export {
    ($($name:ident),+ $(,)?) => {$(
        const _: () = {
            use pgrx::pg_sys::{Datum, FunctionCallInfo, Pg_finfo_record};

            unsafe extern "C-unwind" {
                #[link_name = concat!(stringify!($name), "_wrapper")]
                fn wrapper(fcinfo: FunctionCallInfo) -> Datum;
            }

            #[unsafe(export_name = stringify!($name))]
            unsafe extern "C-unwind" fn entry(fcinfo: FunctionCallInfo) -> Datum {
                // SAFETY: only the function manager calls this symbol.
                unsafe { wrapper(fcinfo) }
            }

            #[unsafe(export_name = concat!("pg_finfo_", stringify!($name)))]
            extern "C" fn info() -> &'static Pg_finfo_record {
                &Pg_finfo_record { api_version: 1 }
            }
        };
    )+};
}

mod admin;
mod arguments;
mod cipher;
mod convert;
mod convert_lock;
#[cfg_attr(not(feature = "coordinator"), path = "counters_absent.rs")]
mod counters;
mod decode;
mod feed;
mod generate;
mod planner;
mod results;
mod text;
