//! History → evidence → verdicts. Nothing here does I/O.
//!
//! Each invariant is one file, with a [`Rule`] that says when its condition did not hold. What that means for the
//! verdict is decided once, in [`judge`].

mod evidence;
#[cfg(test)]
pub mod fixture;
mod inspections;
mod judge;
mod series;
mod strain;
mod view;
mod window;

pub use evidence::{Doubt, Evidence, Finding};
pub use judge::{Verdict, judge};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use strain::Strain;
pub use view::View;

use crate::plan::Walk;
use crate::value::{Name, Period};
use crate::yaml::At;

mod api_available;
mod apiservers_agree;
mod certs_valid;
mod command;
mod controllers_progress;
mod csr_approved;
mod etcd_members_match;
mod etcd_quorum;
mod expectations;
mod leader_elected;
mod log;
mod metric;
mod no_429_storm;
mod no_crash_loop;
mod no_lost_writes;
mod no_seat_leak;
mod nodes_ready;
mod object;
mod objects_survive;
mod probes_pass;
mod probes_truthful;
mod store;
mod timing;
mod upgrade_complete;
mod vault_available;
mod watch_current;
mod workloads_undisturbed;

macro_rules! checks {
    ($($name:literal => $module:ident::$rule:ident,)*) => {
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
        pub enum Check {
            $(#[serde(rename = $name)] $rule($module::$rule),)*
        }

        impl Check {
            pub const NAMES: &[&str] = &[$($name,)*];

            pub fn name(&self) -> &'static str {
                match self { $(Self::$rule(_) => $name,)* }
            }

            pub fn rule(&self) -> &dyn Rule {
                match self { $(Self::$rule(rule) => rule,)* }
            }
        }
    };
}

checks! {
    "api-available" => api_available::ApiAvailable,
    "apiservers-agree" => apiservers_agree::ApiserversAgree,
    "certs-valid" => certs_valid::CertsValid,
    "command" => command::CommandHolds,
    "controllers-progress" => controllers_progress::ControllersProgress,
    "csr-approved" => csr_approved::CsrApproved,
    "etcd-consistent" => store::EtcdConsistent,
    "etcd-leases-honoured" => store::EtcdLeasesHonoured,
    "etcd-members-match" => etcd_members_match::EtcdMembersMatch,
    "etcd-quorum" => etcd_quorum::EtcdQuorum,
    "etcd-watch-complete" => store::EtcdWatchComplete,
    "expectations" => expectations::Expectations,
    "leader-elected" => leader_elected::LeaderElected,
    "linearizable" => store::Linearizable,
    "log" => log::LogHolds,
    "metric" => metric::MetricHolds,
    "no-429-storm" => no_429_storm::No429Storm,
    "no-crash-loop" => no_crash_loop::NoCrashLoop,
    "no-lost-writes" => no_lost_writes::NoLostWrites,
    "no-seat-leak" => no_seat_leak::NoSeatLeak,
    "nodes-ready" => nodes_ready::NodesReady,
    "object" => object::ObjectHolds,
    "objects-survive" => objects_survive::ObjectsSurvive,
    "probes-pass" => probes_pass::ProbesPass,
    "probes-truthful" => probes_truthful::ProbesTruthful,
    "timing" => timing::Timing,
    "upgrade-complete" => upgrade_complete::UpgradeComplete,
    "vault-available" => vault_available::VaultAvailable,
    "watch-current" => watch_current::WatchCurrent,
    "workloads-undisturbed" => workloads_undisturbed::WorkloadsUndisturbed,
}

pub trait Rule {
    fn needs(&self) -> Need {
        Need::Nothing
    }

    /// Finds its mistakes, with no cluster.
    fn review(&self, _: &mut Walk) {}

    /// `false` if what it finds stays wrong, so that `eventually` has nothing to forgive.
    fn can_recover(&self) -> bool {
        true
    }

    /// What must be observed for it, beyond what always is.
    fn watch(&self) -> Option<Watch<'_>> {
        None
    }

    fn assess(&self, view: &View) -> Evidence;
}

#[derive(Clone, Copy, PartialEq)]
pub enum Watch<'a> {
    Members,
    Nodes,
    Probes,
    Seats,
    Certificates,
    NodeProbes,
    Vault,
    Markers,
    Progress,
    Transactions,
    EtcdWatches,
    EtcdLeases,
    Replicas,
    Workloads,
    Census,
    Agreement(&'a [crate::value::Resource]),
    /// With a probe of each of these kinds.
    Csrs(&'a [crate::history::CsrKind]),
    Object(&'a crate::condition::Object, Period),
    Metric(&'a crate::condition::Metric, Period),
    Command(&'a crate::condition::Command, Period),
    Log(&'a crate::condition::Lines),
}

/// What a scenario must have for an invariant to mean anything.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    Nothing,
    Upgrade,
}

/// One entry of a scenario's `invariants`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Invariant {
    #[serde(rename = "<kind>")]
    pub check: Check,
    name: Option<Name>,
    window: Option<At<window::Window>>,
    eventually: Option<judge::Eventually>,
    /// Where it cannot be observed, it does not keep the run from holding.
    #[serde(default)]
    pub optional: bool,
}

impl Invariant {
    pub fn review(&self, walk: &mut Walk) {
        self.check.rule().review(walk);
        self.window.iter().for_each(|window| window.review(window.at, walk));
    }

    pub fn name(&self) -> &str {
        self.name.as_ref().map_or(self.check.name(), Name::as_str)
    }
}
