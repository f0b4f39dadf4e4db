//! The SQL entry points. `sql/snowflake_id.sql` declares them; a function's name
//! here is its C symbol, which a release freezes.

/// Exports each `fn(Call) -> Result<impl Value>` as a version-1 C function.
macro_rules! export {
    ($($name:ident),+ $(,)?) => {$(
        const _: () = {
            use pgrx::pg_sys::{Datum, FunctionCallInfo, Pg_finfo_record};

            #[unsafe(export_name = stringify!($name))]
            unsafe extern "C-unwind" fn entry(fcinfo: FunctionCallInfo) -> Datum {
                // SAFETY: only the function manager calls this symbol.
                unsafe { $crate::api::call::invoke(fcinfo, $name) }
            }

            #[unsafe(export_name = concat!("pg_finfo_", stringify!($name)))]
            extern "C" fn info() -> &'static Pg_finfo_record {
                &Pg_finfo_record { api_version: 1 }
            }
        };
    )+};
}

mod admin;
mod call;
mod cipher;
#[cfg_attr(not(feature = "coordinator"), path = "counters_absent.rs")]
mod counters;
mod decode;
mod generate;
mod text;
mod value;
