//! A Unix signal: `HUP`, `SIGHUP` or `1`.

use std::fmt;
use std::str::FromStr;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Signal(pub nix::sys::signal::Signal);

impl FromStr for Signal {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let name = format!("SIG{}", text.trim().to_uppercase().trim_start_matches("SIG"));
        let signal = text.trim().parse::<i32>().map_or_else(|_| name.parse(), TryFrom::try_from);
        signal.map(Self).map_err(|_| format!("`{text}` is not a signal\nwrite one like HUP, SIGQUIT or 6"))
    }
}

impl fmt::Display for Signal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

crate::serde_as_text!(Signal);
