//! `request`: a raw request to the API gets the answer that is expected.

use std::collections::BTreeMap;

use anyhow::Result;
use http::{HeaderMap, HeaderName, HeaderValue};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use rollproof_core::value::{Body, Identity, Method, Pattern, Period, Status, Target, UrlPath};
use rollproof_core::yaml::At;

use crate::validate::{Validate, Walk};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename = "<short>", rename_all = "camelCase", deny_unknown_fields)]
#[schemars(rename = "Request", extend("x-short" = true))]
pub struct Request {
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
    #[serde(default)]
    pub body: Body,
    #[serde(default = "Period::of_secs::<10>", deserialize_with = "Period::positive")]
    pub timeout: Period,
    /// By default, any success.
    #[serde(default)]
    pub status: Vec<Status>,
    pub matches: Option<Pattern>,
    pub lacks: Option<Pattern>,
    #[serde(default = "rollproof_core::value::one")]
    pub times: u32,
    #[serde(default = "rollproof_core::value::one")]
    pub at_once: u32,
    /// Any outcome will do, even no answer.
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
    fn review(&self, walk: &mut Walk) {
        walk.kubernetes();
        self.to.iter().for_each(|target| walk.target(target));
        walk.api_servers(&self.to);
        walk.identity(&self.identity);
        walk.references(&self.path.to_string());
        walk.repetition(self.times, self.at_once);
        if let Err(error) = self.headers(|value| Ok(value.to_owned())) {
            walk.refuse(walk.here, format!("`headers` has an {error}"), "use printable ASCII, and no space in a name");
        }
        if self.may_fail && (self.matches.is_some() || self.lacks.is_some() || !self.status.is_empty()) {
            walk.refuse(
                walk.here,
                "with `mayFail`, the answer is not looked at",
                "remove it, or `status` and `matches`",
            );
        }
    }
}
