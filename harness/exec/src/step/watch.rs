//! The `watch` step: watches on the Kubernetes API, which stay open.

use anyhow::{Context, Result};
use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use rollproof_agent::net::{Call, Stream};
use rollproof_cluster::recorder::Recorder;
use rollproof_core::history::Event;
use rollproof_core::node::NodeName;
use rollproof_scenario::step::watch::ApiWatch;

use super::PerformOnCluster;
use crate::context::{ClusterContext, Handle, SharedOutput};

const OPENED_AT_ONCE: usize = 16;

#[async_trait(?Send)]
impl PerformOnCluster for ApiWatch {
    async fn perform(&self, ctx: &ClusterContext) -> Result<()> {
        let to = match &self.to {
            Some(target) => ctx.node(target).await?,
            None => NodeName::Balancer,
        };
        let (client, server, reads) =
            (ctx.client_as(&self.identity).await?, ctx.cluster.network.api(to), watch::Sender::new(true));
        let open = async |n| {
            let mut path = ctx.fill(&self.path.to_string(), n)?;
            if !path.split(['?', '&']).any(|part| part.starts_with("watch=")) {
                path += if path.contains('?') { "&watch=true" } else { "?watch=true" };
            }
            let opened = client.stream(&server, self.protocol, &Call::get(&path, self.timeout.0)).await;
            let (stream, output) = (opened.with_context(|| format!("{path} from {to}"))?, SharedOutput::default());
            let reader =
                read(stream, output.clone(), reads.subscribe(), ctx.cluster.recorder.clone(), ctx.path.clone());
            anyhow::Ok((output, AbortOnDropHandle::new(tokio::spawn(reader))))
        };
        let (outputs, tasks) = stream::iter(1..=self.times).map(&open).buffered(OPENED_AT_ONCE).try_collect().await?;
        ctx.runner.background.add(ctx, outputs, Handle::Tasks { reads, tasks });
        Ok(())
    }
}

async fn read(
    mut stream: Stream,
    output: SharedOutput,
    mut reads: watch::Receiver<bool>,
    recorder: Recorder,
    step: String,
) {
    let why = loop {
        if reads.wait_for(|reads| *reads).await.is_err() {
            return;
        }
        let line = tokio::select! { biased; _ = reads.changed() => continue, line = stream.lines.next() => line };
        match line {
            Some(Ok(line)) => {
                let mut seen = output.lock();
                let is_news =
                    ["BOOKMARK", "ERROR"].iter().all(|kind| !line.starts_with(&format!("{{\"type\":\"{kind}\"")));
                seen.events += usize::from(is_news);
                seen.add(line);
            }
            Some(Err(error)) => break error.to_string(),
            None => break "the server ended it".to_owned(),
        }
    };
    recorder.record(Event::WatchEnded { step, events: output.lock().events, why: why.clone() });
    output.lock().ended = Some(why);
}
