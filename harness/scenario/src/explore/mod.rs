//! What `explore` adds to a scenario. A [`Plan`] is drawn, varied and shrunk as a whole, and written as plain steps.
//!
//! Each episode undoes its own faults and waits for the cluster, so a sound cluster survives any sequence of them.

mod draw;
mod invariants;
mod objects;
mod smaller;
mod space;
mod steps;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};

use rollproof_core::component::Component;
use rollproof_core::history::Phase;
use rollproof_core::node::NodeName;
use rollproof_core::value::{Period, Target};

pub use draw::Tried;
pub use invariants::NO_PANIC;
pub use objects::Kind;
pub use space::Space;
pub use steps::episode_of;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Plan {
    /// In place of the scenario's number of etcd members.
    pub members: Option<u8>,
    /// etcd takes a snapshot so often that a short run meets what otherwise takes days.
    pub snapshots_often: bool,
    /// The scenario's own steps are left out.
    pub is_alone: bool,
    pub episodes: Vec<Episode>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Episode {
    pub when: When,
    pub activity: Activity,
}

/// As to the scenario's own steps.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum When {
    Before,
    /// Its first upgrade is paused there.
    At(NodeName, Phase),
    After,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", rename_all_fields = "camelCase")]
pub enum Activity {
    Clients(Vec<Operation>),
    Fault(Fault),
    MoveLeader,
    Defragment(Target),
    /// A node joins, is promoted, perhaps leads, and leaves.
    Join {
        leads: bool,
    },
    /// A learner is added and removed.
    Learner,
    Wipe,
    /// The only voter is restarted with `--force-new-cluster`, perhaps after it has lost a learner.
    ForceNewCluster {
        loses_learner: bool,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Fault {
    pub kind: FaultKind,
    pub node: Target,
    pub length: Period,
    /// How many writes the others take before it ends.
    pub writes: u32,
    /// The member's etcd is killed before it ends.
    pub ends_in_kill: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FaultKind {
    Kill(Component),
    Terminate(Component),
    Pause(Component),
    Crash,
    Partition,
    Delay,
    Loss,
    StallFsync,
    StallWrites,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Operation {
    Put {
        key: u8,
        times: u32,
    },
    /// That many writes of other keys.
    Fill(u32),
    Delete {
        key: u8,
    },
    /// At the revision of the write that many before the last.
    Compact {
        back: u8,
    },
    /// Likewise. Without `back`, from the oldest revision that is left.
    Watch {
        node: Target,
        back: Option<u8>,
        progress: bool,
    },
    /// It is renewed through a member, or else abandoned.
    Lease {
        renewed: Option<Target>,
    },
    Apply {
        kind: Kind,
        name: u8,
        generation: u8,
    },
    /// The object that was applied last.
    Remove,
}

impl Plan {
    /// Whether a sound cluster may be unavailable for a time.
    fn disrupts(&self) -> bool {
        self.members.is_some() || self.episodes.iter().any(|episode| !matches!(episode.activity, Activity::Clients(_)))
    }

    /// With only the episodes at these places.
    pub fn keeping(&self, is_kept: impl Fn(usize) -> bool) -> Self {
        let kept = self.episodes.iter().enumerate().filter(|(place, _)| is_kept(*place));
        Self { episodes: kept.map(|(_, episode)| episode.clone()).collect(), ..*self }
    }
}

impl Activity {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Clients(_) => "clients",
            Self::Fault(fault) => fault.kind.name(),
            Self::MoveLeader => "etcd-move-leader",
            Self::Defragment(_) => "etcd-defragment",
            Self::Join { .. } => "join",
            Self::Learner => "learner",
            Self::Wipe => "wipe",
            Self::ForceNewCluster { .. } => "force-new-cluster",
        }
    }
}

impl FaultKind {
    /// Of its step.
    fn name(self) -> &'static str {
        match self {
            Self::Kill(_) | Self::Terminate(_) => "keep-down",
            Self::Pause(_) => "pause",
            Self::Crash => "crash",
            Self::Partition => "partition",
            Self::Delay => "delay",
            Self::Loss => "loss",
            Self::StallFsync | Self::StallWrites => "stall-disk",
        }
    }

    fn component(self) -> Option<Component> {
        match self {
            Self::Kill(component) | Self::Terminate(component) | Self::Pause(component) => Some(component),
            _ => None,
        }
    }

    fn hits_etcd(self) -> bool {
        self.component().is_none_or(|component| component.contains(Component::Etcd))
    }

    /// Whether the others go on without the member, and at their own pace.
    fn takes_member_away(self) -> bool {
        self.hits_etcd() && !matches!(self, Self::Delay | Self::Loss | Self::StallFsync | Self::StallWrites)
    }

    fn leaves_etcd_running(self) -> bool {
        !matches!(self, Self::Kill(_) | Self::Terminate(_) | Self::Crash)
    }
}
