//! Steps that open watches on one etcd member, and ask them for progress.

use std::rc::Rc;

use anyhow::Result;
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::open::{Handle, Tap};
use super::{Act, Action, Cue};
use crate::cluster::{WatchStream, WatchWish};
use crate::history::{EtcdNews, Keys};
use crate::plan::Walk;
use crate::value::{Name, Revision, Target};
use crate::yaml::At;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename = "<short>", rename_all = "camelCase", deny_unknown_fields)]
#[schemars(rename = "EtcdWatch", extend("x-short" = true))]
pub struct EtcdWatch {
    key: String,
    #[serde(default)]
    prefix: bool,
    /// By default, the leader.
    node: Option<At<Target>>,
    /// The first to deliver. By default, the next.
    revision: Option<At<Revision>>,
    /// An earlier watch, whose stream it shares.
    stream: Option<At<Name>>,
    /// Ask for a progress mark at the server's own interval.
    #[serde(default)]
    progress_notify: bool,
    /// Ask the member to end the stream when it has no leader.
    #[serde(default)]
    require_leader: bool,
}

fn review_watch_id(id: &At<Name>, walk: &mut Walk) {
    walk.step_id(id, id.at, "`etcd-watch`", |step| matches!(step.action, Action::EtcdWatch(_)));
}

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
    fn review(&self, walk: &mut Walk) {
        walk.member(self.node.as_ref());
        walk.revision(self.revision.as_ref());
        walk.etcd_key(&self.key, self.prefix);
        if let Some(stream) = &self.stream {
            review_watch_id(stream, walk);
            if self.node.is_some() || self.require_leader {
                walk.refuse(
                    stream.at,
                    "`node` and `requireLeader` belong to the stream",
                    "set them on its first watch",
                );
            }
        }
    }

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
                (stream.clone(), stream.add(&cue.cluster, wish).await?)
            }
            None => {
                let node = cue.member(self.node.as_ref()).await?;
                let (stream, id) = WatchStream::open(&cue.cluster, node, self.require_leader, wish).await?;
                (Rc::new(stream), id)
            }
        };
        cue.director.open.add(cue, vec![tap], Handle::Etcd(stream, id));
        Ok(())
    }
}

/// The `id` of a watch on the stream that is asked. etcd need not answer, so the step does not wait.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct EtcdProgress(At<Name>);

#[async_trait(?Send)]
impl Act for EtcdProgress {
    fn review(&self, walk: &mut Walk) {
        review_watch_id(&self.0, walk);
    }

    async fn perform(&self, cue: &Cue) -> Result<()> {
        cue.director.open.etcd_stream(&self.0)?.ask_for_progress()
    }
}
