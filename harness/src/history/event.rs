//! What the harness did, and what became of the cluster's processes.

use std::fmt;
use std::net::Ipv4Addr;

use serde::{Deserialize, Serialize};

use super::sample::{Audit, EtcdStatus, EtcdWrite, Health, Leases, Request};
use crate::node::{NodeName, Slot};
use crate::value::Name;
use crate::version::Version;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", rename_all_fields = "camelCase")]
pub enum Event {
    /// Always the first.
    Run(Box<RunInfo>),
    /// Where a build came from.
    Sourced {
        version: Version,
        origin: String,
    },
    Stage(Stage),
    /// The last, unless the harness was killed.
    Ended(Ending),

    NodeAdded {
        node: NodeName,
        address: Ipv4Addr,
    },
    /// The node's supervisor stopped reporting, and nobody had asked it to.
    NodeLost {
        node: NodeName,
    },

    ProcessStarted {
        slot: Slot,
        pid: u32,
    },
    ProcessStopping {
        slot: Slot,
    },
    ProcessExited {
        slot: Slot,
        exit: Exit,
        asked: bool,
    },

    StepBegan {
        step: String,
        what: String,
    },
    StepEnded {
        step: String,
        error: Option<String>,
    },

    RolloutBegan {
        goals: Vec<Goal>,
    },
    Phase {
        node: NodeName,
        phase: Phase,
    },
    RolloutEnded {
        stall: Option<Stall>,
    },

    Request(Request),
    Leases(Leases),
    EtcdStatus(EtcdStatus),
    EtcdWrite(EtcdWrite),
    Health(Box<Health>),
    Audit(Audit),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RunInfo {
    pub format: u32,
    pub id: String,
    pub scenario: Name,
    pub variant: Option<Name>,
    pub seed: u64,
    pub rollproof: String,
    /// The wall clock at moment zero, to find a moment in the components' logs.
    pub started: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Stage {
    /// Downloads, and the image.
    Preparing,
    Booting,
    /// The cluster is up, and judging starts.
    Stepping,
    /// The steps are done. Observers go on until nothing is undecided.
    Settling,
    /// The observers have stopped. Writes are read back.
    Auditing,
    TearingDown,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Ending {
    Completed,
    Interrupted,
    /// The environment failed.
    Failed(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Exit {
    Code(i32),
    Signal(i32),
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Code(code) => write!(f, "code {code}"),
            Self::Signal(signal) => write!(f, "signal {signal}"),
        }
    }
}

/// What a rollout is to leave behind: `slot` ready, and at `version` if the rollout changes it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Goal {
    pub slot: Slot,
    pub version: Option<Version>,
}

/// What a rollout has just finished doing to a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Phase {
    Preflight,
    LeadershipMoved,
    Drained,
    Stopped,
    Started,
    Ready,
    RolledBack,
}

impl fmt::Display for Phase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// Why a rollout gave up.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stall {
    /// What it was waiting for.
    pub slot: Option<Slot>,
    pub why: String,
}
