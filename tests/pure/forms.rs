//! Encodings, UUIDs and the cipher, over the whole range of IDs.

use proptest::prelude::*;
use snowflake_id::id::Id;
use snowflake_id::id::cipher::{Cipher, Direction};
use snowflake_id::id::encoding::{Format, readable};
use snowflake_id::id::uuid::{from_uuid, to_uuid};
use uuid::Uuid;

use crate::pure::layouts::{layout, layout_and_ids};
use crate::support::seeded;

/// Of every width.
fn any_id() -> impl Strategy<Value = Id> {
    let bits = prop_oneof![9 => 0..=i64::MAX, 1 => Just(i64::MAX)];
    (bits, prop_oneof![Just(0), 0..64]).prop_map(|(bits, shift)| Id::new(bits >> shift).unwrap())
}

fn any_format() -> impl Strategy<Value = Format> {
    prop_oneof![Just(Format::Base32), Just(Format::Base62)]
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn encodings_round_trip_and_keep_order(format in any_format(), a in any_id(), b in any_id()) {
        let text = format.encode(a);
        prop_assert_eq!(format.decode(str::from_utf8(&text).unwrap()), Ok(a));
        prop_assert_eq!(text.cmp(&format.encode(b)), a.cmp(&b));
    }

    #[test]
    fn text_decodes_only_to_the_id_that_it_spells(
        format in any_format(),
        text in "\\PC{0,20}|[0-9A-Za-z]{11}|[0-9A-Za-z -]{11,15}",
    ) {
        if let Ok(id) = format.decode(&text) {
            let mut clean = text.trim().to_owned();
            if format == Format::Base32 {
                clean = clean.to_uppercase().replace(['-', ' '], "").replace('O', "0").replace(['I', 'L'], "1");
            }
            prop_assert_eq!(&format.encode(id)[..], clean.as_bytes());
        }
    }

    #[test]
    fn uuids_round_trip_and_keep_time_and_order((layout, a, b) in layout_and_ids()) {
        let uuid = to_uuid(&layout, a).unwrap();
        prop_assert_eq!(from_uuid(&layout, uuid), Some(a));
        prop_assert_eq!(uuid.cmp(&to_uuid(&layout, b).unwrap()), a.cmp(&b));
        prop_assert_eq!((uuid.get_version_num(), uuid.get_variant()), (7, uuid::Variant::RFC4122));
        let (seconds, nanos) = uuid.get_timestamp().unwrap().to_unix();
        let millis = seconds as i64 * 1000 + i64::from(nanos / 1_000_000);
        prop_assert_eq!(millis, layout.split(a).unwrap().created_at.0);
    }

    #[test]
    fn the_readable_form_is_what_strftime_gives(id in any_id()) {
        let parts = layout("twitter").split(id).unwrap();
        let time = jiff::Timestamp::from_millisecond(parts.created_at.0).unwrap();
        let expected = format!("{}-{}-{}", time.strftime("%Y%m%d%H%M%S%3f"), parts.worker.0, parts.sequence);
        prop_assert_eq!(&readable(&parts).unwrap()[..], expected.as_bytes());
    }

    #[test]
    fn other_uuids_are_refused(id in any_id(), bit in 22..80, random: u128) {
        let twitter = layout("twitter");
        let altered = to_uuid(&twitter, id).unwrap().as_u128() ^ (1u128 << bit);
        prop_assert_eq!(from_uuid(&twitter, Uuid::from_u128(altered)), None);
        prop_assert_eq!(from_uuid(&twitter, Uuid::from_u128(random)), None);
    }

    #[test]
    fn decrypt_undoes_encrypt(key: [u8; 32], is_long: bool, id in any_id()) {
        let cipher = Cipher::new(&key[..if is_long { 32 } else { 16 }]).unwrap();
        let hidden = cipher.apply(Direction::Encrypt, id);
        prop_assert!(hidden != id && hidden.get() >= 0);
        prop_assert_eq!(cipher.apply(Direction::Decrypt, hidden), id);
    }

    #[test]
    fn the_cipher_equals_the_librarys_on_its_own_digits(key: [u8; 16], id in any_id()) {
        let digits = |id: Id| (0..63).rev().map(|bit| (id.get() >> bit & 1) as u16).collect::<Vec<_>>();
        let plain = fpe::ff1::FlexibleNumeralString::from(digits(id));
        let expected = fpe::ff1::FF1::<aes::Aes128>::new(&key, 2).unwrap().encrypt(&[], &plain).unwrap();
        prop_assert_eq!(digits(Cipher::new(&key).unwrap().apply(Direction::Encrypt, id)), Vec::from(expected));
    }

    #[test]
    fn only_hex_of_a_keys_length_is_a_key(text in "\\PC{0,70}|[0-9a-fA-F]{30,66}") {
        let is_key = [32, 64].contains(&text.len()) && text.bytes().all(|c| c.is_ascii_hexdigit());
        prop_assert_eq!(Cipher::from_hex(&text).is_some(), is_key);
    }
}
