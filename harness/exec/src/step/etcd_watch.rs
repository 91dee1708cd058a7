//! Steps that open watches on one etcd member, and ask them for progress.

use std::rc::Rc;

use anyhow::Result;
use async_trait::async_trait;

use rollproof_cluster::etcd::{WatchRequest, WatchStream};
use rollproof_core::history::{EtcdNews, Keys};
use rollproof_scenario::step::etcd_watch::{EtcdProgress, EtcdWatch};

use super::PerformOnCluster;
use crate::context::{ClusterContext, Handle, SharedOutput};

fn note(output: &SharedOutput, news: &EtcdNews) {
    let mut seen = output.lock();
    match news {
        EtcdNews::Delivered(changes) => {
            seen.events += changes.len();
            changes.iter().for_each(|change| seen.add(change.to_string()));
        }
        EtcdNews::Progress(revision) => seen.add(format!("progress @{revision}")),
        EtcdNews::Compacted(oldest) => {
            seen.add(format!("compacted @{oldest}"));
            seen.ended = Some("it was cancelled as compacted".into());
        }
        EtcdNews::Ended(why) => seen.ended = Some(why.clone()),
        EtcdNews::Opened { .. } | EtcdNews::Reading(_) => {}
    }
}

#[async_trait(?Send)]
impl PerformOnCluster for EtcdWatch {
    async fn perform(&self, ctx: &ClusterContext) -> Result<()> {
        let output = SharedOutput::default();
        let shared = output.clone();
        let request = WatchRequest {
            keys: Keys { key: ctx.fill(&self.key, 1)?, prefix: self.prefix },
            revision: self.revision.as_ref().map(|revision| ctx.revision(revision)).transpose()?,
            progress: self.progress_notify,
            listener: Box::new(move |news| note(&shared, news)),
        };
        let (stream, id) = match &self.stream {
            Some(first) => {
                let stream = ctx.runner.background.etcd_stream(first)?;
                ctx.acts_on(&[stream.node]);
                (stream.clone(), stream.add(&ctx.cluster.etcd, request).await?)
            }
            None => {
                let node = ctx.member(self.node.as_ref()).await?;
                let (stream, id) = WatchStream::open(&ctx.cluster.etcd, node, self.require_leader, request).await?;
                (Rc::new(stream), id)
            }
        };
        ctx.runner.background.add(ctx, vec![output], Handle::Etcd(stream, id));
        Ok(())
    }
}

#[async_trait(?Send)]
impl PerformOnCluster for EtcdProgress {
    async fn perform(&self, ctx: &ClusterContext) -> Result<()> {
        ctx.runner.background.etcd_stream(&self.0)?.ask_for_progress()
    }
}
