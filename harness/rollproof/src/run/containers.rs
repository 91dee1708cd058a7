//! A run on a cluster of rollproof's own: its components are fetched, and its containers made and removed.

use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, bail};

use rollproof_cluster::binaries::Binaries;
use rollproof_cluster::cluster::Cluster;
use rollproof_cluster::drivers;
use rollproof_cluster::logs::Logs;
use rollproof_core::history::{Ending, Event, Stage};
use rollproof_core::text::list;
use rollproof_engine::docker::{Sandbox, Traffic};
use rollproof_engine::image::{Cache, RunImages, cache_dir};
use rollproof_exec::context::RolloutPerformer;
use rollproof_exec::observe::Observed;
use rollproof_exec::rollout::{PlannedRollouts, ProviderRollouts};
use rollproof_scenario::driver::RolloutBy;
use rollproof_scenario::plan::LocalVersions;
use rollproof_scenario::validate;
use rollproof_scenario::validate::Needs;

use super::concurrency::{Demand, Resources};
use super::execute::Run;
use super::{kept, providers};

pub struct ContainerRun<'a> {
    run: &'a Run<'a>,
    sandbox: Arc<Sandbox>,
    cluster: OnceLock<Arc<Cluster>>,
}

impl<'a> ContainerRun<'a> {
    pub fn new(run: &'a Run<'a>) -> Result<Self> {
        Ok(Self {
            run,
            sandbox: Sandbox::new(run.environment.engine()?.clone(), run.id.clone()),
            cluster: OnceLock::new(),
        })
    }

    pub async fn perform(&self) -> Result<Ending> {
        self.run.enter(Stage::Preparing);
        let (binaries, needs, local) = self.prepare().await?;
        self.wait_for_room().await?;
        self.run.enter(Stage::Booting);
        self.sandbox.open(if needs.node_images.is_some() { Traffic::NodesAndPods } else { Traffic::Nodes }).await?;
        let spec = self.run.job.scenario.cluster.value.clone();
        let logs = Logs::new(self.run.folder.path().to_owned(), self.run.recorder.secrets().clone());
        let driver = drivers::named(spec.driver).context("this driver makes no nodes")?;
        let cluster = Arc::new(Cluster::new(
            driver,
            spec,
            needs,
            self.sandbox.clone(),
            binaries,
            self.run.recorder.clone(),
            logs,
        )?);
        let cluster = self.cluster.get_or_init(|| cluster);
        cluster.connect().await?;
        let rollouts: Box<dyn RolloutPerformer> = match cluster.spec.driver.row().rollout_by {
            RolloutBy::Provider => Box::new(ProviderRollouts),
            _ => Box::new(PlannedRollouts(local)),
        };
        tokio::select! {
            biased;
            error = cluster.aborted() => Err(error),
            never = cluster.serve() => match never {},
            result = self.run.execute(Observed::of_cluster(cluster), rollouts, cluster.boot()) => result,
        }
    }

    async fn wait_for_room(&self) -> Result<()> {
        let Run { environment, job, claim, .. } = self.run;
        let (cache, room) = (Cache::at(cache_dir()?), Resources::of(environment.engine()?));
        claim.replace(Some(environment.concurrency.acquire(&cache, room, Demand::of(&job.scenario)).await?));
        Ok(())
    }

    async fn prepare(&self) -> Result<(Binaries, Needs, LocalVersions)> {
        let mut local = LocalVersions::default();
        loop {
            // A user's own build shows its version only once it has run, and that can change the way to it.
            let mut planned = validate(&self.run.job.scenario, &local);
            if !planned.problems.is_empty() {
                bail!(
                    "with the versions that your own builds report, {}",
                    list(planned.problems.iter().map(|problem| &problem.message))
                );
            }
            for later in self.run.later {
                planned.needs.add_for_faults(later.needs());
            }
            if let Some(minor) = planned.needs.releases().iter().find(|version| version.is_to_be_looked_up()) {
                bail!(
                    "the way to the version that your own build reports passes {minor}\n  help: add `via: [{minor}]`"
                );
            }
            if let Some(lack) = self.run.environment.lack_for(&planned.needs, &local, &self.sandbox).await? {
                bail!("this host cannot run the scenario: {}\n  help: {}", lack.why, lack.remedy);
            }
            let (packages, ownership) = (Binaries::packages(&planned.needs), self.sandbox.ownership());
            let (images, mut node_images) = (self.run.environment.images()?, Default::default());
            if let Some(wanted) = &planned.needs.node_images {
                node_images =
                    images.node_images(wanted, &ownership, |it| self.run.recorder.record(Event::Notice(it))).await?;
            }
            let providers = providers::read(self.run.job, &images).await?;
            let mut programs = planned.needs.programs.clone();
            programs.extend(providers.values().flat_map(|release| release.programs()));
            let prepared = images.prepare(&packages, &programs, &ownership).await?;
            let binaries = Binaries::new(RunImages { node_images, ..prepared }, providers);
            let reported = binaries.local_versions(&planned.needs.builds)?;
            if reported.0.keys().all(|build| local.0.contains_key(build)) {
                for item in &binaries.images().items {
                    self.run
                        .recorder
                        .record(Event::Sourced { version: item.version.clone(), origin: item.origin.clone() });
                }
                for (version, image) in &binaries.images().node_images {
                    self.run.recorder.record(Event::Sourced { version: version.clone(), origin: image.name.clone() });
                }
                for version in planned.needs.providers.iter().filter_map(|build| build.0.release().cloned()) {
                    self.run.recorder.record(Event::Sourced { origin: format!("Cluster API {version}"), version });
                }
                return Ok((binaries, planned.needs, local));
            }
            local.0.extend(reported.0);
        }
    }

    pub async fn tear_down(&self) -> Result<Option<String>> {
        let (cluster, keep) = (self.cluster.get(), self.run.environment.keeps() || self.run.is_paused.get());
        if let Some(cluster) = cluster {
            cluster.nodes.release(keep).await;
        }
        match cluster.filter(|_| keep) {
            Some(cluster) => {
                if let Err(error) = self.sandbox.keep().await {
                    tracing::warn!("`clean` will not spare this cluster: {error:#}");
                }
                kept::instructions(&self.run.id, cluster, &self.sandbox, &self.run.environment.images()?)
                    .await
                    .map(Some)
            }
            None => self.sandbox.remove().await.map(|()| None),
        }
    }
}
