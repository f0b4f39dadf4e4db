//! IDs as text and as UUIDs.

use pgrx::{Uuid, pg_extern};

use super::arguments::layout;
use super::results::{Ascii, Result};
use crate::error::Error;
use crate::id::encoding::MAX_TEXT_BYTES;
use crate::id::{Format, Id, Undecodable, encoding};
use crate::pg::{Bytes, Optional, Site, in_utf8};
use crate::{error, id};

#[pg_extern(sql = false)]
fn snowflake_format(id: Id, given: Optional<'_, 1>) -> Result<Ascii> {
    let text = encoding::readable(&layout(given)?.split(id)?);
    Ok(Ascii(text.ok_or(Error::TooLate("a four-digit year"))?))
}

#[pg_extern(sql = false)]
fn snowflake_encode(id: Id, format: Bytes<'_>, site: Site<'_>) -> Result<Ascii> {
    Ok(Ascii(format_named(format, site)?.encode(id)))
}

#[pg_extern(sql = false)]
fn snowflake_decode(encoded: Bytes<'_>, format: Bytes<'_>, site: Site<'_>) -> Result<Id> {
    let format = format_named(format, site)?;
    let decoded = match encoded.at_most(MAX_TEXT_BYTES) {
        Some(text) => format.decode(&in_utf8(text)),
        None => Err(Undecodable::Length),
    };
    Ok(decoded.map_err(|why| Error::Undecodable(format, why))?)
}

#[pg_extern(sql = false)]
fn snowflake_to_uuid(id: Id, given: Optional<'_, 1>) -> Result<Uuid> {
    let layout = layout(given)?;
    layout.split(id)?;
    let uuid = id::uuid::to_uuid(&layout, id).ok_or(Error::TooLate("a UUID"))?;
    Ok(Uuid::from_bytes(uuid.into_bytes()))
}

#[pg_extern(sql = false)]
fn snowflake_from_uuid(uuid: Uuid, given: Optional<'_, 1>) -> Result<Id> {
    let uuid = uuid::Uuid::from_bytes(*uuid.as_bytes());
    Ok(id::uuid::from_uuid(&layout(given)?, uuid).ok_or(Error::ForeignUuid)?)
}

#[inline]
fn format_named(name: Bytes, site: Site) -> error::Result<Format> {
    let Some(name) = name.at_most(MAX_TEXT_BYTES) else { return Err(Error::UnknownFormat) };
    site.cached(name, || {
        Format::from_name(&String::from_utf8_lossy(name)).ok_or(Error::UnknownFormat)
    })
}
