//! Steps that open watches on one etcd member, and ask them for progress.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use rollproof_core::value::{Name, Revision, Target};
use rollproof_core::yaml::At;

use super::StepSettings;
use crate::validate::{Leaves, Walk};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename = "<short>", rename_all = "camelCase", deny_unknown_fields)]
#[schemars(rename = "EtcdWatch", extend("x-short" = true))]
pub struct EtcdWatch {
    pub key: String,
    #[serde(default)]
    pub prefix: bool,
    /// By default, the leader.
    pub node: Option<At<Target>>,
    /// The first to deliver. By default, the next.
    pub revision: Option<At<Revision>>,
    /// An earlier watch, whose stream it shares.
    pub stream: Option<At<Name>>,
    /// Ask for a progress mark at the server's own interval.
    #[serde(default)]
    pub progress_notify: bool,
    /// Ask the member to end the stream when it has no leader.
    #[serde(default)]
    pub require_leader: bool,
}

fn review_watch_id(id: &At<Name>, walk: &mut Walk) {
    walk.step_id(id, id.at, "`etcd-watch`", |step| step.leaves == Leaves::EtcdWatch);
}

impl StepSettings for EtcdWatch {
    fn leaves(&self) -> Leaves {
        Leaves::EtcdWatch
    }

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
}

/// The `id` of a watch on the stream that is asked. etcd need not answer, so the step does not wait.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct EtcdProgress(pub At<Name>);

impl StepSettings for EtcdProgress {
    fn review(&self, walk: &mut Walk) {
        review_watch_id(&self.0, walk);
    }
}
