//! History → evidence → verdicts. Nothing here does I/O.
//!
//! Each invariant is one file, with a [`Rule`] that says when its condition did not hold. What that means for the
//! verdict is decided once, in [`judge`].

mod evidence;
#[cfg(test)]
pub mod fixture;
mod judge;
mod view;

pub use evidence::{Doubt, Evidence, Finding};
pub use judge::{Verdict, judge};
use serde::{Deserialize, Serialize};
pub use view::View;

use crate::value::Name;

mod api_available;
mod etcd_quorum;
mod leader_elected;
mod no_429_storm;
mod no_crash_loop;
mod no_lost_writes;
mod upgrade_complete;

macro_rules! checks {
    ($($name:literal => $module:ident::$rule:ident,)*) => {
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        pub enum Check {
            $(#[serde(rename = $name)] $rule($module::$rule),)*
        }

        impl Check {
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
    "etcd-quorum" => etcd_quorum::EtcdQuorum,
    "leader-elected" => leader_elected::LeaderElected,
    "no-429-storm" => no_429_storm::No429Storm,
    "no-crash-loop" => no_crash_loop::NoCrashLoop,
    "no-lost-writes" => no_lost_writes::NoLostWrites,
    "upgrade-complete" => upgrade_complete::UpgradeComplete,
}

pub trait Rule {
    fn needs(&self) -> Need {
        Need::Nothing
    }

    fn assess(&self, view: &View) -> Evidence;
}

/// What a scenario must have for an invariant to mean anything.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    Nothing,
    Kubernetes,
    Upgrade,
}

/// One entry of a scenario's `invariants`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Invariant {
    #[serde(rename = "<kind>")]
    pub check: Check,
    name: Option<Name>,
}

impl Invariant {
    pub fn name(&self) -> &str {
        self.name.as_ref().map_or(self.check.name(), Name::as_str)
    }
}
