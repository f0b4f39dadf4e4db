//! IDs as text and as UUIDs.

use uuid::Uuid;

use super::call::Call;
use super::decode::parts;
use super::value::Value;
use crate::id::encoding::{self, Format, MAX_TEXT_BYTES};
use crate::id::{self, Id};
use crate::server::error::{Error, Result};

export!(
    snowflake_format,
    snowflake_encode,
    snowflake_decode,
    snowflake_to_uuid,
    snowflake_from_uuid,
);

fn snowflake_format(call: Call) -> Result<impl Value + use<>> {
    encoding::readable(&parts(call)?).ok_or(Error::TooLate { form: "a four-digit year" })
}

fn snowflake_encode(mut call: Call) -> Result<impl Value + use<>> {
    Ok(format(&mut call)?.encode(call.id(0)?))
}

fn snowflake_decode(mut call: Call) -> Result<Id> {
    let format = format(&mut call)?;
    let decoded = match call.bytes(0, MAX_TEXT_BYTES) {
        Some(text) => format.decode(&String::from_utf8_lossy(text)),
        None => Err(format.wrong_length()),
    };
    decoded.map_err(|why| Error::Undecodable(format, why))
}

fn snowflake_to_uuid(mut call: Call) -> Result<Uuid> {
    let id = call.id(0)?;
    let layout = call.layout(1)?;
    layout.split(id)?;
    id::uuid::to_uuid(layout, id).ok_or(Error::TooLate { form: "a UUID" })
}

fn snowflake_from_uuid(mut call: Call) -> Result<Id> {
    let uuid = call.uuid(0);
    id::uuid::from_uuid(call.layout(1)?, uuid).ok_or(Error::ForeignUuid)
}

fn format(call: &mut Call) -> Result<Format> {
    let Some(name) = call.bytes(1, MAX_TEXT_BYTES) else { return Err(Error::UnknownFormat) };
    let parse = || Format::from_name(&String::from_utf8_lossy(name)).ok_or(Error::UnknownFormat);
    call.cached(name, |_| parse()).copied()
}
