//! Builds a kind node image from the catalogue's components, by the recipe in `images/kind`.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use bollard::models::{ContainerConfig, ContainerCreateBody, HostConfig, Mount, MountType};
use bollard::query_parameters::{
    CommitContainerOptions, CreateContainerOptionsBuilder, RemoveContainerOptions, UploadToContainerOptions,
};
use bollard::{Docker, body_full};

use rollproof_core::catalogue;
use rollproof_core::version::{Build, Version};

use super::base::{Recipe, has_image};
use super::checksum::short_digest;
use super::helper::run_to_end;
use super::upload::Contents;
use super::{CachedBuild, ENGINE_DEADLINE, Images, Package};
use crate::docker::Ownership;

macro_rules! recipe {
    ($($folder:literal / $name:literal),*) => {
        [$(($name, include_str!(concat!("../../../../images/", $folder, "/", $name)))),*]
    };
}

const FILES: [(&str, &str); 7] = recipe!(
    "kind" / "build.sh",
    "kind" / "containerd.toml",
    "kind" / "entrypoint.sh",
    "kind" / "kubelet.service",
    "kind" / "network.yaml",
    "node" / "image.sh",
    "node" / "prepare.sh"
);

pub const REPOSITORY: &str = "rollproof-kind-node";

pub fn name(kubernetes: &Version, etcd: &Version) -> String {
    let (base, etcd) = (Recipe::KIND.name(), etcd.to_string());
    let digest = short_digest(FILES.iter().map(|(_, text)| *text).chain([base.as_str(), &etcd]));
    format!("{REPOSITORY}:v{kubernetes}-{digest}")
}

impl Images {
    /// Returns its name.
    pub async fn build_kind_image(
        &self,
        kubernetes: &Version,
        etcd: &Version,
        ownership: &Ownership,
    ) -> Result<String> {
        catalogue::check_kubeadm_starts(kubernetes, etcd).map_err(anyhow::Error::msg)?;
        let (name, containerd) = (name(kubernetes, etcd), catalogue::containerd_for(kubernetes));
        let _lock = self.cache.lock(&format!("kind-node-{kubernetes}")).await?;
        if has_image(&self.docker, &name).await? {
            return Ok(name);
        }
        let packages = [Package::ControlPlane, Package::Node, Package::Kubectl].map(|package| (package, kubernetes));
        let wanted = packages
            .into_iter()
            .chain([(Package::Etcd, etcd)])
            .chain(containerd.iter().map(|it| (Package::Containerd, it)));
        let wanted = wanted.map(|(package, version)| (package, Build::Release(version.clone()))).collect();
        let items = self.prepare(&wanted, &BTreeSet::new(), ownership).await?.items;
        let body = builder(self.image(Recipe::KIND).ensure().await?, [kubernetes, etcd], &items);
        let _spinner = self.progress.spinner(format!("building the image {name} (needed only once)"));
        // It goes on to its end even if the run does not, since no label leads the sweep to its container.
        let built = ownership.creations.spawn(build(self.docker.clone(), body, name.clone())).await?;
        built.with_context(|| format!("cannot build the image {name}")).map(|()| name)
    }
}

/// It has no run's label, which would pass to the image, and from there to the containers that kind itself makes.
fn builder(base: String, versions: [&Version; 2], items: &[CachedBuild]) -> ContainerCreateBody {
    let binaries =
        items.iter().flat_map(|item| item.binaries.iter().map(|name| format!("{}/{name}", item.volume.mount)));
    let command = ["sh", "/recipe/build.sh"].map(String::from).into_iter().chain(versions.map(Version::to_string));
    let mount = |item: &CachedBuild| Mount {
        typ: Some(MountType::VOLUME),
        source: Some(item.volume.name.clone()),
        target: Some(item.volume.mount.clone()),
        read_only: Some(true),
        ..Default::default()
    };
    let mounts = Some(items.iter().map(mount).collect());
    ContainerCreateBody {
        image: Some(base),
        cmd: Some(command.chain(binaries).collect()),
        host_config: Some(HostConfig { mounts, network_mode: Some("none".into()), ..Default::default() }),
        ..Default::default()
    }
}

async fn build(docker: Docker, body: ContainerCreateBody, name: String) -> Result<()> {
    let container = name.replace(':', "-");
    let remove =
        || docker.remove_container(&container, Some(RemoveContainerOptions { force: true, ..Default::default() }));
    // A build that was killed has left one.
    let _ = remove().await;
    docker.create_container(Some(CreateContainerOptionsBuilder::new().name(&container).build()), body).await?;
    let work = async {
        let mut recipe = Contents::new(Vec::new());
        FILES.iter().try_for_each(|(name, text)| recipe.add_bytes(&format!("recipe/{name}"), text.as_bytes()))?;
        let root = UploadToContainerOptions { path: "/".into(), ..Default::default() };
        docker.upload_to_container(&container, Some(root), body_full(recipe.finish()?.into())).await?;
        run_to_end(&docker, &container, ENGINE_DEADLINE).await?;
        let config = ContainerConfig {
            entrypoint: Some(vec!["/usr/local/bin/entrypoint".into(), "/sbin/init".into()]),
            env: Some(vec!["container=docker".into(), "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin".into()]),
            stop_signal: Some("SIGRTMIN+3".into()),
            ..Default::default()
        };
        let (repo, tag) = name.split_once(':').map(|(repo, tag)| (repo.to_owned(), tag.to_owned())).unzip();
        let options = CommitContainerOptions { container: Some(container.clone()), repo, tag, ..Default::default() };
        anyhow::Ok(docker.commit_container(options, config).await?)
    };
    let built = work.await;
    remove().await?;
    built.map(drop)
}
