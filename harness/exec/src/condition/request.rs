//! `request`: a raw request to the API gets the answer that is expected.

use anyhow::{Context, Result};
use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};

use rollproof_agent::net::{Call, Exchange};
use rollproof_core::history::{Event, Moment, Outcome, Touch};
use rollproof_core::node::NodeName;
use rollproof_core::text::brief;
use rollproof_core::value::{Body, UrlPath};
use rollproof_scenario::condition::request::Request;

use super::{Evaluate, is_timeout, unmet_or_late};
use crate::context::ClusterContext;

fn call_of(request: &Request, ctx: &ClusterContext, n: u32) -> Result<Call> {
    let (path, body) = (ctx.fill(&request.path.to_string(), n)?, Body(ctx.fill_json(&request.body.0, n)?));
    let path = path.parse::<UrlPath>().map_err(anyhow::Error::msg)?.to_string();
    let mut call = Call::get(path, request.timeout.0).with_json(request.method.0.clone(), body.bytes());
    if request.method.0 == http::Method::PATCH {
        call = call.with_header(http::header::CONTENT_TYPE, "application/merge-patch+json");
    }
    call.headers.extend(request.headers(|value| ctx.fill(value, n))?);
    Ok(call)
}

/// Ends at the first answer that is not as expected.
pub async fn send(request: &Request, ctx: &ClusterContext, note: impl Fn(NodeName, &Exchange)) -> Result<()> {
    let client = ctx.client_as(&request.identity).await?;
    let servers = if request.to.is_empty() { vec![NodeName::Balancer] } else { ctx.nodes(&request.to).await? };
    let ask = async |(n, server)| {
        let call = call_of(request, ctx, n)?;
        let sent = ctx.cluster.recorder.now();
        let exchange = client.once(&ctx.cluster.network.api(server), &call).await;
        let touched = touch(&call, sent).filter(|_| !matches!(exchange.outcome, Outcome::Status(400..500)));
        touched.into_iter().for_each(|touch| ctx.cluster.recorder.record(Event::Touched(touch)));
        let served_by = exchange.peer.as_ref().and_then(|peer| ctx.cluster.pki.apiserver_of(peer));
        ctx.cluster.recorder.record_error_body(served_by.unwrap_or(server), &exchange);
        note(server, &exchange);
        let checked = is_as_expected(request, &exchange).then_some(()).with_context(|| {
            format!("{} from {server} gave {}: {}", call.path, exchange.outcome, brief(&shown(&exchange, ctx), 240))
        });
        unmet_or_late(checked, is_late(&exchange.outcome))
    };
    let all = (1..=request.times).flat_map(|n| servers.iter().map(move |server| (n, *server)));
    stream::iter(all).map(&ask).buffer_unordered(request.at_once as usize).try_collect().await
}

fn is_late(outcome: &Outcome) -> bool {
    match outcome {
        // The apiserver's own timeout.
        Outcome::Status(status) => *status == 504,
        Outcome::Unsent(why) | Outcome::Unknown(why) => is_timeout(why),
    }
}

/// The body, as the run's folder may have it.
pub fn shown(exchange: &Exchange, ctx: &ClusterContext) -> String {
    let (body, secrets) = (exchange.shown_body(), ctx.cluster.recorder.secrets());
    if exchange.outcome.is_success() { secrets.hide_in_answer(&body) } else { secrets.hide(&body).into_owned() }
}

fn is_as_expected(request: &Request, exchange: &Exchange) -> bool {
    let (outcome, body) = (&exchange.outcome, String::from_utf8_lossy(&exchange.body));
    let has_status = match &request.status[..] {
        [] => outcome.is_success(),
        wanted => wanted.iter().any(|status| *outcome == Outcome::Status(status.0)),
    };
    let fits = has_status
        && request.matches.iter().all(|pattern| pattern.is_in(&body))
        && !request.lacks.iter().any(|pattern| pattern.is_in(&body));
    fits || request.may_fail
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
impl Evaluate for Request {
    async fn holds(&self, ctx: &ClusterContext) -> Result<()> {
        send(self, ctx, |_, _| ()).await
    }
}
