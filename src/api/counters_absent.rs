//! The counters' symbols in a build without the `coordinator` feature, so that
//! one SQL script, and any dump, fits both builds.

use pgrx::iter::SetOfIterator;
use pgrx::pg_extern;

use crate::error::Error;

macro_rules! refuse {
    ($($name:ident),+) => {$(
        #[pg_extern(sql = false)]
        fn $name() {
            Error::LeanBuild.raise()
        }
    )+};
}

refuse! { snowflake_counter_create, snowflake_counter_drop }
refuse! { snowflake_counter_nextval, snowflake_counter_reserve }

/// With no rows, their type does not matter.
#[pg_extern(sql = false)]
fn snowflake_counters() -> SetOfIterator<'static, bool> {
    SetOfIterator::empty()
}
