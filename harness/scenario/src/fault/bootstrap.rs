//! `remove-bootstrap`: the bootstrap node goes for good, with given clients connected to it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use rollproof_core::node::NodeName;
use rollproof_core::value::Privilege;

use super::connect::validate_clients;
use super::process::Processes;
use super::{FaultSettings, Lifetime};
use crate::validate::Validator;

pub const NODE: NodeName = NodeName::Bootstrap;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename = "<short>", deny_unknown_fields, default)]
#[schemars(rename = "Remove", extend("x-short" = true))]
pub struct Remove {
    pub how: Manner,
    pub clients: Vec<Processes>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Manner {
    #[default]
    Cleanly,
    Vanish,
}

impl FaultSettings for Remove {
    fn validate(&self, validator: &mut Validator) {
        validator.node(NODE, validator.here);
        if !validator.has_handed_over {
            validator.report_missing(
                validator.here,
                "the bootstrap node has not handed over",
                "put a `hand-over` step first",
            );
        }
        self.clients.iter().for_each(|clients| validate_clients(clients, validator));
        validator.needs.privileges.extend((self.how == Manner::Vanish).then_some(Privilege::Firewall));
        validator.layout.remove(NODE);
    }

    fn lifetime(&self) -> Lifetime {
        Lifetime::Irreversible
    }
}
