//! A scenario as a whole: how its file is read, validated and written.

mod chaos;
#[cfg(test)]
mod configuration_tests;
#[cfg(test)]
mod driver_tests;
mod episodes;
mod etcd;
pub(crate) mod injection;
mod own_code;
mod params;
#[cfg(test)]
mod rollout_tests;
mod sample;
mod schema;
mod source;
mod speed;
mod standard;
#[cfg(test)]
mod step_tests;
#[cfg(test)]
mod tests;
mod vacuous;
mod validation;
mod write;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use rollproof_core::history::Drawn;
use rollproof_core::value::Name;
use rollproof_core::yaml::At;

use crate::invariant::{Invariant, Need};
use crate::load::Load;
use crate::plan::LocalVersions;
use crate::spec::ClusterSpec;
use crate::step::{Action, Step, Trigger};

pub use params::Setting;
pub use schema::json_schema;
pub use source::{Choice, Mistakes, Source, Upstream};
pub use validation::{Validation, validate};

/// A scenario with its params filled in.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Scenario {
    api_version: ApiVersion,
    kind: Kind,
    pub name: Name,
    /// Free text. `rollproof list` shows its first line.
    #[serde(default)]
    pub description: Option<String>,
    /// `rollproof test` selects cases by these, and leaves out those tagged `nightly` unless asked.
    #[serde(default)]
    pub tags: Vec<Name>,
    /// Named values, which variants and `--set` can change.
    #[serde(default)]
    pub params: IndexMap<String, serde_json::Value>,
    pub cluster: At<ClusterSpec>,
    /// The observers' probes and etcd clients write nothing, so that the steps alone decide what is stored.
    #[serde(default)]
    pub quiet: bool,
    /// Clients that run throughout.
    #[serde(default)]
    pub load: Vec<At<Load>>,
    /// Steps and faults, in order.
    #[serde(default)]
    pub steps: Vec<At<Step>>,
    /// Faults that wait for a trigger while the steps run.
    #[serde(default)]
    pub faults: Vec<At<Trigger>>,
    /// By default, `[standard]`.
    #[serde(default = "Invariant::standard")]
    pub invariants: At<Vec<At<Invariant>>>,
    /// What `rollproof test` expects: `held` (the default), `inconclusive`, `any` (held or violated), or `{violated:
    /// [NAME]}` (exactly those, and the rest hold).
    #[serde(default)]
    pub expect: Expectation,
    /// Named sets of params, each with its own expectation.
    // Once a variant is chosen, it is the only one here.
    #[serde(default, skip_serializing)]
    pub variants: IndexMap<Name, Variant>,
    #[serde(skip)]
    pub draws: Vec<Drawn>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
enum ApiVersion {
    #[serde(rename = "rollproof/v1")]
    V1,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
enum Kind {
    Scenario,
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Variant {
    #[serde(default)]
    pub description: Option<String>,
    #[serde(default)]
    pub tags: Vec<Name>,
    #[serde(default)]
    pub params: IndexMap<String, serde_json::Value>,
    #[serde(default)]
    pub expect: Expectation,
}

/// What `rollproof test` compares a run with.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Expectation {
    #[default]
    Held,
    Inconclusive,
    /// Held or violated, for a scenario whose seed decides.
    Any,
    /// Exactly these invariants.
    Violated(At<Vec<At<Name>>>),
}

impl Expectation {
    pub fn expects_violation_of(&self, violated: &str) -> bool {
        matches!(self, Self::Violated(names) if names.iter().any(|name| name.as_str() == violated))
    }
}

impl Scenario {
    /// At any depth, and in triggers too.
    pub fn all_steps(&self) -> impl Iterator<Item = &Step> {
        let triggered = self.faults.iter().flat_map(|trigger| &trigger.steps);
        self.steps.iter().chain(triggered).flat_map(|step| step.with_parts())
    }

    /// Whether an `upgrade` step would be performed.
    pub fn upgrades(&self) -> bool {
        self.performed_steps().iter().any(|step| matches!(step.action, Action::Upgrade(_)))
    }

    /// Whether an invariant would see a rollout that stalls.
    pub fn judges_rollouts(&self) -> bool {
        self.invariants.iter().any(|invariant| invariant.check.settings().needs() == Need::Upgrade)
    }

    /// The runs that `test` makes: each variant, and the params as written unless a variant repeats them.
    pub fn cases(&self) -> Vec<Option<&Name>> {
        let repeats_params =
            |variant: &Variant| variant.params.iter().all(|(name, value)| self.params.get(name) == Some(value));
        let as_written = (!self.variants.values().any(repeats_params)).then_some(None);
        as_written.into_iter().chain(self.variants.keys().map(Some)).collect()
    }

    pub fn has_tag(&self, variant: Option<&Name>, tag: &str) -> bool {
        let of_variant = variant.and_then(|name| self.variants.get(name)).into_iter().flat_map(|variant| &variant.tags);
        self.tags.iter().chain(of_variant).any(|name| name.as_str() == tag)
    }
}

/// Reads a scenario and checks all that can be checked before anything starts.
pub fn load(source: &Source, choice: &Choice) -> Result<Scenario, Mistakes> {
    source.resolve(choice, |scenario| validate(scenario, &LocalVersions::default()).problems)
}
