//! The function manager's side of an SQL function: its symbol, arguments and results.

pub mod arguments;
pub mod results;
pub mod site;
pub mod support;

/// Exports `#[pg_extern]` functions under their own names.
///
/// pgrx adds `_wrapper` to a function's C symbol. Installed databases name the
/// plain symbols, which a release freezes.
macro_rules! export {
    ($($name:ident),+ $(,)?) => {$(
        #[allow(unsafe_code)]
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
pub(crate) use export;
