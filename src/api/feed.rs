//! Feeds.

use pgrx::pg_extern;

use super::results::{Result, Rows};
use crate::generator::feed::{plans, reader};
use crate::id::Id;
use crate::pg::fmgr::support::Stamp;
use crate::pg::{ActiveSnapshot, Oid, Simplified, Site, Support, process, role};

#[pg_extern(sql = false)]
fn snowflake_settled_id(site: Site<'_>, stamp: Stamp) -> Result<Id> {
    ActiveSnapshot::with(|snapshot| {
        if let Some(snapshot) = snapshot
            && let Some(statement) = snapshot.statement()
        {
            let key = statement.map(usize::to_ne_bytes);
            let answer = || reader::shared_answer(statement, snapshot, stamp.0);
            return Ok(*site.cached(key.as_flattened(), answer)?);
        }
        Ok(reader::settled_id(snapshot, stamp.0)?)
    })
}

#[pg_extern(sql = false)]
fn snowflake_settled_id_support<'a>(request: Support<'a>) -> Simplified<'a> {
    Simplified(request.0.and_then(|call| call.stamped(plans::stamp(&call))))
}

type WriterRow = (Option<i32>, Oid, Option<Id>, bool);

#[pg_extern(sql = false)]
fn snowflake_writers() -> Result<Rows<WriterRow>> {
    Ok(Rows::new(reader::writers()?.into_iter().map(|writer| {
        let is_prepared = writer.prepared_as.is_some();
        let pid = (!is_prepared).then_some(writer.process as i32);
        let database = Oid::from_u32(writer.database as u32);
        // It is a key that may not be committed, of a database that the role may have no right to enter.
        let is_shown = database == process::database() || role::has_rights_of(role::READ_ALL_STATS);
        (pid, database, is_shown.then_some(writer.first_id), is_prepared)
    })))
}
