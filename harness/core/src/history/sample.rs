//! What observers saw. A sample is recorded when its answer comes, and says when its question was `sent`.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Moment, Word};
use crate::node::{NodeName, Slot};
use crate::text::cause;
use crate::version::Running;

/// One request to the Kubernetes API.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Request {
    pub sent: Moment,
    /// The balancer, or one control plane.
    pub to: NodeName,
    pub connection: Connection,
    /// The number of the object that a write creates. A read has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub write: Option<u64>,
    /// The apiserver at the other end, known by its certificate. Where that names no one node, it is `to`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub served_by: Option<NodeName>,
    /// A closing server declared it unprocessed, so it went out again on a new connection.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resent: Option<Refusal>,
    /// It is a controller's of the scenario's `load`, and no observer's.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub load: bool,
    pub outcome: Outcome,
}

/// How a server that is closing in good order says that it has not touched a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Refusal {
    GoAway,
    /// The apiserver stops taking requests an instant before it sends GOAWAY, and answers 503 in between.
    ShuttingDown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Connection {
    New,
    Kept,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Status(u16),
    /// No connection came about, so it did not happen.
    Unsent(Box<str>),
    /// It was sent and no answer came, so it may or may not have happened.
    Unknown(Box<str>),
}

impl Outcome {
    pub fn is_success(&self) -> bool {
        matches!(self, Self::Status(200..300))
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Status(status) => write!(f, "status {status}"),
            Self::Unsent(why) | Self::Unknown(why) => f.write_str(why),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Answer<T> {
    Ok(T),
    Error(String),
}

impl<T> Answer<T> {
    pub fn ok(&self) -> Option<&T> {
        match self {
            Self::Ok(value) => Some(value),
            Self::Error(_) => None,
        }
    }
}

impl<T> From<anyhow::Result<T>> for Answer<T> {
    fn from(result: anyhow::Result<T>) -> Self {
        result.map_or_else(|error| Self::Error(cause(&error)), Self::Ok)
    }
}

/// One reading of every lease that is watched.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Leases {
    pub sent: Moment,
    pub answer: Answer<Vec<Lease>>,
}

impl Leases {
    /// Readings do not overlap, so this is also how long the observer may rightly go without a new question.
    pub const TIMEOUT: Duration = Duration::from_secs(2);
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lease {
    pub name: Word,
    /// `None` if the lease is released or does not exist.
    pub holder: Option<Word>,
    /// Microseconds on the holder's clock. Only a change in it means anything.
    pub renewed: i64,
    pub seconds: u32,
    #[serde(default, skip_serializing_if = "Lock::is_lease")]
    pub lock: Lock,
}

/// The kind of object that an election is held on. Instances that use different kinds do not see each other.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Lock {
    #[default]
    Lease,
    Endpoints,
    ConfigMap,
}

impl Lock {
    fn is_lease(&self) -> bool {
        *self == Self::Lease
    }
}

impl fmt::Display for Lock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EtcdStatus {
    pub sent: Moment,
    pub node: NodeName,
    /// It has been removed, is yet to be added, or is a learner, so it counts towards no majority.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub voteless: bool,
    pub answer: Answer<MemberStatus>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MemberStatus {
    pub role: MemberRole,
    pub term: u64,
    pub index: u64,
    pub revision: i64,
    pub version: Word,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum MemberRole {
    Leader,
    Follower,
    Learner,
    /// It knows of no leader.
    Leaderless,
}

/// A put straight to one member. One that got an error may or may not have happened.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EtcdWrite {
    pub sent: Moment,
    pub node: NodeName,
    pub write: u64,
    /// The revision.
    pub answer: Answer<i64>,
}

/// What a component says of itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Health {
    pub slot: Slot,
    pub version: Option<Running>,
    /// `None` if it is ready.
    pub not_ready: Option<String>,
}

/// Whether a component is ready, after the last step.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Readiness {
    pub sent: Moment,
    pub slot: Slot,
    /// `None` if it is ready.
    pub not_ready: Option<String>,
}

impl Readiness {
    pub const PERIOD: Duration = Duration::from_secs(1);
}

/// The observers' writes that one node still has at the end.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Audit {
    pub sent: Moment,
    pub node: NodeName,
    /// Ascending ranges of write numbers, both ends included.
    pub answer: Answer<Vec<(u64, u64)>>,
}
