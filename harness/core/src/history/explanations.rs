//! What explains a failure. No verdict rests on these, since one that repeats is recorded only now and then.

use serde::{Deserialize, Serialize};

use super::ObjectName;
use crate::node::{NodeName, Slot};
use crate::version::Running;

/// What a component is about to be started with.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Launched {
    pub slot: Slot,
    pub version: Option<Running>,
    /// Those that the scenario and its faults lay over the defaults.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub flags: Vec<String>,
}

/// A line of a log that may tell of trouble.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Printed {
    pub slot: Slot,
    pub line: String,
    /// How many of its shape there have been in this log, with this one.
    pub count: u64,
}

/// The end of what a process printed before it exited unasked, or was given up on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LastLines {
    pub slot: Slot,
    pub lines: Vec<String>,
}

/// What an apiserver said when it failed a request.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ErrorBody {
    pub node: NodeName,
    pub status: u16,
    pub message: String,
}

/// Why a component failed a check of its readiness, such as the failing checks of `/readyz`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NotReady {
    pub slot: Slot,
    pub why: String,
}

/// The part of a member's status that seldom changes. It is recorded when it does.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct EtcdIdentity {
    pub node: NodeName,
    /// In hexadecimal, as etcd logs them.
    pub cluster_id: String,
    pub member_id: String,
    /// Its alarms are among them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub errors: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EvictionRefused {
    pub node: NodeName,
    pub pod: ObjectName,
    /// It names the PodDisruptionBudget, if one is in the way.
    pub why: String,
}

/// A change that an apiserver's audit log has, by another client than rollproof.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ObjectChanged {
    /// The apiserver's.
    pub node: NodeName,
    pub user: String,
    pub verb: String,
    /// The plural that a path has.
    pub resource: String,
    pub namespace: Option<String>,
    /// `None` for a whole collection.
    pub name: Option<String>,
}

/// Who depends on whom.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Wiring {
    /// If not, each uses the member on its own node alone.
    pub apiservers_use_all_members: bool,
    /// If not, a controller-manager or scheduler uses the apiserver on its own node.
    pub controllers_use_balancer: bool,
    /// If not, it checks only that the port is open.
    pub balancer_checks_readyz: bool,
    /// Clients use a virtual IP, which keepalived holds whatever becomes of its node's apiserver.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_unchecked_virtual_ip: bool,
}

/// The settings of a step whose name says little: the condition that it asks for, or how a stub answers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StepDetails {
    pub step: String,
    pub details: String,
}

/// The line of a log that a step was waiting for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AwaitedLine {
    pub slot: Slot,
    pub line: String,
}
