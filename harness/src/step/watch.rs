//! The `watch` step: watches on the Kubernetes API, which stay open.

use anyhow::{Context, Result};
use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use super::open::{Handle, Tap};
use super::{Act, Cue};
use crate::history::{Event, Protocol, Recorder};
use crate::net::{Call, Stream};
use crate::node::NodeName;
use crate::plan::Walk;
use crate::value::{Identity, Period, Target, UrlPath};
use crate::yaml::At;

/// Each has a connection of its own.
const MOST: u32 = 1000;
const OPENED_AT_ONCE: usize = 16;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename = "<short>", deny_unknown_fields)]
#[schemars(rename = "ApiWatch", extend("x-short" = true))]
pub struct ApiWatch {
    /// Of a collection. `watch=true` is added.
    path: UrlPath,
    /// By default, the balancer.
    to: Option<At<Target>>,
    #[serde(default, rename = "as")]
    identity: Identity,
    #[serde(default = "http2")]
    protocol: Protocol,
    #[serde(default = "crate::value::one")]
    times: u32,
    /// For the answer to begin.
    #[serde(default = "Period::of_secs::<10>", deserialize_with = "Period::positive")]
    timeout: Period,
}

fn http2() -> Protocol {
    Protocol::Http2
}

#[async_trait(?Send)]
impl Act for ApiWatch {
    fn review(&self, walk: &mut Walk) {
        walk.kubernetes();
        self.to.iter().for_each(|target| walk.one_target(target));
        walk.api_servers(self.to.as_slice());
        walk.identity(&self.identity);
        walk.references(&self.path.to_string());
        walk.count("times", self.times, MOST);
    }

    async fn perform(&self, cue: &Cue) -> Result<()> {
        let to = match &self.to {
            Some(target) => cue.node(target).await?,
            None => NodeName::Balancer,
        };
        let (client, server, reads) =
            (cue.client_as(&self.identity).await?, cue.cluster.api(to), watch::Sender::new(true));
        let open = async |n| {
            let mut path = cue.fill(&self.path.to_string(), n)?;
            if !path.split(['?', '&']).any(|part| part.starts_with("watch=")) {
                path += if path.contains('?') { "&watch=true" } else { "?watch=true" };
            }
            let opened = client.stream(&server, self.protocol, &Call::get(&path, self.timeout.0)).await;
            let (stream, tap) = (opened.with_context(|| format!("{path} from {to}"))?, Tap::default());
            let reader = read(stream, tap.clone(), reads.subscribe(), cue.cluster.recorder.clone(), cue.path.clone());
            anyhow::Ok((tap, AbortOnDropHandle::new(tokio::spawn(reader))))
        };
        let (taps, tasks) = stream::iter(1..=self.times).map(&open).buffered(OPENED_AT_ONCE).try_collect().await?;
        cue.director.open.add(cue, taps, Handle::Tasks { reads, tasks });
        Ok(())
    }
}

async fn read(mut stream: Stream, tap: Tap, mut reads: watch::Receiver<bool>, recorder: Recorder, step: String) {
    let why = loop {
        if reads.wait_for(|reads| *reads).await.is_err() {
            return;
        }
        let line = tokio::select! { biased; _ = reads.changed() => continue, line = stream.lines.next() => line };
        match line {
            Some(Ok(line)) => {
                let mut seen = tap.lock();
                let is_news =
                    ["BOOKMARK", "ERROR"].iter().all(|kind| !line.starts_with(&format!("{{\"type\":\"{kind}\"")));
                seen.events += usize::from(is_news);
                seen.add(line);
            }
            Some(Err(error)) => break error.to_string(),
            None => break "the server ended it".to_owned(),
        }
    };
    recorder.record(Event::WatchEnded { step, events: tap.lock().events, why: why.clone() });
    tap.lock().ended = Some(why);
}
