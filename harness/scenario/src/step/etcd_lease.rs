//! Steps that grant, renew and revoke leases through one etcd member.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use rollproof_core::value::{Name, Period, Target};
use rollproof_core::yaml::At;

use super::StepSettings;
use crate::validate::{StepOutput, Validator};

const SHORTEST_PAUSE: Duration = Duration::from_millis(10);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename = "<short>", deny_unknown_fields)]
#[schemars(rename = "EtcdGrant", extend("x-short" = true))]
pub struct Grant {
    pub ttl: At<Period>,
    /// By default, the leader.
    pub node: Option<At<Target>>,
}

impl StepSettings for Grant {
    fn output(&self) -> StepOutput {
        StepOutput::Lease
    }

    fn validate(&self, validator: &mut Validator) {
        validator.etcd_member(self.node.as_ref());
        if self.ttl.0.is_zero() || self.ttl.0.subsec_nanos() > 0 {
            validator.report(self.ttl.at, "etcd counts a lease's time in whole seconds", "write one like 5s");
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename = "<short>", deny_unknown_fields)]
#[schemars(rename = "OfLease", extend("x-short" = true))]
pub struct OfLease {
    /// The `id` of its `etcd-grant`.
    pub lease: At<Name>,
    /// By default, the leader.
    pub node: Option<At<Target>>,
}

impl OfLease {
    pub fn validate(&self, validator: &mut Validator) {
        validator.etcd_member(self.node.as_ref());
        validator.lease(&self.lease);
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Renew {
    #[serde(rename = "<rest>")]
    pub of: OfLease,
    /// Keep renewing through the same member, whatever the answers, until `close` or until the lease is gone. By
    /// default it renews once, and fails if it cannot.
    pub every: Option<At<Period>>,
}

impl StepSettings for Renew {
    fn output(&self) -> StepOutput {
        StepOutput::Renewal
    }

    fn validate(&self, validator: &mut Validator) {
        self.of.validate(validator);
        if let Some(every) = self.every.filter(|every| every.0 < SHORTEST_PAUSE) {
            validator.report(every.at, "that is too often", "use at least 10ms");
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Revoke(pub OfLease);

impl StepSettings for Revoke {
    fn validate(&self, validator: &mut Validator) {
        self.0.validate(validator);
    }
}
