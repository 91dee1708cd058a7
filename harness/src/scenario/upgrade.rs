//! The `upgrade` step.

use serde::{Deserialize, Serialize};

use super::DriverName;
use crate::component::Component;
use crate::node::NodeName;
use crate::value::Period;
use crate::version::{Build, Product};
use crate::yaml::At;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Upgrade {
    pub to: Option<At<Build>>,
    pub etcd: Option<At<Build>>,
    pub via: Vec<At<Build>>,
    pub strategy: Strategy,
    pub nodes: Vec<At<NodeName>>,
    pub components: Vec<At<Component>>,
    pub ignore_skew: bool,
    pub drain_balancer: bool,
    pub stop_timeout: Period,
    pub timeout: Period,
    pub on_failure: OnFailure,
}

impl Default for Upgrade {
    fn default() -> Self {
        Self {
            to: None,
            etcd: None,
            via: Vec::new(),
            strategy: Strategy::InPlace,
            nodes: Vec::new(),
            components: Vec::new(),
            ignore_skew: false,
            drain_balancer: true,
            stop_timeout: Period::secs(15),
            timeout: Period::secs(180),
            on_failure: OnFailure::Stop,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Strategy {
    InPlace,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum OnFailure {
    Stop,
    RollBack,
}

impl Upgrade {
    pub fn target(&self, product: Product, driver: DriverName) -> Option<&At<Build>> {
        let to = self.to.as_ref().filter(|_| product == driver.main_product());
        to.or(self.etcd.as_ref().filter(|_| product == Product::Etcd))
    }
}
