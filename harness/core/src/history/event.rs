//! What the harness did, and what became of the cluster's processes.

use std::fmt;
use std::net::Ipv4Addr;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::checks::Checked;
use super::copy::{Copied, RefusedSetting, Survey};
use super::credentials::{Certificates, NodeProbe, VaultStatus};
use super::episodes::SharedFailure;
use super::explanations::{
    AwaitedLine, ErrorBody, EtcdIdentity, EvictionRefused, LastLines, Launched, NotReady, ObjectChanged, Printed,
    StepDetails, Wiring,
};
use super::liveness::{Csrs, Marker, Progress, Watched};
use super::objects::{Agreement, Census, Expected, Inspection, Touch, Workload};
use super::pressure::Pressure;
use super::provider::{MachineChange, ProviderStatus};
use super::sample::{Audit, EtcdStatus, EtcdWrite, Health, Leases, Outcome, Readiness, Request};
use super::store::{EtcdAnswered, EtcdAsked, EtcdLease, EtcdWatched, Replicas};
use super::usage::{DeprecatedCall, Rights};
use super::watched::{Found, Logged, LogsRead, Members, Metric, Nodes, Probe, Ran, Seats};
use crate::component::Component;
use crate::node::{NodeName, Slot};
use crate::value::Name;
use crate::version::{Running, Version};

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
    Drawn(Drawn),
    Input(Box<Input>),
    /// A sentence on where the cluster is not as the user's files have it.
    Notice(String),
    /// A digest of the `scenario.yaml` that the run wrote.
    ScenarioDigest(String),
    /// The cluster is external. Its one address goes by the name `balancer`.
    #[serde(rename = "foreign")]
    External {
        server: String,
        read_only: bool,
    },
    /// A request was left out of the history, because the credentials for an external cluster had run out.
    CredentialsRanOut {},
    /// The observers write nothing.
    Quiet {},
    /// There is no way to observe this invariant on this cluster.
    Unobservable {
        invariant: String,
        why: String,
    },
    /// What was observed for this invariant. Its samples say nothing of other settings.
    Observing {
        invariant: String,
        /// A digest of the settings.
        settings: String,
    },
    Stage(Stage),
    /// The cluster's clock, which is the history's too, has skipped this many seconds so far.
    SpedUp {
        skipped: f64,
    },
    /// Other seeds performed their steps on the same cluster.
    Shared {
        episode: usize,
        of: usize,
    },
    /// The seed has not held on a shared cluster, and the run is to confirm that.
    Confirming(SharedFailure),
    /// The last, unless the harness was killed.
    Ended(Ending),

    NodeAdded {
        node: NodeName,
        address: Ipv4Addr,
    },
    /// Its container was stopped on purpose.
    NodeDown {
        node: NodeName,
    },
    NodeUp {
        node: NodeName,
    },
    NodeRemoved {
        node: NodeName,
    },
    /// The kernel has killed a process of the node, for the node's memory limit.
    OutOfMemory {
        node: NodeName,
    },
    /// The node's supervisor stopped reporting, and nobody had asked it to.
    NodeLost {
        node: NodeName,
    },

    ProcessStarted {
        slot: Slot,
        pid: u32,
        /// It runs with `--leader-elect=false`, and so acts whoever holds the lease.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        unelected: bool,
    },
    ProcessStopping {
        slot: Slot,
    },
    ProcessExited {
        slot: Slot,
        exit: Exit,
        asked: bool,
    },

    /// A `step` is a path such as `2` or `2.fault-1.3`, which no other step of the run has.
    StepBegan {
        step: String,
        id: Option<Name>,
        what: String,
    },
    StepEnded {
        step: String,
        error: Option<String>,
    },
    /// What a `request` step got.
    Answered {
        step: String,
        to: NodeName,
        outcome: Outcome,
        body: String,
    },
    /// One of a `watch` step's.
    WatchEnded {
        step: String,
        events: usize,
        why: String,
    },
    Touched(Touch),
    Expected(Expected),

    /// One that `lasts` stays until it is healed.
    FaultBegan {
        step: String,
        name: String,
        nodes: Vec<NodeName>,
        /// Of a fault that acts on processes, and not on whole nodes.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        components: Vec<Component>,
        lasts: bool,
    },
    FaultProved {
        step: String,
        proof: String,
    },
    FaultMissed {
        step: String,
        name: String,
        why: String,
    },
    FaultHealed {
        step: String,
        error: Option<String>,
    },

    RolloutBegan {
        step: String,
    },
    Phase {
        node: NodeName,
        phase: Phase,
    },
    RolloutEnded {
        step: String,
        goals: Vec<Goal>,
        stall: Option<Stall>,
    },
    /// A user's command ended well, and nothing in the cluster was seen to change.
    NothingChanged {
        step: String,
    },
    Machine(MachineChange),
    ProviderStatus(ProviderStatus),

    Request(Request),
    Leases(Leases),
    EtcdStatus(EtcdStatus),
    EtcdWrite(EtcdWrite),
    Health(Box<Health>),
    Readiness(Readiness),
    Audit(Audit),
    /// The length in bytes of each log that has grown. It dates the lines, whatever their format or their clock.
    LogEnds(Vec<(Slot, u64)>),
    Pressure(Pressure),

    Members(Box<Members>),
    Nodes(Nodes),
    Probe(Probe),
    Seats(Seats),
    Metric(Metric),
    Ran(Box<Ran>),
    Logged(Logged),
    LogsRead(LogsRead),
    Found(Found),

    Csrs(Csrs),
    Marker(Marker),
    Watched(Watched),
    Progress(Progress),

    Certificates(Certificates),
    NodeProbe(NodeProbe),
    VaultStatus(VaultStatus),

    EtcdAsked(EtcdAsked),
    EtcdAnswered(EtcdAnswered),
    EtcdWatched(EtcdWatched),
    EtcdLease(EtcdLease),
    Replicas(Replicas),

    Workloads(Inspection<Vec<Workload>>),
    Census(Inspection<Census>),
    Agreement(Agreement),
    Checked(Checked),

    Rights(Box<Rights>),
    DeprecatedCall(Box<DeprecatedCall>),
    /// A line in which a component warns that a setting will go.
    DeprecationWarning {
        slot: Slot,
        line: String,
    },

    Copied(Box<Copied>),
    RefusedSetting(Box<RefusedSetting>),
    Survey(Box<Survey>),
    Wiring(Wiring),
    StepDetails(StepDetails),
    AwaitedLine(AwaitedLine),
    Launched(Box<Launched>),
    Printed(Printed),
    LastLines(LastLines),
    ErrorBody(ErrorBody),
    NotReady(NotReady),
    EtcdIdentity(Box<EtcdIdentity>),
    EvictionRefused(Box<EvictionRefused>),
    ObjectChanged(Box<ObjectChanged>),
}

/// A file or an image of the user's, as it was when the run began.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Input {
    pub kind: InputKind,
    /// As the scenario has it.
    pub name: String,
    /// If that is a folder, the file's path within it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    pub sha256: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum InputKind {
    /// The scenario's own file. It is recorded only if it has values that the folder hides.
    Scenario,
    File,
    /// A file that an external cluster's command names.
    Script,
    Image,
}

impl fmt::Display for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        self.file.iter().try_for_each(|file| write!(f, "/{file}"))
    }
}

/// What the seed made of a range or a choice.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Drawn {
    /// Where in the scenario, such as `params.gap` or `steps.2.observe`.
    pub place: String,
    pub value: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RunInfo {
    pub format: u32,
    pub id: String,
    pub scenario: Name,
    pub variant: Option<Name>,
    pub seed: u64,
    /// The params that the command line set.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub settings: IndexMap<String, String>,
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
    /// `--pause-at` ended it, at this point.
    Paused(String),
    /// The environment failed.
    Failed(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Exit {
    Code(i32),
    Signal(i32),
    /// The process was another supervisor's.
    Unseen,
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Code(code) => write!(f, "code {code}"),
            Self::Signal(signal) => write!(f, "signal {signal}"),
            Self::Unseen => f.write_str("an unknown status"),
        }
    }
}

/// What a rollout is to leave behind: `slot` ready, and at `version` if the rollout changes it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Goal {
    pub slot: Slot,
    pub version: Option<Running>,
}

/// What a rollout has just finished doing to a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Phase {
    Preflight,
    Provisioned,
    Joined,
    Promoted,
    LeadershipMoved,
    Drained,
    MemberRemoved,
    Stopped,
    Started,
    Ready,
    Deleted,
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
