//! Reads all of a copy: when it has been loaded, after a restart at the same version, and after the steps.

mod drain;
mod dry_runs;
mod settle;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde_json::json;

use rollproof_agent::net::Call;
use rollproof_capture::api::{Lister, Reader, TIMEOUT, escaped};
use rollproof_capture::inventory::Inventory;
use rollproof_capture::settings::is_unstable;
use rollproof_capture::{Object, metrics};
use rollproof_cluster::cluster::Cluster;
use rollproof_core::capture::{ApiResource, Unread};
use rollproof_core::history::{Event, ObjectName, Outcome, Survey, SurveyResult, Surveyed};
use rollproof_core::text::{brief, cause};

use super::admin_client::merge;
use super::simulated::{Connection, Kubelets};
use super::{Tasks, objects};
use drain::Evictions;
use dry_runs::DryRuns;

pub struct CopyObserver {
    cluster: Arc<Cluster>,
    kubelets: Arc<Kubelets>,
    /// They outlast the other observers.
    tasks: Tasks,
    /// Of the last reading.
    inventory: Inventory,
    dry_runs: DryRuns,
}

fn path_of(resource: &ApiResource, object: &ObjectName) -> String {
    format!("{}/{}", resource.path(object.namespace.as_deref()), escaped(&object.name))
}

impl CopyObserver {
    pub async fn start(cluster: &Arc<Cluster>) -> Result<Self> {
        let (tasks, inventory) =
            (Tasks::new(cluster.recorder.clone()), cluster.copied.lock().take().context("nothing was copied")?);
        let kubelets = Kubelets::start(Connection::new(cluster)?, &tasks);
        let mut this = Self { cluster: cluster.clone(), kubelets, tasks, inventory, dry_runs: DryRuns::default() };
        let failed = "the cluster did not come up: the copy cannot be read";
        objects::apply_canaries(cluster).await.context(failed)?;
        if !cluster.needs.surveys_copy {
            return settle::until_idle(cluster, this.inventory.objects()).await.context(failed).map(|()| this);
        }
        this.record(Surveyed::Loading).await.context(failed)?;
        tracing::info!(
            "{:>7} restarting it at the same version, to see what changes with no upgrade",
            cluster.recorder.now()
        );
        cluster.restart_copy().await?;
        this.record(Surveyed::Restart).await.context(failed)?;
        Ok(this)
    }

    pub async fn finish(mut self) {
        if self.cluster.needs.surveys_copy {
            tracing::info!("{:>7} reading the copy again", self.cluster.recorder.now());
            if let Err(error) = self.record(Surveyed::Steps).await {
                let survey = Survey { after: Surveyed::Steps, answer: Err(error).into() };
                self.cluster.recorder.record(Event::Survey(survey.into()));
            }
        }
    }

    async fn record(&mut self, after: Surveyed) -> Result<()> {
        let survey = Survey { after, answer: Ok(self.survey(after).await?).into() };
        self.cluster.recorder.record(Event::Survey(survey.into()));
        Ok(())
    }

    async fn survey(&mut self, after: Surveyed) -> Result<SurveyResult> {
        let connection = Connection::new(&self.cluster)?;
        let reader = Reader { server: &connection, pause: Duration::ZERO };
        let mut result = SurveyResult { version: Some(reader.version().await?), ..SurveyResult::default() };
        result.unsettled = settle::until_idle(&self.cluster, self.inventory.objects()).await.err().as_ref().map(cause);
        let (discovery, mut inventory, mut evictions) =
            (reader.discover().await?, Inventory::default(), Evictions::default());
        let mut lister = Lister::new(reader, discovery.resources);
        while let Some((resource, page)) = lister.next().await? {
            inventory.note_asked(&resource);
            let mut objects = match page {
                Ok(page) => page.items,
                Err(refused) => {
                    result
                        .unlisted
                        .push(Unread { resource: resource.to_string(), why: brief(&refused.to_string(), 300) });
                    self.read_one_by_one(reader, &resource, &mut inventory).await?;
                    continue;
                }
            };
            objects.retain(|object| !object.is_rollproofs());
            objects.iter().for_each(|object| inventory.add(&resource, object));
            match after {
                Surveyed::Loading => self.store_as_the_source_does(reader, &resource, &objects).await?,
                _ => self.dry_runs.try_all(reader, &resource, &objects, (after, &self.inventory), &mut result).await?,
            }
            if after == Surveyed::Steps && resource.is("Pod") {
                evictions.try_as_dry_runs(&connection, &objects).await?;
            }
        }
        let lapsed = std::mem::take(&mut *self.kubelets.lapsed.lock());
        result.changes = self.inventory.changes(&inventory, &lapsed);
        result.requested = metrics::deprecated_apis(&reader.text("/metrics").await?);
        if after == Surveyed::Steps && self.cluster.needs.drains_copy {
            result.drained = Some(evictions.drain(reader, &self.kubelets.names()).await?);
        }
        self.inventory = inventory;
        Ok(SurveyResult {
            objects: self.inventory.objects(),
            workloads: self.inventory.workloads(),
            rolling: self.inventory.rolling(),
            lapsed_nodes: lapsed.len(),
            served: discovery.served,
            evictions: evictions.tried,
            blocked: evictions.blocked,
            ..result
        })
    }

    /// One object that cannot be decoded fails the list of all.
    async fn read_one_by_one(
        &self,
        reader: Reader<'_>,
        resource: &Arc<ApiResource>,
        now: &mut Inventory,
    ) -> Result<()> {
        for (uid, entry) in self.inventory.of(resource) {
            let answer = reader.answer(&Call::get(path_of(resource, &entry.name), TIMEOUT)).await?;
            match answer.outcome {
                Outcome::Status(200) => now.add(resource, &answer.json()?),
                Outcome::Status(404) => {}
                Outcome::Status(400 | 500) if !answer.error_message().contains("etcdserver:") => {
                    now.note_unreadable(uid, brief(&answer.error_message(), 300));
                }
                _ => bail!("cannot read {}: {}", entry.name, answer.outcome),
            }
        }
        Ok(())
    }

    /// A capture has each object at the version that it was read at. A later release may not know an alpha or a beta
    /// that was never stored. An empty patch has the apiserver store it at its own version.
    async fn store_as_the_source_does(
        &self,
        reader: Reader<'_>,
        resource: &ApiResource,
        objects: &[serde_json::Value],
    ) -> Result<()> {
        let is_capture = self.cluster.spec.capture.as_ref().is_some_and(|path| path.0.is_dir());
        for object in objects.iter().filter(|_| is_capture && !resource.is_custom && is_unstable(&resource.version)) {
            reader.answer(&merge(&path_of(resource, &object.full_name()), &json!({}))).await?;
        }
        Ok(())
    }
}

impl Drop for CopyObserver {
    fn drop(&mut self) {
        self.tasks.abort();
    }
}
