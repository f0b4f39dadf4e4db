//! The counters' symbols in a build without the `coordinator` feature, so that
//! one SQL script, and any dump, fits both builds.

use pgrx::iter::SetOfIterator;
use pgrx::pg_extern;

use crate::error::Error;
use crate::pg::export;

macro_rules! refuse {
    ($($name:ident),+) => {$(
        export!($name);

        #[pg_extern(sql = false)]
        fn $name() {
            Error::LeanBuild.raise()
        }
    )+};
}

refuse!(
    snowflake_counter_create,
    snowflake_counter_drop,
    snowflake_counter_nextval,
    snowflake_counter_reserve
);

export!(snowflake_counters);

/// With no rows, their type does not matter.
#[pg_extern(sql = false)]
fn snowflake_counters() -> SetOfIterator<'static, bool> {
    SetOfIterator::empty()
}
