//! Steps that grant, renew and revoke leases through one etcd member.

use std::time::Duration;

use anyhow::{Result, ensure};
use async_trait::async_trait;
use serde_json::json;
use tokio::sync::watch;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use rollproof_core::value::Period;
use rollproof_scenario::step::etcd_lease::{Grant, Renew, Revoke};

use super::Act;
use crate::context::{Cue, Handle};

const TIMEOUT: Duration = Duration::from_secs(5);

#[async_trait(?Send)]
impl Act for Grant {
    async fn perform(&self, cue: &Cue) -> Result<()> {
        let lease = cue.cluster.etcd.grant_lease(cue.member(self.node.as_ref()).await?, self.ttl.0, TIMEOUT).await?;
        cue.keep(json!({"lease": lease}));
        Ok(())
    }
}

#[async_trait(?Send)]
impl Act for Renew {
    async fn perform(&self, cue: &Cue) -> Result<()> {
        let (cluster, lease) = (cue.cluster.clone(), cue.lease(&self.of.lease)?);
        let node = cue.member(self.of.node.as_ref()).await?;
        ensure!(cluster.etcd.renew_lease(node, lease, TIMEOUT).await?, "the lease is gone");
        let Some(Period(pause)) = self.every.map(|every| every.value) else { return Ok(()) };
        let renewals = tokio::spawn(async move {
            loop {
                sleep(pause).await;
                // A renewal that hangs must not keep the next from being tried.
                let timeout = (pause * 2).clamp(Duration::from_secs(1), TIMEOUT);
                if let Ok(false) = cluster.etcd.renew_lease(node, lease, timeout).await {
                    return;
                }
            }
        });
        let handle = Handle::Tasks { reads: watch::Sender::new(true), tasks: vec![AbortOnDropHandle::new(renewals)] };
        cue.director.open.add(cue, Vec::new(), handle);
        Ok(())
    }
}

#[async_trait(?Send)]
impl Act for Revoke {
    async fn perform(&self, cue: &Cue) -> Result<()> {
        cue.cluster.etcd.revoke_lease(cue.member(self.0.node.as_ref()).await?, cue.lease(&self.0.lease)?, TIMEOUT).await
    }
}
