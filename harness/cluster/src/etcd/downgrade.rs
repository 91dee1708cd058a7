//! Takes a cluster back one minor through its API, before its members change their binaries.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use etcd_client::{DowngradeOptions, StatusResponse};
use futures::future::join_all;
use serde::Deserialize;

use rollproof_agent::net::Call;
use rollproof_agent::wait::within;
use rollproof_core::component::Component;
use rollproof_core::node::NodeName;
use rollproof_core::version::{Minor, Version};
use rollproof_scenario::plan::etcd_can_leave;

use super::{CLIENT_PORT, Etcd};

const CALL: Duration = Duration::from_secs(5);

#[derive(Deserialize)]
struct Versions {
    etcdcluster: Version,
}

fn minor_of(text: &str) -> Option<Minor> {
    text.parse::<Version>().ok().map(|version| version.minor())
}

fn is_downgrading(status: &StatusResponse) -> bool {
    status.downgrade_info().is_some_and(|info| info.enabled())
}

impl Etcd {
    /// Of each voter that answers, and how many voters there are.
    async fn voters_statuses(&self) -> (Vec<(NodeName, StatusResponse)>, usize) {
        let members = self.nodes.with(Component::Etcd).into_iter().filter(|node| self.voters().contains(node));
        let asked = join_all(members.map(async |node| Some((node, self.status(node).await.ok()?)))).await;
        let voters = asked.len();
        (asked.into_iter().flatten().collect(), voters)
    }

    pub async fn check_any_answers(&self) -> Result<()> {
        ensure!(!self.voters_statuses().await.0.is_empty(), "no member answers");
        Ok(())
    }

    /// A member of 3.5 does not tell.
    pub async fn is_downgrading(&self) -> bool {
        self.voters_statuses().await.0.iter().any(|(_, status)| is_downgrading(status))
    }

    /// One attempt to make the cluster take a member of `target`. It fails until the cluster does, and returns `false` if it
    /// never will.
    pub async fn admit(&self, target: Minor) -> Result<bool> {
        let (mut newer, voters) = self.voters_statuses().await;
        ensure!(!newer.is_empty(), "no member answers");
        newer.retain(|(_, status)| minor_of(status.version()) > Some(target));
        let Some((member, status)) = newer.first() else { return Ok(true) };
        if newer.iter().any(|(_, status)| is_downgrading(status)) {
            return match newer.iter().find(|(_, status)| minor_of(status.storage_version()) != Some(target)) {
                Some((node, status)) => bail!("the storage version of {node} is still {}", status.storage_version()),
                None => Ok(true),
            };
        }
        // Also, a member that is asked for a downgrade before its cluster has a version panics.
        let current = self.cluster_version(*member).await?;
        if current <= target {
            // Once all members run a minor, the cluster's version follows within seconds.
            ensure!(newer.len() < voters, "the cluster is about to leave {current}");
            return Ok(true);
        }
        if !minor_of(status.version()).is_some_and(|minor| etcd_can_leave(minor) && minor.previous() == target) {
            return Ok(false);
        }
        self.downgrade(*member, DowngradeOptions::Enable(target.to_string())).await?;
        bail!("the downgrade has only just been enabled")
    }

    /// One attempt to bring the cluster's version up to `minor`, which all its members run.
    pub async fn raise_to(&self, minor: Minor) -> Result<()> {
        let leader = self.leader().await?;
        if self.is_downgrading().await {
            self.downgrade(leader, DowngradeOptions::Cancel).await?;
        }
        for (member, _) in self.voters_statuses().await.0 {
            let current = self.cluster_version(member).await?;
            ensure!(current >= minor, "the cluster's version on {member} is still {current}");
        }
        Ok(())
    }

    /// The leader ends it some seconds after the last member has gone back. Until then, an upgrade could not complete.
    pub async fn check_downgrade_ended(&self, minor: Minor) -> Result<()> {
        // A member of 3.5 does not tell of a downgrade, but refuses to consider another.
        self.downgrade(self.leader().await?, DowngradeOptions::Validate(minor.previous().to_string())).await
    }

    async fn downgrade(&self, member: NodeName, options: DowngradeOptions) -> Result<()> {
        within(CALL, self.client(member).await?.maintenance_client().downgrade(options)).await.map(drop)
    }

    async fn cluster_version(&self, member: NodeName) -> Result<Minor> {
        let answer =
            self.pki.etcd_client.once(&self.network.server(member, CLIENT_PORT), &Call::get("/version", CALL)).await;
        Ok(answer.json::<Versions>().context("the cluster has no version yet")?.etcdcluster.minor())
    }
}
