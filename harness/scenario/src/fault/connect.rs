//! `connect`: puts a client's connections through the balancer on one apiserver.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use rollproof_core::component::Component;
use rollproof_core::node::NodeName;
use rollproof_core::value::{Privilege, Target};
use rollproof_core::yaml::At;

use super::process::Processes;
use super::{FaultSettings, Lifetime};
use crate::validate::Validator;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Connect {
    #[serde(rename = "<rest>")]
    pub clients: Processes,
    pub to: At<Target>,
}

pub fn validate_clients(clients: &Processes, validator: &mut Validator) {
    clients.validate(validator);
    validator.needs.privileges.insert(Privilege::Firewall);
    validator.needs.resets_connections = true;
    let is_controller = |target: &At<Target>| matches!(target.name(), Some(NodeName::Controller(_)));
    if clients.component.is_empty() && !clients.node.iter().all(is_controller) {
        validator.report_missing(
            validator.here,
            "this does not say which client",
            "add a `component`, like kube-controller-manager",
        );
    }
}

impl FaultSettings for Connect {
    fn validate(&self, validator: &mut Validator) {
        validate_clients(&self.clients, validator);
        validator.one_target(&self.to);
        validator.require_component(std::slice::from_ref(&self.to), Component::Apiserver, self.to.at);
    }

    fn lifetime(&self) -> Lifetime {
        Lifetime::Irreversible
    }
}
