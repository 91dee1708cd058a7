//! A part of a whole: `10%`, or `0.1`.

use std::fmt;
use std::str::FromStr;

/// In hundredths of a percent, so that it is written back exactly as it was read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Share(u16);

impl Share {
    pub const WHOLE: u16 = 10_000;

    pub const fn percent(percent: u16) -> Self {
        Self(percent * 100)
    }

    pub fn of(part: usize, whole: usize) -> Self {
        let percent = (part * 100 + whole / 2).checked_div(whole).unwrap_or(0).min(100);
        Self::percent(percent as u16)
    }

    /// Out of [`Self::WHOLE`].
    pub fn parts(self) -> u16 {
        self.0
    }

    pub fn is_exceeded_by(self, part: usize, whole: usize) -> bool {
        part * usize::from(Self::WHOLE) > whole * usize::from(self.0)
    }
}

impl FromStr for Share {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let fraction = match text.trim().strip_suffix('%') {
            Some(percent) => percent.trim().parse::<f64>().map(|percent| percent / 100.0),
            // A bare 1 could mean 1% or 100%.
            None => text.trim().parse().map(|fraction| if fraction == 1.0 { f64::NAN } else { fraction }),
        };
        match fraction {
            Ok(fraction @ 0.0..=1.0) => Ok(Self((fraction * f64::from(Self::WHOLE)).round() as u16)),
            _ => Err(format!("`{text}` is not a share\nwrite a percentage from 0% to 100%, with its sign")),
        }
    }
}

impl fmt::Display for Share {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}%", f64::from(self.0) / 100.0)
    }
}

crate::serde_as_text!(Share);
