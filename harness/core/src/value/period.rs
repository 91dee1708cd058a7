//! Durations as people write them: `20s`, `1h30m`, `366d`.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

/// Far enough for any clock jump, and near enough that adding it to a time cannot overflow.
const LONGEST: Duration = Duration::from_secs(100 * 366 * 86_400);
const FASTEST_PACE: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Period(pub Duration);

impl Period {
    /// For `#[serde(default = "...")]`.
    pub fn of_secs<const SECONDS: u64>() -> Self {
        Self::secs(SECONDS)
    }

    /// For `#[serde(deserialize_with = "...")]`, where zero would turn a check off or fail at once.
    pub fn positive<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let period = <Self as serde::Deserialize>::deserialize(deserializer)?;
        if period.0.is_zero() {
            Err(serde::de::Error::custom("this cannot be zero\nuse a longer time"))
        } else {
            Ok(period)
        }
    }

    /// For `#[serde(deserialize_with = "...")]`, on the time between two questions to a cluster.
    pub fn pace<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let period = Self::positive(deserializer)?;
        if period.0 < FASTEST_PACE {
            Err(serde::de::Error::custom(format!("that is too often\nuse at least {}", Self(FASTEST_PACE))))
        } else {
            Ok(period)
        }
    }

    pub const fn secs(seconds: u64) -> Self {
        Self(Duration::from_secs(seconds))
    }
}

impl FromStr for Period {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        if text.parse::<f64>().is_ok_and(|number| number.is_finite() && number >= 0.0) {
            return Err(format!(
                "the duration `{text}` has no unit\nwrite `{text}s` for seconds or `{text}m` for minutes"
            ));
        }
        // humantime reads `5M` as five months, which nobody means here.
        if text.split(|c: char| !c.is_alphabetic()).any(|unit| unit == "M") {
            return Err(format!(
                "`M` in `{text}` could mean minutes or months\nwrite `m` for minutes, or count in days"
            ));
        }
        match humantime::parse_duration(&text.to_lowercase()) {
            Ok(duration) if duration <= LONGEST => Ok(Self(duration)),
            Ok(_) => Err(format!("the duration `{text}` is too long\nuse at most 100 years")),
            Err(error) => Err(format!("`{text}` is not a duration: {error}\nwrite it like 500ms, 20s, 1h30m or 366d")),
        }
    }
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&humantime::format_duration(self.0).to_string().replace(' ', ""))
    }
}

crate::serde_as_text!(Period);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_usual_spellings_and_writes_them_back() {
        for (text, millis) in [("1h30m", 5_400_000), ("366d", 31_622_400_000), ("1.5s", 1500), ("2 min", 120_000)] {
            let period: Period = text.parse().unwrap();
            assert_eq!(period.0, Duration::from_millis(millis), "{text}");
            assert_eq!(period.to_string().parse(), Ok(period));
        }
    }

    #[test]
    fn refuses_what_is_ambiguous() {
        for (text, cause) in [("30", "no unit"), ("0", "no unit"), ("5M", "months"), ("1m30", "not a duration")] {
            assert!(text.parse::<Period>().unwrap_err().contains(cause), "{text}");
        }
    }
}
