//! The full record of one run, and its short entry in an index.

use rollproof_core::history::{Records, RunInfo};
use rollproof_core::version::Product;
use rollproof_scenario::step::Action;
use rollproof_scenario::{Expectation, Scenario};

use super::RunResult;

/// All that a run's folder says, but for its logs.
pub struct RunRecord {
    pub scenario: Scenario,
    pub run: RunInfo,
    pub records: Records,
    pub result: RunResult,
}

/// The params that a chain of versions stands for. Any other tells two cases apart, whatever its value.
const CHAIN_PARAMS: [&str; 4] = ["from", "to", "kubernetes", "etcd"];

/// What an index needs of a run.
pub struct Entry {
    pub result: RunResult,
    pub expect: Expectation,
    pub versions: String,
    /// The run's folder, as a URL that starts from the index.
    pub link: String,
}

impl RunRecord {
    pub fn new(scenario: Scenario, run: RunInfo, records: Records) -> Self {
        Self { result: RunResult::new(&scenario, &run, &records), scenario, run, records }
    }

    /// Such as `1.33.4 → 1.34.3`, with the settings that this does not show.
    pub fn versions(&self) -> String {
        let cluster = &self.scenario.cluster;
        let product = cluster.driver.main_product();
        let first = cluster.first_build(product);
        let steps = self.scenario.steps.iter().filter(|step| step.is_enabled()).flat_map(|step| step.with_parts());
        let later = steps.filter_map(|step| match &step.action {
            Action::Upgrade(upgrade) if cluster.external.is_some() => upgrade.to.as_ref().map(|to| to.to_string()),
            Action::Upgrade(upgrade) => upgrade.target(product, cluster.driver).map(|build| build.to_string()),
            _ => None,
        });
        let mut builds: Vec<_> = first.map(|build| build.to_string()).into_iter().chain(later).collect();
        builds.dedup();
        let is_shown = |value: &str| builds.iter().any(|build| format!("{build}.").starts_with(&format!("{value}.")));
        let settings =
            self.run.settings.iter().filter(|(name, value)| {
                !(CHAIN_PARAMS.contains(&name.as_str()) && value.contains('.') && is_shown(value))
            });
        let prefix = if product == Product::Etcd { "etcd " } else { "" };
        let chain = (!builds.is_empty()).then(|| format!("{prefix}{}", builds.join(" → ")));
        let parts: Vec<_> = chain.into_iter().chain(settings.map(|(name, value)| format!("{name}={value}"))).collect();
        if parts.is_empty() { "as written".to_owned() } else { parts.join(", ") }
    }

    pub fn into_entry(self, link: String) -> Entry {
        Entry { versions: self.versions(), result: self.result, expect: self.scenario.expect, link }
    }
}

impl Entry {
    /// Whether it did what its scenario expects. `None` if it says nothing either way.
    pub fn passed(&self) -> Option<bool> {
        self.result.meets(&self.expect)
    }
}
