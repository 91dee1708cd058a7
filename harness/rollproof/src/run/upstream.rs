//! Looks up what a scenario leaves to upstream: the newest patch of a minor, and whether kubeadm's etcd can be had.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, anyhow};
use tokio::sync::Mutex;

use rollproof_cluster::binaries::Binaries;
use rollproof_core::catalogue;
use rollproof_core::text::{cause, list};
use rollproof_core::version::{Minor, Product, Version};
use rollproof_engine::image::Images;
use rollproof_scenario::plan::LocalVersions;
use rollproof_scenario::validate::Needs;
use rollproof_scenario::{Upstream, validate};

use super::{Environment, Job};

/// Each answer holds for all the runs of a command, so that a hunt or a gate compares like with like.
#[derive(Default)]
pub struct Answers {
    patches: Mutex<BTreeMap<Minor, Result<Version, String>>>,
    /// Why it cannot be had.
    etcds: Mutex<BTreeMap<Version, Option<String>>>,
    /// `test` and `hunt` show no run's notices.
    said: Mutex<BTreeSet<String>>,
}

impl Answers {
    async fn newest_patch(&self, minor: Minor, images: &Images) -> Result<Version, String> {
        let mut known = self.patches.lock().await;
        let answer = match known.get(&minor) {
            Some(answer) => answer.clone(),
            None => images.newest_patch(minor).await.map_err(|error| format!("{error:#}")),
        };
        known.entry(minor).or_insert(answer).clone()
    }

    async fn with_patches(&self, job: &Job, images: &Images, notices: &mut Vec<String>) -> Result<Upstream> {
        let mut upstream = job.choice.upstream.clone();
        for minor in job.needs().releases().iter().filter(|it| it.is_to_be_looked_up()).map(Version::minor) {
            let (product, answer) = (minor.product(), self.newest_patch(minor, images).await);
            upstream.patches.push(match (answer, catalogue::newest_patch(product, minor)) {
                (Ok(newest), _) => newest,
                (Err(_), Some(listed)) => {
                    notices.push(format!("{product} {minor} was taken as {listed}, since it could not be looked up."));
                    listed
                }
                (Err(why), None) => return Err(anyhow!(why)),
            });
        }
        Ok(upstream)
    }

    /// The etcds that a run would download, and why one of them cannot be had.
    async fn kubeadms_missing_etcd(&self, needs: &Needs, images: &Images) -> Option<(BTreeSet<Version>, String)> {
        let mut etcds = needs.releases();
        etcds.retain(|version| version.minor().product() == Product::Etcd);
        if let Some(why) = self.missing_etcd(&etcds, images).await {
            return Some((etcds, why));
        }
        let wanted = needs.node_images.as_ref()?;
        etcds.extend(wanted.unnamed().map(|version| wanted.etcd_of(version)));
        let why = self.missing_etcd(&etcds, images).await?;
        // A published image has its etcd in it.
        images.obtain_published(wanted).await.err().map(|_| (etcds, why))
    }

    /// The first of `versions` that cannot be had, and why.
    pub async fn missing_etcd(&self, versions: &BTreeSet<Version>, images: &Images) -> Option<String> {
        let mut known = self.etcds.lock().await;
        for version in versions.iter().filter(|version| version.minor().product() == Product::Etcd) {
            if !known.contains_key(version) {
                known.insert(version.clone(), images.check_etcd(version).await.err().map(|error| cause(&error)));
            }
            if let Some(Some(why)) = known.get(version) {
                return Some(format!("etcd {version} cannot be had: {why}"));
            }
        }
        None
    }
}

impl Environment {
    /// `job` as it will run, with every version exact, and what must be said beside its verdict.
    pub async fn look_up(&self, job: &Job) -> Result<(Job, Vec<String>)> {
        let mut notices = Vec::new();
        if !job.needs_engine() {
            return Ok((job.clone(), notices));
        }
        let images = self.images()?;
        // What is wrong with a build is the run's to report.
        let local = self.own_versions(job, &images).await.unwrap_or_default();
        let ask = async {
            let upstream = self.answers.with_patches(job, &images, &mut notices).await?;
            let exact = job.with(&upstream)?;
            // A repeat on another etcd would be none, so there the download fails instead.
            if !exact.scenario.cluster.follows_kubeadm() || job.is_repeat {
                return Ok(exact);
            }
            let needs = validate(&exact.scenario, &local).needs;
            let Some((kubeadms, why)) = self.answers.kubeadms_missing_etcd(&needs, &images).await else {
                return Ok(exact);
            };
            let (usual, kubeadms) = (catalogue::default_etcd(), list(kubeadms));
            notices.push(format!(
                "etcd was {usual} throughout, since kubeadm's choice ({kubeadms}) could not be downloaded."
            ));
            let instead = job.with(&Upstream { lacks_kubeadms_etcd: true, ..upstream });
            instead.map_err(|_| anyhow!("{why}; {usual} will not do instead"))
        };
        // An interrupted run is recorded as such before it needs a version.
        let looked_up = self.interrupt.run_until_cancelled(ask).await.unwrap_or_else(|| Ok(job.clone()))?;
        let mut said = self.answers.said.lock().await;
        notices.iter().filter(|notice| said.insert(notice.to_string())).for_each(|notice| tracing::warn!("{notice}"));
        Ok((looked_up, notices))
    }

    /// What the user's own builds report, since kubeadm's etcd goes by that.
    async fn own_versions(&self, job: &Job, images: &Images) -> Result<LocalVersions> {
        let mut needs = job.needs();
        needs.builds.retain(|(_, build)| build.release().is_none());
        if needs.builds.is_empty() || !job.scenario.cluster.follows_kubeadm() {
            return Ok(LocalVersions::default());
        }
        let (packages, programs) = (Binaries::packages(&needs), BTreeSet::new());
        let prepared =
            self.in_sandbox(async |sandbox| images.prepare(&packages, &programs, &sandbox.ownership()).await).await?;
        Binaries::new(prepared, BTreeMap::new()).local_versions(&needs.builds)
    }
}
