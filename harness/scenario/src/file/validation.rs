//! Validates a whole scenario: finds the mistakes that no single value shows, and what a run of it needs.

use std::collections::BTreeSet;

use rollproof_core::text::suggestion;
use rollproof_core::yaml::Problem;

use super::vacuous::Vacuous;
use super::{Expectation, Scenario};
use crate::driver::Capability;
use crate::invariant::{Check, Need};
use crate::plan::LocalVersions;
use crate::step::{Action, Step, validate_steps};
use crate::validate::{Needs, Outline, Validator};

pub struct Validation {
    pub problems: Vec<Problem>,
    pub needs: Needs,
}

pub fn validate(scenario: &Scenario, local: &LocalVersions) -> Validation {
    let outline = Outline {
        steps: scenario.all_steps().map(Step::outline).collect(),
        quiet: scenario.quiet,
        upgrades: scenario.upgrades(),
        judges_rollouts: scenario.judges_rollouts(),
    };
    let mut validator = Validator::new(&scenario.cluster, &outline, local);
    validator.cluster();
    if !scenario.cluster.driver.has(Capability::Nodes) {
        let used =
            [("load", !scenario.load.is_empty()), ("faults", !scenario.faults.is_empty()), ("quiet", scenario.quiet)];
        validator.reject_unsupported(scenario.cluster.at, used);
    }
    validator.controllers();
    validator.speed(scenario);
    for load in &scenario.load {
        validator.here = load.at;
        load.validate(&scenario.load, &mut validator);
    }
    validate_steps(&scenario.steps, &mut validator);
    // What follows can concern any node that the run has at any time.
    validator.is_order_unknown = true;
    scenario.faults.iter().for_each(|trigger| trigger.validate(trigger.at, None, &mut validator));
    validator.node_settings();
    validator.capture();
    validator.invariants(scenario);
    validator.expect_steps(scenario);
    validator.expectation(scenario);
    validator.container_runtime();
    validator.node_images();
    if validator.is_valid() && scenario.has_no_step() {
        let at = scenario.steps.first().map_or(scenario.invariants.at, |step| step.at);
        let help = "add or enable one; to watch a cluster at rest, write `steps: [{observe: 10s}]`";
        validator.report_missing(at, "no step would be performed, so nothing would be tested", help);
    }
    let Validator { problems, mut needs, layout, .. } = validator;
    needs.nodes = layout.named;
    needs.nodes.extend(scenario.cluster.side_nodes());
    Validation { problems, needs }
}

impl Validator<'_> {
    fn node_settings(&mut self) {
        let cluster = self.cluster;
        for (name, node) in &cluster.nodes {
            self.node(*name, node.at);
            let has_version = node.kubernetes.is_some() || node.etcd.is_some() || !node.versions.is_empty();
            if has_version && self.layout.named.contains(name) && !cluster.first_nodes().contains(name) {
                self.report(
                    node.at,
                    format!("{name} gets its version from the step that adds it"),
                    "keep `flags` alone",
                );
            }
        }
    }

    fn invariants(&mut self, scenario: &Scenario) {
        let Scenario { invariants, cluster, .. } = scenario;
        if invariants.is_empty() {
            self.report_missing(
                invariants.at,
                "there is no invariant, so nothing would be judged",
                "add one, like `- etcd-quorum`",
            );
        }
        let mut names = BTreeSet::new();
        for invariant in invariants.iter() {
            let name = invariant.name();
            if !names.insert(name) {
                self.report(invariant.at, format!("two invariants are called `{name}`"), "give this one a `name`");
            }
            self.here = invariant.at;
            if !cluster.driver.has_all(invariant.check.capabilities()) {
                if !invariant.optional {
                    let message = format!("the {} driver cannot observe `{}`", cluster.driver, invariant.check.name());
                    self.report(invariant.at, message, "remove it, or mark it `optional: true`");
                }
                continue;
            }
            invariant.validate(self);
            if let Some(Vacuous { why, help }) = Vacuous::of_check(&invariant.check) {
                self.report_missing(invariant.at, why, help);
            }
            if invariant.check.settings().needs() == Need::Upgrade && self.rollouts == 0 {
                let message = format!("`{name}` has no upgrade to judge");
                self.report_missing(invariant.at, message, "remove it, or add an `upgrade` step");
            }
        }
    }

    fn expect_steps(&mut self, scenario: &Scenario) {
        for step in scenario.performed_steps() {
            if let Action::Expect(expect) = &step.action
                && let Some(Vacuous { why, help }) = Vacuous::of_expected(&expect.condition)
            {
                self.report_missing(step.at, why, help);
            }
        }
        for (at, id) in std::mem::take(&mut self.expectations) {
            let judges = |check: &Check| matches!(check, Check::Expectations(settings) if settings.covers(id.as_ref()));
            if !scenario.invariants.iter().any(|invariant| judges(&invariant.check)) {
                self.report_missing(at, "no invariant judges this `expect`", "add `- expectations` to the invariants");
            }
        }
    }

    fn expectation(&mut self, scenario: &Scenario) {
        let Expectation::Violated(expected) = &scenario.expect else { return };
        let names: Vec<_> = scenario.invariants.iter().map(|invariant| invariant.name()).collect();
        if expected.is_empty() {
            self.report_missing(expected.at, "`violated` names no invariant", "name some, or write `expect: held`");
        }
        for name in expected.iter().filter(|name| !names.contains(&name.as_str())) {
            self.report_missing(
                name.at,
                format!("the scenario has no invariant `{}`", name.value),
                suggestion(name.as_str(), &names),
            );
        }
    }
}
