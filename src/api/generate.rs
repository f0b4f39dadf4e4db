//! Making IDs.

use super::call::Call;
use crate::id::Id;
use crate::server::error::{Error, Result};
use crate::server::generate::{last_id, next_id};

export!(snowflake_nextval, snowflake_batch, snowflake_lastval);

#[inline(always)]
fn snowflake_nextval(_: Call) -> Result<Id> {
    next_id("snowflake_nextval()")
}

fn snowflake_batch(mut call: Call) -> Result<Option<Id>> {
    let row = call.next_of(|call| match call.integer(0) {
        count @ 0.. => Ok(0..count),
        count => Err(Error::TooSmall { what: "count", value: count.into(), min: 0 }),
    })?;
    row.map(|_| next_id("snowflake_batch()")).transpose()
}

fn snowflake_lastval(_: Call) -> Result<Id> {
    last_id()
}
