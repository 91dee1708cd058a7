//! `request`: a raw request to the API gets the answer that is expected.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use async_trait::async_trait;
use http::{HeaderMap, HeaderName, HeaderValue};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Test;
use crate::component::Component;
use crate::history::Outcome;
use crate::net::{Call, Exchange};
use crate::node::NodeName;
use crate::plan::Walk;
use crate::step::Cue;
use crate::text::brief;
use crate::value::{Body, Identity, Method, Pattern, Period, Status, Target, UrlPath};
use crate::yaml::At;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename = "<short>", rename_all = "camelCase", deny_unknown_fields)]
#[schemars(rename = "Request", extend("x-short" = true))]
pub struct Request {
    path: UrlPath,
    #[serde(default)]
    method: Method,
    /// By default, the balancer.
    #[serde(default)]
    to: Vec<At<Target>>,
    #[serde(default, rename = "as")]
    identity: Identity,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    #[serde(default)]
    body: Body,
    #[serde(default = "Period::of_secs::<10>", deserialize_with = "Period::positive")]
    timeout: Period,
    /// By default, any success.
    #[serde(default)]
    status: Vec<Status>,
    matches: Option<Pattern>,
    /// Any outcome will do, even no answer.
    #[serde(default)]
    may_fail: bool,
}

impl Request {
    fn headers(&self) -> Result<HeaderMap> {
        let header =
            |(name, value): (&String, &String)| Ok((HeaderName::try_from(name)?, HeaderValue::try_from(value)?));
        self.headers.iter().map(header).collect()
    }

    pub async fn send(&self, cue: &Cue) -> Result<Vec<(NodeName, Exchange)>> {
        let mut call =
            Call::get(self.path.to_string(), self.timeout.0).with_json(self.method.0.clone(), self.body.bytes());
        if self.method.0 == http::Method::PATCH {
            call = call.with_header(http::header::CONTENT_TYPE, "application/merge-patch+json");
        }
        call.headers.extend(self.headers()?);
        let client = cue.cluster.client_as(&self.identity).await?;
        let servers = if self.to.is_empty() { vec![NodeName::Balancer] } else { cue.nodes(&self.to).await? };
        let mut answers = Vec::new();
        for server in servers {
            answers.push((server, client.once(&cue.cluster.api(server), &call).await));
        }
        Ok(answers)
    }

    pub fn check(&self, server: NodeName, Exchange { outcome, body, .. }: &Exchange) -> Result<()> {
        let body = String::from_utf8_lossy(body);
        let has_status = match &self.status[..] {
            [] => outcome.is_success(),
            wanted => wanted.iter().any(|status| *outcome == Outcome::Status(status.0)),
        };
        let fits = has_status && self.matches.iter().all(|pattern| pattern.is_in(&body));
        ensure!(fits || self.may_fail, "{} from {server} gave {outcome}: {}", self.path, brief(&body, 240));
        Ok(())
    }
}

#[async_trait(?Send)]
impl Test for Request {
    fn review(&self, walk: &mut Walk) {
        walk.kubernetes();
        for target in &self.to {
            walk.target(target);
            if target.name() != Some(NodeName::Balancer) {
                walk.runs(std::slice::from_ref(target), Component::Apiserver, target.at);
            }
        }
        if let Err(error) = self.headers() {
            walk.refuse(walk.here, format!("`headers` has an {error}"), "use printable ASCII, and no space in a name");
        }
        if self.may_fail && (self.matches.is_some() || !self.status.is_empty()) {
            walk.refuse(
                walk.here,
                "with `mayFail`, the answer is not looked at",
                "remove it, or `status` and `matches`",
            );
        }
    }

    async fn holds(&self, cue: &Cue) -> Result<()> {
        self.send(cue).await?.iter().try_for_each(|(server, exchange)| self.check(*server, exchange))
    }
}
