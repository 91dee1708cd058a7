//! How a scenario spells a build: `1.33.4`, `v1.33.4`, `1.33` or `./_output/bin`.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::catalogue;
use crate::version::{Build, Minor, Running};

/// Where an upgrade leads. A minor stays one, since on a user's cluster any of its patches will do.
#[derive(Clone, Debug, PartialEq)]
pub enum Destination {
    Build(Build),
    Minor(Minor),
}

impl Destination {
    /// What rollproof itself would install.
    pub fn build(&self) -> Build {
        match self {
            Self::Build(build) => build.clone(),
            Self::Minor(minor) => Build::Release(catalogue::meaning_of(*minor)),
        }
    }

    /// Providers add a suffix of their own, as in 1.33.4-eks-1.
    pub fn is_reached_by(&self, running: &Running) -> bool {
        let reported = &running.binary;
        match self {
            Self::Minor(minor) => running.minor() == *minor,
            Self::Build(_) if running.emulates() => false,
            Self::Build(build) => build.release().is_some_and(|wanted| {
                wanted == reported || (!reported.is_prerelease() && *wanted == reported.clone().without_suffix())
            }),
        }
    }
}

impl FromStr for Destination {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.contains('/') {
            return Ok(Self::Build(Build::Path(text.into())));
        }
        if let Ok(version) = text.parse() {
            return Ok(Self::Build(Build::Release(version)));
        }
        text.parse().map(Self::Minor).map_err(|_| {
            format!("`{text}` is not a version\nwrite one like 1.34.3 or 1.34, or a path to your own build, like ./_output/bin")
        })
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Build(build) => build.fmt(f),
            Self::Minor(minor) => minor.fmt(f),
        }
    }
}

/// Under this name the decoder makes a path absolute, and a minor the patch that has been looked up.
#[derive(Deserialize)]
#[serde(rename = "<build>")]
struct Spelling(String);

impl<'de> Deserialize<'de> for Destination {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Spelling::deserialize(deserializer)?.0.parse().map_err(serde::de::Error::custom)
    }
}

impl Serialize for Destination {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Build {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Destination::deserialize(deserializer)?.build())
    }
}

impl Serialize for Build {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

crate::schema_as_text!(Build);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_minor_is_reached_by_any_patch_and_a_release_by_any_providers_build() {
        let reaches =
            |to: &str, reported: &str| to.parse::<Destination>().unwrap().is_reached_by(&reported.parse().unwrap());
        assert!(
            reaches("1.34", "v1.34.7") && reaches("v1.99", "v1.99.1-gke.1200") && reaches("1.34.3", "v1.34.3+k3s1")
        );
        assert!(reaches("1.34.3", "v1.34.3-eks-1") && reaches("1.35.0-rc.1", "v1.35.0-rc.1"));
        assert!(!reaches("1.3", "v1.34.7") && !reaches("1.34.3", "v1.34.7") && !reaches("1.35.0", "v1.35.0-rc.1"));
        assert!(!reaches("1.34.3-gke.2", "v1.34.3-gke.1"));
    }

    #[test]
    fn a_binary_that_emulates_the_old_minor_has_not_arrived() {
        let reaches = |to: &str, emulation: &str| {
            let answer =
                format!(r#"{{"gitVersion": "v1.34.3", "emulationMajor": "1", "emulationMinor": "{emulation}"}}"#);
            let info: crate::version::VersionInfo = serde_json::from_str(&answer).unwrap();
            to.parse::<Destination>().unwrap().is_reached_by(&info.into())
        };
        assert!(reaches("1.34", "34") && reaches("1.34.3", "34") && reaches("1.34.3", "") && reaches("1.33", "33"));
        assert!(!reaches("1.34", "33") && !reaches("1.34.3", "33"));
    }
}
