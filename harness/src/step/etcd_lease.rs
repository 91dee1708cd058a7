//! Steps that grant, renew and revoke leases through one etcd member.

use std::time::Duration;

use anyhow::{Result, ensure};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::watch;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use super::open::Handle;
use super::{Act, Cue};
use crate::plan::Walk;
use crate::value::{Name, Period, Target};
use crate::yaml::At;

const TIMEOUT: Duration = Duration::from_secs(5);
const SHORTEST_PAUSE: Duration = Duration::from_millis(10);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename = "<short>", deny_unknown_fields)]
#[schemars(rename = "EtcdGrant", extend("x-short" = true))]
pub struct Grant {
    ttl: At<Period>,
    /// By default, the leader.
    node: Option<At<Target>>,
}

#[async_trait(?Send)]
impl Act for Grant {
    fn review(&self, walk: &mut Walk) {
        walk.member(self.node.as_ref());
        if self.ttl.0.is_zero() || self.ttl.0.subsec_nanos() > 0 {
            walk.refuse(self.ttl.at, "etcd counts a lease's time in whole seconds", "write one like 5s");
        }
    }

    async fn perform(&self, cue: &Cue) -> Result<()> {
        let lease = cue.cluster.grant_lease(cue.member(self.node.as_ref()).await?, self.ttl.0, TIMEOUT).await?;
        cue.keep(json!({"lease": lease}));
        Ok(())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename = "<short>", deny_unknown_fields)]
#[schemars(rename = "OfLease", extend("x-short" = true))]
pub struct OfLease {
    /// The `id` of its `etcd-grant`.
    lease: At<Name>,
    /// By default, the leader.
    node: Option<At<Target>>,
}

impl OfLease {
    fn review(&self, walk: &mut Walk) {
        walk.member(self.node.as_ref());
        walk.lease(&self.lease);
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Renew {
    #[serde(rename = "<rest>")]
    of: OfLease,
    /// Go on renewing beside the later steps, until `close`.
    every: Option<At<Period>>,
}

#[async_trait(?Send)]
impl Act for Renew {
    fn review(&self, walk: &mut Walk) {
        self.of.review(walk);
        if let Some(every) = self.every.filter(|every| every.0 < SHORTEST_PAUSE) {
            walk.refuse(every.at, "that is too often", "use at least 10ms");
        }
    }

    async fn perform(&self, cue: &Cue) -> Result<()> {
        let (cluster, lease) = (cue.cluster.clone(), cue.lease(&self.of.lease)?);
        let node = cue.member(self.of.node.as_ref()).await?;
        ensure!(cluster.renew_lease(node, lease, TIMEOUT).await?, "the lease is gone");
        let Some(Period(pause)) = self.every.map(|every| every.value) else { return Ok(()) };
        let renewals = tokio::spawn(async move {
            loop {
                sleep(pause).await;
                // A renewal that hangs must not keep the next from being tried.
                let timeout = (pause * 2).clamp(Duration::from_secs(1), TIMEOUT);
                if let Ok(false) = cluster.renew_lease(node, lease, timeout).await {
                    return;
                }
            }
        });
        let handle = Handle::Tasks { reads: watch::Sender::new(true), tasks: vec![AbortOnDropHandle::new(renewals)] };
        cue.director.open.add(cue, Vec::new(), handle);
        Ok(())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Revoke(OfLease);

#[async_trait(?Send)]
impl Act for Revoke {
    fn review(&self, walk: &mut Walk) {
        self.0.review(walk);
    }

    async fn perform(&self, cue: &Cue) -> Result<()> {
        cue.cluster.revoke_lease(cue.member(self.0.node.as_ref()).await?, cue.lease(&self.0.lease)?, TIMEOUT).await
    }
}
