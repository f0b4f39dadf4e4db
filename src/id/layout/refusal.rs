//! Refusing the text of a layout.

pub const MAX_TEXT_BYTES: usize = 256;

/// Why text is no layout, as one sentence.
#[derive(Debug, PartialEq, Eq)]
pub struct BadLayout(pub String);

impl BadLayout {
    pub fn too_long() -> Self {
        Self(format!("The text is longer than {MAX_TEXT_BYTES} bytes."))
    }
}

macro_rules! refuse {
    ($($reason:tt)*) => {
        return Err(BadLayout(format!($($reason)*)))
    };
}
pub(super) use refuse;
