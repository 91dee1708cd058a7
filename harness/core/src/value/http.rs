//! The parts of an HTTP request or answer.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Period;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Method(pub http::Method);

impl FromStr for Method {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let method = text.to_uppercase().parse();
        method.map(Self).map_err(|_| format!("`{text}` is not a method\nwrite GET, POST, PUT, PATCH or DELETE"))
    }
}

impl fmt::Display for Method {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

crate::serde_as_text!(Method);

/// A path and a query. It cannot name a host.
#[derive(Clone, Debug, PartialEq)]
pub struct UrlPath(String);

impl FromStr for UrlPath {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_path = text.starts_with('/') && text.parse::<http::uri::PathAndQuery>().is_ok();
        let refusal = || format!("`{text}` is not a path\nwrite one like /api/v1/pods?limit=1, with %20 for a space");
        is_path.then(|| Self(text.to_owned())).ok_or_else(refusal)
    }
}

impl fmt::Display for UrlPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

crate::serde_as_text!(UrlPath);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "u16")]
pub struct Status(pub u16);

impl TryFrom<u16> for Status {
    type Error = String;

    fn try_from(code: u16) -> Result<Self, String> {
        (200..600).contains(&code).then_some(Self(code)).ok_or(format!("{code} is no status\nuse 200 to 599"))
    }
}

/// Text is sent as it is, and anything else as JSON.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Body(pub serde_json::Value);

impl Body {
    pub fn bytes(&self) -> Vec<u8> {
        match &self.0 {
            serde_json::Value::Null => Vec::new(),
            serde_json::Value::String(text) => text.clone().into_bytes(),
            other => other.to_string().into_bytes(),
        }
    }
}

/// How a stub answers the requests whose path starts with `path`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Route {
    pub path: String,
    pub status: Status,
    pub body: Body,
    pub delay: Period,
    /// Promise more than `body`, send `body`, and hang up.
    pub abort: bool,
    /// Never answer.
    pub hold: bool,
    /// Answer as a webhook: `allow` or `deny` an admission, or `convert` objects by changing only their `apiVersion`.
    pub review: Option<Review>,
    /// With `review: allow`, a JSON patch for the object.
    pub patch: Option<serde_json::Value>,
    pub headers: BTreeMap<String, String>,
    /// Take only this many requests, and leave the rest to the routes that follow.
    pub times: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Review {
    Allow,
    Deny,
    /// Gives each object the version that is asked for, and changes nothing else.
    Convert,
}

impl Default for Route {
    fn default() -> Self {
        Self {
            path: "/".into(),
            status: Status(200),
            body: Body::default(),
            delay: Period::default(),
            abort: false,
            hold: false,
            review: None,
            patch: None,
            headers: BTreeMap::new(),
            times: None,
        }
    }
}
