//! The checks that scripted requests and etcd operations share.

use rollproof_core::component::Component;
use rollproof_core::node::NodeName;
use rollproof_core::value::{Identity, Name, Revision, Target};
use rollproof_core::yaml::At;

use super::{StepOutline, StepOutput, Validator};
use crate::template::{BUILT_IN, split, substitute};

const MOST_TIMES: u32 = 100_000;
const MOST_AT_ONCE: u32 = 1000;

impl Validator<'_> {
    pub fn count(&mut self, field: &str, number: u32, most: u32) {
        if !(1..=most).contains(&number) {
            self.report(self.here, format!("`{field}` cannot be {number}"), format!("use 1 to {most}"));
        }
    }

    pub fn repetition(&mut self, times: u32, at_once: u32) {
        self.count("times", times, MOST_TIMES);
        self.count("atOnce", at_once, MOST_AT_ONCE);
    }

    pub fn apiservers(&mut self, targets: &[At<Target>]) {
        for target in targets.iter().filter(|target| target.name() != Some(NodeName::Balancer)) {
            self.require_component(std::slice::from_ref(target), Component::Apiserver, target.at);
        }
    }

    pub fn etcd_member(&mut self, target: Option<&At<Target>>) {
        if let Some(target) = target {
            self.one_target(target);
            self.require_component(std::slice::from_ref(target), Component::Etcd, target.at);
        }
    }

    pub fn etcd_key(&mut self, key: &str, is_prefix: bool) {
        self.references(key);
        if key.is_empty() && !is_prefix {
            self.report(self.here, "etcd has no empty key", "name one, or add `prefix: true` for all keys");
        }
    }

    pub fn revision(&mut self, revision: Option<&At<Revision>>) {
        if let Some(At { value: Revision::Of(step), at }) = revision {
            self.step_id(&step.of, *at, "step with a result", StepOutline::has_result);
        }
    }

    pub fn lease(&mut self, grant: &At<Name>) {
        self.step_id(grant, grant.at, "`etcd-grant`", |step| step.output == StepOutput::Lease);
    }

    pub fn identity(&mut self, identity: &Identity) {
        if let Identity::Token(step) = identity {
            self.step_id(step, self.here, "`request`", |step| step.output == StepOutput::Response);
        }
    }

    /// For a text in which `{{...}}` can only be a reference to a step's result.
    pub fn references(&mut self, text: &str) {
        let outline = self.outline;
        let ids = || outline.steps.iter().filter(|step| step.has_result()).filter_map(|step| step.id.as_ref());
        let _ = substitute(text, |name| {
            if !BUILT_IN.contains(&name) && split(name, ids()).is_none() {
                let help = "start it with the id of a step that has a result, or write n or round";
                self.report_missing(self.here, format!("`{{{{{name}}}}}` names nothing"), help);
            }
            None
        });
    }
}
