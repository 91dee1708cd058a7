//! Samples of certificates, and of those who verify and sign them.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Moment;
use crate::node::Slot;

/// All that one component serves, presents and trusts. Times are seconds since 1970.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Certificates {
    pub sent: Moment,
    pub slot: Slot,
    /// On the component's clock.
    pub now: i64,
    pub found: Vec<Certificate>,
    /// Why there may be more.
    pub error: Option<String>,
}

impl Certificates {
    pub const PERIOD: Duration = Duration::from_secs(2);
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Certificate {
    pub name: String,
    pub from: i64,
    pub to: i64,
}

/// What the node agent says of one component.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NodeProbe {
    pub sent: Moment,
    pub slot: Slot,
    pub finding: ProbeFinding,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ProbeFinding {
    Passes,
    Fails(String),
    /// The component is not meant to run.
    Stopped,
    NoAgent(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct VaultStatus {
    pub sent: Moment,
    pub state: VaultState,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum VaultState {
    Signs,
    Sealed,
    /// It is unsealed, and does not sign.
    Refuses(String),
    Unreachable(String),
}
