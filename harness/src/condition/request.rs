//! `request`: a raw request to the API gets the answer that is expected.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use http::{HeaderMap, HeaderName, HeaderValue};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Test, unmet};
use crate::history::{Event, Moment, Outcome, Touch};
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
    lacks: Option<Pattern>,
    #[serde(default = "crate::value::one")]
    times: u32,
    #[serde(default = "crate::value::one")]
    at_once: u32,
    /// Any outcome will do, even no answer.
    #[serde(default)]
    may_fail: bool,
}

impl Request {
    fn headers(&self, fill: impl Fn(&str) -> Result<String>) -> Result<HeaderMap> {
        let header =
            |(name, value): (&String, &String)| Ok((HeaderName::try_from(name)?, HeaderValue::try_from(fill(value)?)?));
        self.headers.iter().map(header).collect()
    }

    fn call(&self, cue: &Cue, n: u32) -> Result<Call> {
        let (path, body) = (cue.fill(&self.path.to_string(), n)?, Body(cue.fill_json(&self.body.0, n)?));
        let path = path.parse::<UrlPath>().map_err(anyhow::Error::msg)?.to_string();
        let mut call = Call::get(path, self.timeout.0).with_json(self.method.0.clone(), body.bytes());
        if self.method.0 == http::Method::PATCH {
            call = call.with_header(http::header::CONTENT_TYPE, "application/merge-patch+json");
        }
        call.headers.extend(self.headers(|value| cue.fill(value, n))?);
        Ok(call)
    }

    /// Ends at the first answer that is not as expected.
    pub async fn send(&self, cue: &Cue, note: impl Fn(NodeName, &Exchange)) -> Result<()> {
        let client = cue.client_as(&self.identity).await?;
        let servers = if self.to.is_empty() { vec![NodeName::Balancer] } else { cue.nodes(&self.to).await? };
        let ask = async |(n, server)| {
            let call = self.call(cue, n)?;
            let sent = cue.cluster.recorder.now();
            let exchange = client.once(&cue.cluster.api(server), &call).await;
            let touched = touch(&call, sent).filter(|_| !matches!(exchange.outcome, Outcome::Status(400..500)));
            touched.into_iter().for_each(|touch| cue.cluster.recorder.record(Event::Touched(touch)));
            note(server, &exchange);
            unmet(self.check(&call, server, &exchange))
        };
        let all = (1..=self.times).flat_map(|n| servers.iter().map(move |server| (n, *server)));
        stream::iter(all).map(&ask).buffer_unordered(self.at_once as usize).try_collect().await
    }

    fn check(&self, call: &Call, server: NodeName, exchange: &Exchange) -> Result<()> {
        let (outcome, body) = (&exchange.outcome, String::from_utf8_lossy(&exchange.body));
        let has_status = match &self.status[..] {
            [] => outcome.is_success(),
            wanted => wanted.iter().any(|status| *outcome == Outcome::Status(status.0)),
        };
        let fits = has_status
            && self.matches.iter().all(|pattern| pattern.is_in(&body))
            && !self.lacks.iter().any(|pattern| pattern.is_in(&body));
        ensure!(
            fits || self.may_fail,
            "{} from {server} gave {outcome}: {}",
            call.path,
            brief(&exchange.shown_body(), 240)
        );
        Ok(())
    }
}

/// What a request changes, as far as its path tells.
fn touch(call: &Call, sent: Moment) -> Option<Touch> {
    let parts: Vec<_> = call.path.split('?').next()?.split('/').filter(|part| !part.is_empty()).collect();
    let (["api", _, rest @ ..] | ["apis", _, _, rest @ ..]) = &parts[..] else { return None };
    let (namespace, kind, rest) = match rest {
        ["namespaces", namespace, kind, rest @ ..] => (Some(namespace.to_string()), kind.to_string(), rest),
        [kind, rest @ ..] => (None, kind.to_string(), rest),
        [] => return None,
    };
    let (name, deletes) = (rest.first().map(ToString::to_string), call.method == http::Method::DELETE);
    let changes = !call.method.is_safe() && (deletes || name.is_some()) && !call.path.contains("dryRun=All");
    changes.then_some(Touch { sent, kind, namespace, name, deletes })
}

#[async_trait(?Send)]
impl Test for Request {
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

    async fn holds(&self, cue: &Cue) -> Result<()> {
        self.send(cue, |_, _| ()).await
    }
}
