//! The counters' symbols in a build without the `coordinator` feature, so that
//! one SQL script, and any dump, fits both builds.

use self::{
    refuse as snowflake_counter_create, refuse as snowflake_counter_nextval,
    refuse as snowflake_counter_reserve,
};
use super::call::Call;
use crate::server::error::{Error, Result};

export!(
    snowflake_counter_create,
    snowflake_counter_nextval,
    snowflake_counter_reserve,
    snowflake_counters,
);

fn refuse(_: Call) -> Result<()> {
    Err(Error::LeanBuild)
}

fn snowflake_counters(mut call: Call) -> Result<Option<()>> {
    call.next_of(|_| Ok(std::iter::empty()))
}
