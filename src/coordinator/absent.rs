//! All of the coordinator that a build without it has: the failures, which the
//! table of errors names, and a former primary that never answers.

pub mod failure;

pub mod primary {
    pub struct Primary<const N: usize> {
        pub system: u64,
        pub timeline: u32,
        pub settings: [String; N],
    }

    pub fn ask<const N: usize>(_: &str, _: [String; N], _: fn() -> bool) -> Option<Primary<N>> {
        None
    }
}
