//! Feeds.

use pgrx::iter::TableIterator;
use pgrx::{name, pg_extern};

use super::results::Result;
use crate::generator::feed::{plans, reader};
use crate::id::Id;
use crate::pg::Oid;
use crate::pg::fmgr::export;
use crate::pg::fmgr::site::Site;
use crate::pg::fmgr::support::{Simplified, Stamp, Support};
use crate::pg::xact::snapshot::ActiveSnapshot;

export!(snowflake_settled_id, snowflake_settled_id_support, snowflake_writers);

#[pg_extern(sql = false)]
fn snowflake_settled_id(site: Site<'_>, stamp: Stamp) -> Result<Id> {
    ActiveSnapshot::with(|snapshot| {
        if let Some(snapshot) = snapshot
            && let Some(statement) = snapshot.statement()
        {
            let key = statement.map(usize::to_ne_bytes);
            return Ok(*site.cached(key.as_flattened(), || {
                reader::shared_answer(statement, snapshot, stamp.0)
            })?);
        }
        Ok(reader::settled_id(snapshot, stamp.0)?)
    })
}

#[pg_extern(sql = false)]
fn snowflake_settled_id_support<'a>(request: Support<'a>) -> Simplified<'a> {
    Simplified(request.0.and_then(|call| call.stamped(plans::stamp())))
}

#[allow(clippy::type_complexity, reason = "pgrx reads the columns from the signature")]
#[pg_extern(sql = false)]
fn snowflake_writers() -> Result<
    TableIterator<
        'static,
        (name!(pid, Option<i32>), name!(database, Oid), name!(first_id, Id), name!(prepared, bool)),
    >,
> {
    Ok(TableIterator::new(reader::writers()?.into_iter().map(|writer| {
        let is_prepared = writer.prepared_as.is_some();
        let process = (!is_prepared).then_some(writer.process as i32);
        (process, Oid::from_u32(writer.database as u32), writer.first_id, is_prepared)
    })))
}
