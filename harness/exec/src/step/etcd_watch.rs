//! Steps that open watches on one etcd member, and ask them for progress.

use std::rc::Rc;

use anyhow::Result;
use async_trait::async_trait;

use rollproof_cluster::etcd::{WatchStream, WatchWish};
use rollproof_core::history::{EtcdNews, Keys};
use rollproof_scenario::step::etcd_watch::{EtcdProgress, EtcdWatch};

use super::Act;
use crate::context::{Cue, Handle, Tap};

fn note(tap: &Tap, news: &EtcdNews) {
    let mut seen = tap.lock();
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
impl Act for EtcdWatch {
    async fn perform(&self, cue: &Cue) -> Result<()> {
        let tap = Tap::default();
        let own = tap.clone();
        let wish = WatchWish {
            keys: Keys { key: cue.fill(&self.key, 1)?, prefix: self.prefix },
            revision: self.revision.as_ref().map(|revision| cue.revision(revision)).transpose()?,
            progress: self.progress_notify,
            listener: Box::new(move |news| note(&own, news)),
        };
        let (stream, id) = match &self.stream {
            Some(first) => {
                let stream = cue.director.open.etcd_stream(first)?;
                cue.acts_on(&[stream.node]);
                (stream.clone(), stream.add(&cue.cluster.etcd, wish).await?)
            }
            None => {
                let node = cue.member(self.node.as_ref()).await?;
                let (stream, id) = WatchStream::open(&cue.cluster.etcd, node, self.require_leader, wish).await?;
                (Rc::new(stream), id)
            }
        };
        cue.director.open.add(cue, vec![tap], Handle::Etcd(stream, id));
        Ok(())
    }
}

#[async_trait(?Send)]
impl Act for EtcdProgress {
    async fn perform(&self, cue: &Cue) -> Result<()> {
        cue.director.open.etcd_stream(&self.0)?.ask_for_progress()
    }
}
