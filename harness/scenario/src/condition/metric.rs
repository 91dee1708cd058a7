//! `metric`: the sum of some of a component's Prometheus series is within bounds.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use rollproof_core::component::Component;
use rollproof_core::node::NodeName;
use rollproof_core::value::Target;
use rollproof_core::yaml::At;

use crate::validate::{Validate, Validator};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Metric {
    pub component: At<Component>,
    /// By default, every node on which the component runs.
    #[serde(default)]
    pub node: Vec<At<Target>>,
    /// The series with this name and these `labels` are summed on each node.
    pub series: String,
    #[serde(default)]
    pub labels: BTreeMap<String, String>,
    pub min: Option<f64>,
    pub max: Option<f64>,
    /// The value while no series matches. Without it, a missing series does not count as zero.
    pub default: Option<f64>,
}

impl Metric {
    pub fn value(&self, read: Option<f64>) -> Option<f64> {
        read.or(self.default)
    }

    pub fn allows(&self, value: f64) -> bool {
        self.min.is_none_or(|min| value >= min) && self.max.is_none_or(|max| value <= max)
    }

    /// Such as `at most 5`.
    pub fn bounds(&self) -> String {
        let (min, max) = (self.min.map(|min| format!("at least {min}")), self.max.map(|max| format!("at most {max}")));
        min.into_iter().chain(max).collect::<Vec<_>>().join(" and ")
    }
}

impl Validate for Metric {
    fn validate(&self, validator: &mut Validator) {
        self.node.iter().for_each(|target| validator.target(target));
        validator.require_component(&self.node, *self.component, self.component.at);
        if *self.component == Component::Controller {
            let is_meant =
                |name: &NodeName| self.node.is_empty() || self.node.iter().any(|target| target.name() == Some(*name));
            let mut controllers = validator.cluster.controllers.iter();
            if let Some((name, _)) = controllers.find(|(name, spec)| is_meant(name) && spec.metrics.is_none()) {
                validator.report_missing(
                    self.component.at,
                    format!("{name} has no `metrics` port"),
                    "add one, or name another `node`",
                );
            }
        } else if self.component.product().is_none() {
            validator.report(
                self.component.at,
                format!("{} serves no metrics here", *self.component),
                "use a `command`",
            );
        }
        if self.series.is_empty() || !self.series.chars().all(|c| c.is_ascii_alphanumeric() || "_:".contains(c)) {
            validator.report(
                validator.here,
                format!("`{}` is not a metric's name", self.series),
                "put labels under `labels`",
            );
        }
        match (self.min, self.max) {
            (None, None) => validator.report_missing(validator.here, "this metric has no bound", "add `min` or `max`"),
            (Some(min), Some(max)) if min > max => {
                validator.report(validator.here, "`min` is above `max`", "swap them")
            }
            _ => {}
        }
    }
}
