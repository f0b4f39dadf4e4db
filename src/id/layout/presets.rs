//! Layouts that have a name. A released entry never changes: stored IDs,
//! indexes and marks depend on it.

/// What a layout without a preset starts from.
pub(super) const DEFAULT: &str = "epoch=1288834974657 time=41 datacenter=5 machine=5 sequence=12";

pub(super) const PRESETS: &[(&str, &str)] = &[
    ("twitter", DEFAULT),
    ("leaf", DEFAULT),
    ("mybatis-plus", DEFAULT),
    ("hutool", DEFAULT),
    ("mycat", DEFAULT),
    ("mycat2", "epoch=1483200000000 time=41 machine=10 sequence=12"),
    ("discord", "epoch=1420070400000 time=41 datacenter=5 machine=5 sequence=12"),
    ("instagram", "epoch=1314220021721 time=40 machine=13 sequence=10"),
    ("sonyflake", "epoch=1409529600000 unit=10ms time=39 sequence=8 machine=16"),
    ("sonyflake-v2", "epoch=1735689600000 unit=10ms time=39 sequence=8 machine=16"),
    ("mastodon", "epoch=0 time=47 sequence=16"),
    ("pgedge", "epoch=1672531200000 time=41 machine=10 sequence=12"),
    ("pg_snowid", "epoch=1704067200000 time=41 machine=10 sequence=12"),
    ("cosid", "epoch=1577203200000 time=41 machine=10 sequence=12"),
    ("js53", "epoch=1767225600000 time=41 machine=5 sequence=7"),
];

/// `name` is in lower case. Hyphens and underscores do not count.
pub(super) fn find(name: &str) -> Option<&'static str> {
    let plain = |name: &str| name.replace(['_', '-'], "");
    PRESETS.iter().find(|(known, _)| plain(known) == plain(name)).map(|(_, text)| *text)
}
