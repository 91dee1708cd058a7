//! Observers of Kubernetes objects that ought to stay as they are.

pub mod agreement;
pub mod census;
pub mod workloads;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use async_trait::async_trait;
use futures::future::try_join_all;
use http::header::ACCEPT;
use kube::api::ObjectMeta;
use serde::Deserialize;
use serde_json::Value;
use tokio::time::sleep;

use rollproof_agent::net::Call;
use rollproof_cluster::api::objects;
use rollproof_cluster::cluster::Cluster;
use rollproof_core::history::{Event, Inspection};
use rollproof_core::yaml;

use super::admin_client::{AdminClient, get};
use super::api::NAMESPACE;

/// How long a controller gets for its piece of work in one round.
const WORK: Duration = Duration::from_secs(2);
/// The pause between seeing a controller work and reading what else it has done.
const SETTLE: Duration = Duration::from_secs(1);
const POLL: Duration = Duration::from_millis(200);

#[async_trait]
trait ObjectCheck {
    type Finding;

    /// Gives the controller that could do the harm some work, and returns what is needed to see it done.
    async fn give_work(&self, admin: &mut AdminClient, round: u32) -> Result<Vec<PendingWork>>;

    async fn read(&self, admin: &mut AdminClient) -> Result<Self::Finding>;
}

enum PendingWork {
    ObservedGeneration { path: String, generation: i64 },
    GarbageCollection { path: String },
}

impl PendingWork {
    async fn is_done(&self, admin: &mut AdminClient) -> Result<bool> {
        let (Self::ObservedGeneration { path, .. } | Self::GarbageCollection { path }) = self;
        let answer = admin.send(&get(path)).await?;
        Ok(match self {
            Self::ObservedGeneration { generation, .. } => {
                answer.json::<Value>()?["status"]["observedGeneration"].as_i64() >= Some(*generation)
            }
            Self::GarbageCollection { .. } => answer.has_status(404),
        })
    }
}

/// A new controller that has yet to lead has harmed nothing, so each reading says when one was last seen at work.
async fn run_checks<I: ObjectCheck>(check: I, mut admin: AdminClient, event: fn(Inspection<I::Finding>) -> Event) {
    let (recorder, mut worked_since) = (admin.access.recorder().clone(), None);
    for round in 1.. {
        let given = recorder.now();
        let mut pending = check.give_work(&mut admin, round).await.unwrap_or_default();
        while let Some(work) = pending.last().filter(|_| recorder.now() - given < WORK) {
            if !work.is_done(&mut admin).await.unwrap_or(false) {
                recorder.sleep(POLL).await;
            } else if pending.pop().is_some() && pending.is_empty() {
                worked_since = Some(given);
            }
        }
        recorder.sleep(SETTLE).await;
        let (sent, answer) = (recorder.now(), check.read(&mut admin).await.into());
        recorder.record(event(Inspection { sent, worked_since, answer }));
    }
}

/// Returns once the workloads' controllers and the garbage collector have done some new work. It needs the canaries.
pub async fn await_controllers(cluster: &Arc<Cluster>, round: u32) -> Result<()> {
    let admin = &mut AdminClient::new(cluster.clone());
    let mut pending = workloads::Workloads(cluster.clone()).give_work(admin, round).await?;
    pending.extend(census::Objects(cluster.clone()).give_work(admin, round).await?);
    for work in pending {
        while !work.is_done(admin).await? {
            sleep(POLL).await;
        }
    }
    Ok(())
}

pub async fn apply_canaries(cluster: &Cluster) -> Result<()> {
    apply_fixtures(cluster, include_str!("canaries.yaml")).await?;
    cluster.admin.applied.lock().retain(|applied| applied.object.namespace.as_deref() != Some(NAMESPACE));
    Ok(())
}

#[derive(Deserialize)]
struct Listed<T> {
    items: Option<Vec<T>>,
}

#[derive(Deserialize)]
struct PartialObject {
    metadata: ObjectMeta,
}

fn metadata_only(call: Call) -> Call {
    call.with_header(ACCEPT, "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1")
}

/// Applies each list of manifests after the one before it.
async fn apply_fixtures(cluster: &Cluster, manifests: &str) -> Result<()> {
    for batch in yaml::documents(manifests)? {
        let batch = batch.as_array().context("a batch is no list")?;
        try_join_all(batch.iter().map(|manifest| objects::apply(&cluster.admin, manifest))).await?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    #[test]
    fn fixtures_are_lists_of_manifests() {
        for manifests in [include_str!("census.yaml"), include_str!("workloads.yaml")] {
            for batch in rollproof_core::yaml::documents(manifests).unwrap() {
                assert!(batch.as_array().unwrap().iter().all(|manifest| manifest["metadata"]["name"].is_string()));
            }
        }
    }
}
