//! The `serve` step: a stub HTTPS server on the balancer's node.

use std::collections::HashMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use rollproof_core::component::Component;
use rollproof_core::value::{Review, Route};
use rollproof_core::yaml::At;

use super::StepSettings;
use crate::validate::Validator;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Serve {
    pub port: At<u16>,
    /// The first whose `path` is a prefix of the request's answers it. If none does, the answer is 404.
    pub routes: Vec<Route>,
}

impl StepSettings for Serve {
    fn validate(&self, validator: &mut Validator) {
        validator.require_kubernetes();
        if [0, Component::API_PORT].contains(&self.port) {
            validator.report(self.port.at, format!("a stub cannot have port {}", *self.port), "use one like 8443");
        }
        for route in &self.routes {
            if let Err(error) =
                http::HeaderMap::<http::HeaderValue>::try_from(&HashMap::<_, _>::from_iter(route.headers.clone()))
            {
                validator.report(
                    validator.here,
                    format!("`headers` has an {error}"),
                    "use printable ASCII, and no space in a name",
                );
            }
            if route.patch.is_some() && route.review != Some(Review::Allow) {
                validator.report(
                    validator.here,
                    "only an admission that is allowed has a `patch`",
                    "add `review: allow`",
                );
            }
        }
    }
}
