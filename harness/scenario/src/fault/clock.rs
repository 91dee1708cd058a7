//! `clock`: wall clocks jump or drift.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use rollproof_core::component::Component;
use rollproof_core::value::{Offset, Period, Target};
use rollproof_core::yaml::At;

use super::FaultSettings;
use crate::validate::Validator;

/// No clock goes back beyond 1975, when the authorities became valid.
const FURTHEST_BACK: Period = Period::secs(50 * 365 * 86_400);

/// A day each second. A faster clock would leave the range of nanoseconds within a long run.
const FASTEST: u32 = 86_400;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename = "<short>", deny_unknown_fields, default)]
#[schemars(rename = "Clock", extend("x-short" = true))]
pub struct Clock {
    /// A jump forward or, like `-5m`, back.
    pub by: Offset,
    /// The clock gains or loses `by` in each `per`.
    pub drift: Option<Drift>,
    /// By default, the whole cluster, including nodes that join later.
    pub node: Vec<At<Target>>,
    /// By default, all.
    pub component: Vec<At<Component>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename = "<short>", deny_unknown_fields)]
#[schemars(rename = "Drift", extend("x-short" = true))]
pub struct Drift {
    pub by: Offset,
    #[serde(default = "Period::of_secs::<1>", deserialize_with = "Period::positive")]
    pub per: Period,
}

impl FaultSettings for Clock {
    fn validate(&self, validator: &mut Validator) {
        validator.needs.clocks = true;
        if self.by.nanos() == 0 && self.drift.is_none_or(|drift| drift.by.nanos() == 0) {
            validator.report_missing(
                validator.here,
                "this moves no clock",
                "add `by: 366d`, or `drift: {by: 1s, per: 1m}`",
            );
        }
        if self.by.is_back && self.by.length > FURTHEST_BACK {
            validator.report(validator.here, "that is too far back", "use at most 50 years");
        }
        if self.drift.is_some_and(|drift| drift.by.length.0 > drift.per.0 * FASTEST) {
            validator.report(validator.here, "that drift is too fast", "use at most 1d per 1s");
        }
        self.node.iter().for_each(|target| validator.target(target));
        self.component.iter().for_each(|component| validator.require_component(&self.node, **component, component.at));
        let cluster = validator.cluster;
        let help = "it reaches Kubernetes, etcd, Vault, the node agent, and a controller that has `ready`";
        for (node, at) in self.node.iter().filter_map(|target| Some((target.name()?, target.at))) {
            if cluster.side_nodes().any(|side| side == node)
                && !node.slots().any(|slot| cluster.has_movable_clock(slot))
            {
                validator.report(at, format!("the clock of {node} cannot be moved"), help);
            }
        }
        for component in &self.component {
            if matches!(**component, Component::Containerd | Component::Haproxy | Component::Mariadb) {
                validator.report(component.at, format!("the clock of {} cannot be moved", **component), help);
            }
        }
    }
}
