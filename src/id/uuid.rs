//! IDs as version 7 UUIDs (RFC 9562).
//!
//! The UUID's time is the ID's. The ID's other bits are the UUID's lowest, and
//! the rest is zero, so the order is the same and nothing is lost.

use uuid::{Builder, Uuid};

use super::Id;
use super::layout::Layout;
use super::time::UnixMillis;

const TIME_BITS: u32 = 48;
const TIME_SHIFT: u32 = 128 - TIME_BITS;

/// `None` for an ID outside the layout, or one beyond a UUID's last year, 10889.
pub fn to_uuid(layout: &Layout, id: Id) -> Option<Uuid> {
    let millis = layout.split(id).ok()?.created_at.0.cast_unsigned();
    let mut tail = [0; 10];
    tail[2..].copy_from_slice(&(id.0 & layout.below_time()).to_be_bytes());
    (millis >> TIME_BITS == 0)
        .then(|| Builder::from_unix_timestamp_millis(millis, &tail).into_uuid())
}

/// `None` for any UUID that [`to_uuid`] does not make.
pub fn from_uuid(layout: &Layout, uuid: Uuid) -> Option<Id> {
    let time = UnixMillis((uuid.as_u128() >> TIME_SHIFT) as i64);
    let id = Id(layout.min_id(time).0 | (uuid.as_u128() as u64 & layout.below_time()));
    (to_uuid(layout, id) == Some(uuid)).then_some(id)
}
