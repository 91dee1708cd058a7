//! `request`: a raw request to the API gets the answer that is expected.

use std::collections::BTreeMap;

use anyhow::Result;
use http::{HeaderMap, HeaderName, HeaderValue};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use rollproof_core::value::{Body, Identity, Method, Pattern, Period, Status, Target, UrlPath};
use rollproof_core::yaml::At;

use crate::validate::{Validate, Validator};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename = "<short>", rename_all = "camelCase", deny_unknown_fields)]
#[schemars(rename = "Request", extend("x-short" = true))]
pub struct Request {
    /// With its query.
    pub path: UrlPath,
    #[serde(default)]
    pub method: Method,
    /// By default, the balancer.
    #[serde(default)]
    pub to: Vec<At<Target>>,
    #[serde(default, rename = "as")]
    pub identity: Identity,
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
    /// Anything but text is sent as JSON or, with `PATCH`, as a merge patch.
    #[serde(default)]
    pub body: Body,
    /// For the whole answer.
    #[serde(default = "Period::of_secs::<10>", deserialize_with = "Period::positive")]
    pub timeout: Period,
    /// The expected statuses. By default, any 2xx.
    #[serde(default)]
    pub status: Vec<Status>,
    /// The body must match this.
    pub matches: Option<Pattern>,
    /// The body must not match this.
    pub lacks: Option<Pattern>,
    /// How many requests go to each target.
    #[serde(default = "rollproof_core::value::one")]
    pub times: u32,
    /// How many of them run at a time.
    #[serde(default = "rollproof_core::value::one")]
    pub at_once: u32,
    /// Accept any outcome, even no answer.
    #[serde(default)]
    pub may_fail: bool,
}

impl Request {
    pub fn headers(&self, fill: impl Fn(&str) -> Result<String>) -> Result<HeaderMap> {
        let header =
            |(name, value): (&String, &String)| Ok((HeaderName::try_from(name)?, HeaderValue::try_from(fill(value)?)?));
        self.headers.iter().map(header).collect()
    }
}

impl Validate for Request {
    fn validate(&self, validator: &mut Validator) {
        validator.require_kubernetes();
        self.to.iter().for_each(|target| validator.target(target));
        validator.apiservers(&self.to);
        validator.identity(&self.identity);
        validator.references(&self.path.to_string());
        validator.repetition(self.times, self.at_once);
        if let Err(error) = self.headers(|value| Ok(value.to_owned())) {
            validator.report(
                validator.here,
                format!("`headers` has an {error}"),
                "use printable ASCII, and no space in a name",
            );
        }
        if self.may_fail && (self.matches.is_some() || self.lacks.is_some() || !self.status.is_empty()) {
            validator.report(
                validator.here,
                "with `mayFail`, the answer is not looked at",
                "remove it, or `status` and `matches`",
            );
        }
    }
}
