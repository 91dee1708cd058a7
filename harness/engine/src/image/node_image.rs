//! Finds the image of a `kind` or `k3s` node for each version.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use futures::future::{join_all, try_join_all};

use rollproof_core::text::list;
use rollproof_core::value::{Distribution, NodeImages};
use rollproof_core::version::Version;

use super::base::{Recipe, has_image};
use super::checksum::short_digest;
use super::helper::Helper;
use super::volume::{BinaryVolume, CacheEntry};
use super::{Images, Runnable, kind, program};
use crate::docker::Ownership;

#[derive(Clone, Debug)]
pub struct NodeImage {
    pub name: String,
    pub id: String,
    pub bundle: UpgradeBundle,
}

/// What a running node needs to become an image's version. Of kind, that is `kubeadm`, `kubelet`, `kubectl` and
/// `images.tar`. Of k3s, it is `bin`.
#[derive(Clone, Debug)]
pub struct UpgradeBundle {
    pub volume: BinaryVolume,
    /// If it is not the one that kubeadm asks for.
    pub etcd_tag: Option<String>,
    pub has_dns: bool,
}

impl Images {
    /// The first image that a run needs, and that can neither be found nor built. Pulls nothing.
    pub async fn missing(&self, wanted: &NodeImages) -> Result<Option<String>> {
        for name in wanted.names(|version| wanted.published(version)) {
            if !wanted.distribution.can_be_built() && !has_image(&self.docker, &name).await? {
                return Ok(Some(name));
            }
        }
        Ok(None)
    }

    /// Fails unless the engine has the published images, or can pull them.
    pub async fn obtain_published(&self, wanted: &NodeImages) -> Result<()> {
        let names = wanted.names(|version| wanted.published(version));
        join_all(names.iter().map(|name| program::image(&self.docker, &self.progress, name)))
            .await
            .into_iter()
            .try_for_each(|it| it.map(drop))
    }

    async fn has_all(&self, names: &[String]) -> Result<bool> {
        Ok(try_join_all(names.iter().map(|name| has_image(&self.docker, name))).await?.iter().all(|has| *has))
    }

    /// It tells `notice` where an image is not what the scenario might expect.
    pub async fn node_images(
        &self,
        wanted: &NodeImages,
        ownership: &Ownership,
        notice: impl Fn(String),
    ) -> Result<BTreeMap<Version, NodeImage>> {
        let (mut images, _lock) = (BTreeMap::new(), self.cache.lock_shared().await?);
        for (version, name) in wanted.versions.keys().zip(self.choose(wanted, ownership, &notice).await?) {
            let Runnable::Image { id, .. } = program::image(&self.docker, &self.progress, &name).await? else {
                bail!("{name} is no image");
            };
            let made = self.bundle(wanted.distribution, version, &id, ownership).await;
            let kind = wanted.distribution.name();
            let bundle = made.with_context(|| format!("cannot use {name} as a {kind} node of {version}"))?;
            let has_etcd = |etcd: &&Version| bundle.etcd_tag == Some(format!("{etcd}-0"));
            if let Some(etcd) =
                wanted.etcd.as_ref().filter(|etcd| wanted.distribution.can_be_built() && !has_etcd(etcd))
            {
                notice(format!("{name} brings its own etcd, so {etcd} is not used."));
            }
            images.insert(version.clone(), NodeImage { name, id, bundle });
        }
        Ok(images)
    }

    /// Published images or our own, and never some of each: a node of one kind cannot take the other's pods.
    async fn choose(&self, wanted: &NodeImages, ownership: &Ownership, notice: impl Fn(String)) -> Result<Vec<String>> {
        let published = wanted.names(|version| wanted.published(version));
        let built_here = wanted.names(|version| kind::name(version, &wanted.etcd_of(version)));
        let must_build = wanted.must_be_built();
        if !wanted.distribution.can_be_built() || (!must_build && self.has_all(&published).await?) {
            return Ok(published);
        }
        if !must_build && !self.has_all(&built_here).await? {
            match self.obtain_published(wanted).await {
                Ok(()) => return Ok(published),
                Err(error) => tracing::warn!("building node images instead: {error:#}"),
            }
        }
        for version in wanted.unnamed() {
            self.build_kind_image(version, &wanted.etcd_of(version), ownership).await?;
        }
        let replaced = list(wanted.unnamed().map(|version| wanted.published(version)));
        notice(format!("The nodes ran images that rollproof built, in place of {replaced}."));
        Ok(built_here)
    }

    async fn bundle(
        &self,
        distribution: Distribution,
        version: &Version,
        image: &str,
        ownership: &Ownership,
    ) -> Result<UpgradeBundle> {
        let script = distribution.bundle_script();
        let entry = CacheEntry::new(format!("{}-{version}", distribution.name()), &short_digest([image, script]));
        let base = self.image(Recipe::BASE).ensure().await?;
        let helper = Helper::create(&self.docker, &base, ownership, vec![entry.clone()]).await?;
        let _lock = self.cache.lock(&entry.lock_name()).await?;
        let command = ["sh", "-c", script, "sh", &entry.volume.mount].map(String::from).into();
        let contents = helper.fill_from(image, &entry, command).await?;
        helper.prune_family_of(&entry).await;
        let mut lines = contents.lines();
        let found: Version = lines.next().unwrap_or_default().parse().context("its version is unreadable")?;
        ensure!(found == *version, "it has Kubernetes {found}");
        let etcd_tag = lines.next().filter(|tag| !tag.is_empty()).map(str::to_owned);
        Ok(UpgradeBundle { volume: entry.volume, etcd_tag, has_dns: lines.any(|name| name.contains("/coredns")) })
    }
}
