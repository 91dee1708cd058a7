//! A duration with a sign: `366d`, `+366d`, `-5m`.

use std::fmt;
use std::str::FromStr;

use super::Period;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Offset {
    pub is_back: bool,
    pub length: Period,
}

impl Offset {
    /// Whether the launcher that moves a clock works on this processor.
    pub const CAN_MOVE_CLOCKS: bool = cfg!(target_arch = "x86_64");

    pub fn nanos(self) -> i64 {
        i64::try_from(self.length.0.as_nanos()).unwrap_or(i64::MAX) * if self.is_back { -1 } else { 1 }
    }
}

impl FromStr for Offset {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        Ok(Self { is_back: text.starts_with('-'), length: text.strip_prefix(['+', '-']).unwrap_or(text).parse()? })
    }
}

impl fmt::Display for Offset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", if self.is_back { "-" } else { "" }, self.length)
    }
}

crate::serde_as_text!(Offset);
