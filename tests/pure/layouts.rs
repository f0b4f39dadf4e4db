//! Layouts: their text, and the IDs that they describe.

use proptest::prelude::*;
use snowflake_id::id::layout::{BadLayout, Layout};
use snowflake_id::id::time::UnixMillis;
use snowflake_id::id::{Id, WorkerId};

use crate::support::{assert_contains, seeded};

pub fn layout(text: &str) -> Layout {
    text.parse().unwrap_or_else(|error| panic!("{text}: {error:?}"))
}

/// Any field order, up to 63 bits, ending before the year 9999.
pub fn any_layout() -> impl Strategy<Value = Layout> {
    let fields =
        (0..=12u32, 0..=16u32, 1..=20u32).prop_flat_map(|(datacenter, machine, sequence)| {
            let low =
                vec![("datacenter", datacenter), ("machine", machine), ("sequence", sequence)];
            (1..=(63 - datacenter - machine - sequence).min(43), Just(low).prop_shuffle())
        });
    // A smaller number could be read as a date, so early epochs are given as times.
    let epoch = prop_oneof![
        (400_000_000_000..4_000_000_000_000i64).prop_map(|millis| millis.to_string()),
        (0..400_000_000_000i64).prop_map(|millis| UnixMillis(millis).to_string()),
    ];
    (epoch, 1..=20u32, fields).prop_map(|(epoch, unit, (time, low))| {
        let low: Vec<String> = low.iter().map(|(name, bits)| format!("{name}={bits}")).collect();
        layout(&format!("epoch={epoch} unit={unit}ms time={time} {}", low.join(" ")))
    })
}

/// A layout and two of its IDs, the extremes included.
pub fn layout_and_ids() -> impl Strategy<Value = (Layout, Id, Id)> {
    any_layout().prop_flat_map(|layout| {
        let top = layout.max_id(UnixMillis(i64::MAX)).get();
        let id = prop_oneof![8 => 0..=top, 1 => Just(0), 1 => Just(top)];
        let id = id.prop_map(|id| Id::new(id).unwrap());
        (Just(layout), id.clone(), id)
    })
}

#[test]
fn presets_have_their_published_epochs_and_fields() {
    let twitter = "2010-11-04T01:42:54.657Z unit=1ms time=41 datacenter=5 machine=5 sequence=12";
    for (name, canonical) in [
        ("twitter", twitter),
        ("leaf", twitter),
        ("mybatis-plus", twitter),
        ("hutool", twitter),
        ("mycat", twitter),
        ("discord", "2015-01-01T00:00:00.000Z unit=1ms time=41 datacenter=5 machine=5 sequence=12"),
        ("instagram", "2011-08-24T21:07:01.721Z unit=1ms time=40 machine=13 sequence=10"),
        ("sonyflake", "2014-09-01T00:00:00.000Z unit=10ms time=39 sequence=8 machine=16"),
        ("sonyflake-v2", "2025-01-01T00:00:00.000Z unit=10ms time=39 sequence=8 machine=16"),
        ("mycat2", "2016-12-31T16:00:00.000Z unit=1ms time=41 machine=10 sequence=12"),
        ("mastodon", "1970-01-01T00:00:00.000Z unit=1ms time=47 sequence=16"),
        ("pgedge", "2023-01-01T00:00:00.000Z unit=1ms time=41 machine=10 sequence=12"),
        ("pg_snowid", "2024-01-01T00:00:00.000Z unit=1ms time=41 machine=10 sequence=12"),
        ("cosid", "2019-12-24T16:00:00.000Z unit=1ms time=41 machine=10 sequence=12"),
        ("js53", "2026-01-01T00:00:00.000Z unit=1ms time=41 machine=5 sequence=7"),
    ] {
        assert_eq!(layout(name).to_string(), format!("epoch={canonical}"));
    }
}

#[test]
fn text_as_people_type_it_means_the_same() {
    let clean = layout("twitter epoch=1767225600000");
    for text in [
        "epoch=2026-01-01",
        "  TWITTER ,  Epoch = 2026-01-01 ,\r\n",
        "twitter\u{a0}epoch=2026-1-1",
        "MyBatis_Plus epoch=2026/01/01",
        "epoch=2026.01.01",
        "epoch=2026-01-01T00:00:00Z",
        "epoch=2026-01-01t00:00:00.000z",
        "epoch=2026-01-01 00:00",
        "epoch=2026-01-01 00:00:00 UTC",
        "epoch=2026-01-01 08:00:00+08",
        "epoch=2025-12-31T19:00:00 -05:00 unit=1 MS",
        "MyBatis Plus; epoch = 1_767_225_600_000L;",
        "'twitter' epoch=\"2026-01-01 00:00:00 GMT\"",
        "epoch=\u{201c}2026-01-01\u{201d}",
        "epoch=2026-01-01 UTC+0",
        "epoch=2026-01-01Z",
        "epoch=1 Jan 2026",
        "epoch=01-JAN-2026",
        "epoch=January 1, 2026",
        "epoch=31 December 2025 19:00 -05:00",
        "epoch=Thu, 01 Jan 2026 00:00:00 GMT",
        "epoch=Thu Jan 01 2026 08:00:00 +0800",
        "epoch=2026-01-01 timestamp=42L datacenter=5 Worker=5 sequence=12",
        "js53 timestamp=41 datacenter=5 node='5' sequence=12",
        "js53 time=41 datacenter=5 machine=5 sequence=12",
    ] {
        assert_eq!(layout(text), clean, "{text}");
    }
    assert_eq!(layout("epoch=2019-12-25 +08:00 time=41 machine=10 sequence=12"), layout("cosid"));
    assert_eq!(layout("Sonyflake V2"), layout("sonyflake-v2"));
    let published = layout("epoch=1420070400000 time=42 datacenter=5 machine=5 sequence=12");
    assert_eq!(published, layout("discord"));
    let parts = published.split(Id::new(828248808311357441).unwrap()).unwrap();
    assert_eq!(parts.created_at.to_string(), "2021-04-04T12:45:04.020Z");
    assert_eq!(layout("twitter unit=1s"), layout("unit=1000ms"));
    assert_eq!(layout("epoch=978307200000"), layout("epoch=2001-01-01"));
    assert_eq!(layout("time=47 machine=0 sequence=16 epoch=0"), layout("mastodon"));
}

#[test]
fn bad_text_is_refused_with_its_cause() {
    for (text, cause) in [
        ("", "empty"),
        ("twiter", "\"twiter\" is not a preset"),
        ("twitter discord", "\"discord\" is not of the form"),
        ("epoch=0 twitter", "must come first"),
        ("epoc=0", "\"epoc\" is not a key"),
        ("epoch=0 epoch=0", "twice"),
        ("epoch==0", "no value"),
        ("epoch=", "is not Unix milliseconds"),
        ("epoch=01/02/2026", "year first"),
        ("epoch=01-02-03", "year first"),
        ("epoch=1 Jan 26", "a whole date"),
        ("epoch=Jan 2026", "a whole date"),
        ("epoch=202601", "could be a date"),
        ("epoch=260102", "could be a date"),
        ("epoch=46024", "spreadsheet"),
        ("epoch=260102030405", "a date and time"),
        ("epoch=Mon, 01 Jan 2026", "is not Unix milliseconds"),
        ("epoch=1 Jan 2026 1:00 pm", "is not Unix milliseconds"),
        ("epoch=2026-02-30", "is not Unix milliseconds"),
        ("epoch=2026-01-01 00:00 CET", "is not Unix milliseconds"),
        ("epoch=2026-01-01T00:00[Asia/Tokyo]", "is not Unix milliseconds"),
        ("epoch=2026-01-01T00:00+99", "is not Unix milliseconds"),
        ("epoch=2026", "a year"),
        ("epoch=20260101", "a date"),
        ("epoch=202601010000", "a date and time"),
        ("epoch=20260101000000", "a date and time"),
        ("epoch=946684800", "Unix seconds"),
        ("epoch=1767225600", "Unix seconds"),
        ("epoch=1767225600000000", "1970 to 9999"),
        ("epoch=1969-12-31", "1970 to 9999"),
        ("epoch=2026-01-01T00:00:00.0001Z", "whole millisecond"),
        ("unit=10", "whole milliseconds"),
        ("unit=1.5s", "whole milliseconds"),
        ("unit=0ms", "between"),
        ("time=41 sequence=x", "\"x\""),
        ("machine=10", "time and sequence"),
        ("sequence=12 time=41", "time field must come first"),
        ("time=43 machine=10 sequence=12", "65 bits"),
        (
            "time=41 worker=5 node=5 sequence=12",
            "\"machine\" is given twice, as \"worker\" and as \"node\"",
        ),
        ("epoch=2026-01-01 00:00 UTC+8", "as +08:00"),
        ("epoch=2026-01-01 GMT -0330", "as -03:30"),
        ("epoch=1_767_225_600L", "Unix seconds"),
        ("time=31 sequence=32", "31 bits"),
        ("time=62 sequence=1", "294276"),
        (&format!("twitter{}", " ".repeat(250)), "256 bytes"),
    ] {
        let BadLayout(reason) = text.parse::<Layout>().expect_err(text);
        assert_contains(&reason, cause);
    }
    assert_eq!(layout(&format!("twitter{}", " ".repeat(249))), layout("twitter"));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn the_canonical_form_reads_back(original in any_layout()) {
        prop_assert_eq!(layout(&original.to_string()), original);
    }

    #[test]
    fn make_undoes_split((layout, id, _) in layout_and_ids()) {
        let parts = layout.split(id).unwrap();
        let tick = layout.position_at(parts.created_at).unwrap();
        prop_assert_eq!(layout.make(tick, parts.worker, parts.sequence.into()), Ok(id));
        let worker = layout.worker_from_parts(parts.datacenter.into(), parts.machine.into());
        prop_assert_eq!(worker, Ok(parts.worker));
        prop_assert!(parts.worker.0 <= layout.max_worker().0);
    }

    #[test]
    fn min_and_max_bound_exactly_one_tick((layout, id, other) in layout_and_ids()) {
        let time = layout.split(id).unwrap().created_at;
        let last_moment = time.plus(layout.unit_millis() - 1);
        let range = layout.min_id(last_moment)..=layout.max_id(time);
        prop_assert!(range.contains(&id));
        prop_assert_eq!(range.contains(&other), layout.split(other).unwrap().created_at == time);
        prop_assert_eq!(layout.split(*range.start()).unwrap().worker, WorkerId(0));
        prop_assert_eq!(layout.split(*range.end()).unwrap().worker, layout.max_worker());
    }

    #[test]
    fn a_boundary_parts_earlier_ids_from_the_rest((layout, id, _) in layout_and_ids(), by in -25..25i64) {
        let time = layout.split(id).unwrap().created_at;
        prop_assert_eq!(layout.position_at(time).unwrap() < layout.boundary(time.plus(by)), by > 0);
    }

    #[test]
    fn any_text_is_a_usable_layout_or_a_refusal(
        text in "\\PC{0,80}|((twitter|epoch|unit|time|machine|sequence)?[ ,=]{0,2}[-+0-9tz:/.éms]{0,22} ?){0,5}"
    ) {
        match text.parse::<Layout>() {
            Ok(parsed) => prop_assert_eq!(layout(&parsed.to_string()), parsed),
            Err(BadLayout(reason)) => prop_assert!(reason.ends_with('.')),
        }
    }
}
