//! Looks up what a scenario leaves to upstream: the newest patch of a minor, and whether kubeadm's etcd can be had.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, anyhow};
use tokio::sync::Mutex;

use rollproof_core::catalogue;
use rollproof_core::text::{cause, list};
use rollproof_core::version::{Minor, Product, Version};
use rollproof_engine::image::Images;
use rollproof_scenario::Upstream;

use super::{Environment, Job};

/// Each answer holds for all the runs of a command, so that a hunt or a gate compares like with like.
#[derive(Default)]
pub struct Answers {
    patches: Mutex<BTreeMap<Minor, Result<Version, String>>>,
    /// Why it cannot be had.
    etcds: Mutex<BTreeMap<Version, Option<String>>>,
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
        let (mut upstream, mut notices) = (Upstream::default(), Vec::new());
        if !job.needs_engine() {
            return Ok((job.clone(), notices));
        }
        let images = self.images()?;
        for minor in job.needs().releases().iter().filter(|it| it.is_to_be_looked_up()).map(Version::minor) {
            let (product, answer) = (minor.product(), self.answers.newest_patch(minor, &images).await);
            upstream.patches.push(match (answer, catalogue::newest_patch(product, minor)) {
                (Ok(newest), _) => newest,
                (Err(_), Some(listed)) => {
                    notices.push(format!(
                        "{product} {minor} was taken as {listed}, since its newest patch could not be looked up."
                    ));
                    listed
                }
                (Err(why), None) => return Err(anyhow!(why)),
            });
        }
        let exact = job.with(&upstream)?;
        let (needs, mut etcds) = (exact.needs(), exact.needs().releases());
        if let Some(wanted) = &needs.node_images
            && !images.has_published(wanted).await?
        {
            let to_build = wanted.versions.iter().filter(|(_, named)| named.is_none());
            etcds.extend(to_build.map(|(version, _)| wanted.etcd_of(version)));
        }
        etcds.retain(|version| version.minor().product() == Product::Etcd && exact.scenario.cluster.follows_kubeadm());
        if let Some(why) = self.answers.missing_etcd(&etcds, &images).await {
            let (usual, kubeadms) = (catalogue::default_etcd(), list(&etcds));
            tracing::debug!("{why}");
            notices.push(format!(
                "etcd was {usual} throughout, since kubeadm's choice ({kubeadms}) could not be downloaded."
            ));
            upstream.lacks_kubeadms_etcd = true;
        }
        Ok((job.with(&upstream)?, notices))
    }
}
