//! Release numbers, and the ways in which a scenario names a build.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::path::PathBuf;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// A project whose releases rollproof runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Product {
    Kubernetes,
    Etcd,
}

impl fmt::Display for Product {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Kubernetes => "Kubernetes",
            Self::Etcd => "etcd",
        })
    }
}

/// A release series, such as 1.34.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Minor(pub u32, pub u32);

impl fmt::Display for Minor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.0, self.1)
    }
}

impl FromStr for Minor {
    type Err = NotAVersion;

    fn from_str(text: &str) -> Result<Self, NotAVersion> {
        let numbers = text.trim().trim_start_matches(['v', 'V']).split_once('.');
        let minor = numbers.and_then(|(major, minor)| Some(Self(major.parse().ok()?, minor.parse().ok()?)));
        minor.ok_or_else(|| NotAVersion(text.to_owned()))
    }
}

impl Minor {
    pub fn product(self) -> Product {
        if self.0 == 1 { Product::Kubernetes } else { Product::Etcd }
    }

    pub fn previous(self) -> Self {
        Self(self.0, self.1.saturating_sub(1))
    }
}

/// One release: `1.34.3`, or `1.35.0-rc.1`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Version(semver::Version, Metadata);

/// What follows a `+`. It tells no two releases apart, and is not written.
#[derive(Clone, Debug, Eq)]
struct Metadata(semver::BuildMetadata);

impl PartialEq for Metadata {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Ord for Metadata {
    fn cmp(&self, _: &Self) -> Ordering {
        Ordering::Equal
    }
}

impl PartialOrd for Metadata {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Hash for Metadata {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

impl Version {
    pub const fn new(major: u32, minor: u32, patch: u32) -> Self {
        Self(semver::Version::new(major as u64, minor as u64, patch as u64), Metadata(semver::BuildMetadata::EMPTY))
    }

    /// Stands for upstream's newest patch of `minor`, until a run looks that up. It is written as the minor.
    pub fn newest_of(Minor(major, minor): Minor) -> Self {
        Self(semver::Version::new(major.into(), minor.into(), u64::MAX), Metadata(semver::BuildMetadata::EMPTY))
    }

    pub fn is_to_be_looked_up(&self) -> bool {
        self.0.patch == u64::MAX
    }

    /// The distribution's build that it was written with, such as `k3s1`.
    pub fn metadata(&self) -> Option<&str> {
        Some(self.1.0.as_str()).filter(|text| !text.is_empty())
    }

    pub fn without_suffix(self) -> Self {
        Self(semver::Version { pre: semver::Prerelease::EMPTY, ..self.0 }, self.1)
    }

    /// Without what a provider or a distribution has added, as in `1.33.4-eks-1` or `1.33.4+k3s1`.
    pub fn release(&self) -> Self {
        let bare = Self(self.0.clone(), Metadata(semver::BuildMetadata::EMPTY));
        if self.is_prerelease() { bare } else { bare.without_suffix() }
    }

    /// Its suffix is the project's own, and no provider's.
    pub fn is_prerelease(&self) -> bool {
        ["alpha.", "beta.", "rc."].iter().any(|stage| self.0.pre.starts_with(stage))
    }

    pub fn minor(&self) -> Minor {
        let narrow = |number| u32::try_from(number).unwrap_or(u32::MAX);
        Minor(narrow(self.0.major), narrow(self.0.minor))
    }
}

#[derive(Debug, thiserror::Error)]
#[error("`{0}` is not a version")]
pub struct NotAVersion(String);

impl FromStr for Version {
    type Err = NotAVersion;

    fn from_str(text: &str) -> Result<Self, NotAVersion> {
        let trimmed = text.trim();
        let mut version = semver::Version::parse(trimmed.strip_prefix(['v', 'V']).unwrap_or(trimmed))
            .map_err(|_| NotAVersion(text.to_owned()))?;
        // That one stands for a patch that is yet to be looked up.
        if version.patch == u64::MAX {
            return Err(NotAVersion(text.to_owned()));
        }
        let metadata = Metadata(std::mem::take(&mut version.build));
        Ok(Self(version, metadata))
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_to_be_looked_up() { self.minor().fmt(f) } else { self.0.fmt(f) }
    }
}

crate::serde_as_text!(Version);

/// What a process runs: `1.34.3`, or `1.34.3 as 1.33` for a binary that emulates an older minor.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Running {
    pub binary: Version,
    emulated: Option<Minor>,
}

impl Running {
    pub fn new(binary: Version, emulated: Option<Minor>) -> Self {
        Self { emulated: emulated.filter(|minor| *minor != binary.minor()), binary }
    }

    /// The one whose APIs and features it has.
    pub fn minor(&self) -> Minor {
        self.emulated.unwrap_or(self.binary.minor())
    }

    pub fn emulates(&self) -> bool {
        self.emulated.is_some()
    }
}

impl From<Version> for Running {
    fn from(binary: Version) -> Self {
        Self { binary, emulated: None }
    }
}

impl FromStr for Running {
    type Err = NotAVersion;

    fn from_str(text: &str) -> Result<Self, NotAVersion> {
        match text.split_once(" as ") {
            Some((binary, emulated)) => Ok(Self::new(binary.parse()?, Some(emulated.parse()?))),
            None => text.parse::<Version>().map(Self::from),
        }
    }
}

impl fmt::Display for Running {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.binary.fmt(f)?;
        self.emulated.map_or(Ok(()), |minor| write!(f, " as {minor}"))
    }
}

crate::serde_as_text!(Running);

/// An apiserver's answer to `/version`. It tells of emulation from 1.33 on.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct VersionInfo {
    git_version: Version,
    #[serde(default)]
    emulation_major: String,
    #[serde(default)]
    emulation_minor: String,
}

impl From<VersionInfo> for Running {
    fn from(info: VersionInfo) -> Self {
        Self::new(info.git_version, format!("{}.{}", info.emulation_major, info.emulation_minor).parse().ok())
    }
}

/// Which binaries to run: a published release, or the user's own.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Build {
    Release(Version),
    /// An absolute path: a folder of binaries, or one binary.
    Path(PathBuf),
}

impl Build {
    pub fn release(&self) -> Option<&Version> {
        match self {
            Self::Release(version) => Some(version),
            Self::Path(_) => None,
        }
    }
}

impl fmt::Display for Build {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Release(version) => version.fmt(f),
            Self::Path(path) => path.display().fmt(f),
        }
    }
}
