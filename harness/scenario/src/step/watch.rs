//! The `watch` step: watches on the Kubernetes API, which stay open.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use rollproof_core::history::Protocol;
use rollproof_core::value::{Identity, Period, Target, UrlPath};
use rollproof_core::yaml::At;

use super::StepSettings;
use crate::validate::{StepOutput, Validator};

/// Each has a connection of its own.
const MOST: u32 = 1000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename = "<short>", deny_unknown_fields)]
#[schemars(rename = "ApiWatch", extend("x-short" = true))]
pub struct ApiWatch {
    /// Of a collection. `watch=true` is added.
    pub path: UrlPath,
    /// By default, the balancer.
    pub to: Option<At<Target>>,
    #[serde(default, rename = "as")]
    pub identity: Identity,
    /// `http2` has client-go's pings.
    #[serde(default = "http2")]
    pub protocol: Protocol,
    /// How many watches, each on its own connection.
    #[serde(default = "rollproof_core::value::one")]
    pub times: u32,
    /// For the answer to begin.
    #[serde(default = "Period::of_secs::<10>", deserialize_with = "Period::positive")]
    pub timeout: Period,
}

fn http2() -> Protocol {
    Protocol::Http2
}

impl StepSettings for ApiWatch {
    fn output(&self) -> StepOutput {
        StepOutput::ApiWatch
    }

    fn validate(&self, validator: &mut Validator) {
        validator.require_kubernetes();
        self.to.iter().for_each(|target| validator.one_target(target));
        validator.apiservers(self.to.as_slice());
        validator.identity(&self.identity);
        validator.references(&self.path.to_string());
        validator.count("times", self.times, MOST);
    }
}
