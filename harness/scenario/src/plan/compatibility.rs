//! Kubernetes' compatibility versions: the older minor that a component emulates, and the oldest that it still suits.

use rollproof_core::value::Flags;
use rollproof_core::version::{Minor, Running};

const FIRST_EMULATED: Minor = Minor(1, 31);
const MOST_MINORS_BACK: u32 = 3;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Compatibility {
    pub emulated: Option<Minor>,
    minimum: Option<Minor>,
}

impl Compatibility {
    /// With `flags` laid over those that it came from.
    pub fn under(self, flags: &Flags) -> Self {
        // Written as `1.33`, or among other components' as `kube=1.33`.
        let of_kube =
            |value: &str| value.split(',').find_map(|item| item.trim().trim_start_matches("kube=").parse().ok());
        let read = |name, before| flags.last_of(name).map_or(before, |value| value.and_then(of_kube));
        Self {
            emulated: read("emulated-version", self.emulated),
            minimum: read("min-compatibility-version", self.minimum),
        }
    }

    /// By how many minors the controllers of an apiserver that runs as `minor` may be older.
    pub(super) fn lag(self, minor: Minor) -> u32 {
        self.minimum.map_or(1, |minimum| minor.1.saturating_sub(minimum.1))
    }

    /// Why the binary would refuse these flags.
    pub(super) fn refusal(self, running: &Running) -> Option<String> {
        let binary = running.binary.minor();
        let oldest = FIRST_EMULATED.max(Minor(binary.0, binary.1.saturating_sub(MOST_MINORS_BACK)));
        let is_outside = |minor: Option<Minor>, newest| minor.is_some_and(|minor| !(oldest..=newest).contains(&minor));
        (is_outside(self.emulated, binary) || is_outside(self.minimum, running.minor()))
            .then(|| format!("a binary can go back {MOST_MINORS_BACK} minors at most, and not beyond {FIRST_EMULATED}"))
    }
}
