//! Works out, with no cluster, what a scenario would do and whether that is allowed.

pub mod capability;
mod layout;
mod review;
mod review_cluster;
mod review_controllers;
mod review_drivers;
mod review_scripts;
mod review_upgrade;
mod rollout;
mod skew;
#[cfg(test)]
mod tests;
mod walk;

pub use layout::{Layout, LocalVersions};
pub use review::review;
pub use rollout::{Move, plan_rollout};
pub use walk::{Needs, Walk};

use crate::scenario::{Choice, Mistakes, Scenario, Source};

/// Reads a scenario and checks all that can be checked before anything starts.
pub fn load(source: &Source, choice: &Choice) -> Result<Scenario, Mistakes> {
    source.resolve(choice, |scenario| review(scenario, &LocalVersions::default()).problems)
}
