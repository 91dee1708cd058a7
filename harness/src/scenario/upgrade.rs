//! The `upgrade` step.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::DriverName;
use crate::component::Component;
use crate::node::NodeName;
use crate::step::Trigger;
use crate::value::Period;
use crate::version::{Build, Product};
use crate::yaml::At;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Upgrade {
    pub to: Option<At<Build>>,
    pub etcd: Option<At<Build>>,
    pub via: Vec<At<Build>>,
    pub strategy: Strategy,
    pub max_surge: Option<At<u8>>,
    pub nodes: Vec<At<NodeName>>,
    pub components: Vec<At<Component>>,
    pub ignore_skew: bool,
    pub drain_balancer: bool,
    pub update_endpoints: bool,
    pub on_failure: OnFailure,
    pub faults: Vec<At<Trigger>>,
    #[serde(rename = "<rest>")]
    pub pace: Pace,
}

/// How long a rollout, or one phase of it, waits.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Pace {
    pub stop_timeout: Option<Period>,
    #[serde(deserialize_with = "Period::positive")]
    pub timeout: Period,
    /// A control plane is ready only when its node agent's probes pass.
    pub wait_for_probes: bool,
}

impl Default for Pace {
    fn default() -> Self {
        Self { stop_timeout: None, timeout: Period::secs(180), wait_for_probes: false }
    }
}

impl Default for Upgrade {
    fn default() -> Self {
        Self {
            to: None,
            etcd: None,
            via: Vec::new(),
            strategy: Strategy::InPlace,
            max_surge: None,
            nodes: Vec::new(),
            components: Vec::new(),
            ignore_skew: false,
            drain_balancer: true,
            update_endpoints: true,
            on_failure: OnFailure::Stop,
            faults: Vec::new(),
            pace: Pace::default(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Strategy {
    InPlace,
    Replace,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum OnFailure {
    Stop,
    RollBack,
}

impl Upgrade {
    /// Whether a new node joins before the old one leaves.
    pub fn surges(&self) -> bool {
        self.max_surge.is_none_or(|surge| *surge > 0)
    }

    pub fn target(&self, product: Product, driver: DriverName) -> Option<&At<Build>> {
        let to = self.to.as_ref().filter(|_| product == driver.main_product());
        to.or(self.etcd.as_ref().filter(|_| product == Product::Etcd))
    }
}
