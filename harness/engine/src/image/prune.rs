//! Empties the cache: the engine's volumes and images, and the downloads.

use std::collections::HashMap;
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use bollard::Docker;
use bollard::query_parameters::{
    ListContainersOptions, ListImagesOptions, ListVolumesOptions, RemoveContainerOptions, RemoveImageOptions,
    RemoveVolumeOptions,
};

use rollproof_agent::wait::within;

use super::base::Recipe;
use super::cache::{Cache, Lock, cache_dir};
use super::volume::CACHE_LABEL;
use super::{ENGINE_DEADLINE, kind};

pub enum Cached {
    /// What a killed build of a node image has left.
    Builder(String),
    Volume(String),
    Image(String),
    Download(PathBuf),
}

impl std::fmt::Display for Cached {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Builder(name) => write!(f, "the container {name}"),
            Self::Volume(name) => write!(f, "the volume {name}"),
            Self::Image(name) => write!(f, "the image {name}"),
            Self::Download(path) => path.display().fmt(f),
        }
    }
}

/// While it lives, no run of this user begins to use the cache.
pub struct Pruner {
    docker: Docker,
    cache: Cache,
    _lock: Lock,
}

impl Pruner {
    /// `None` if a run is filling the cache.
    pub fn new(docker: Docker) -> Result<Option<Self>> {
        let cache = Cache::at(cache_dir()?);
        Ok(cache.try_lock_exclusive()?.map(|lock| Self { docker, cache, _lock: lock }))
    }

    pub async fn list(&self) -> Result<Vec<Cached>> {
        let filter = |key: &str, values: Vec<String>| Some(HashMap::from([(key.to_owned(), values)]));
        let filters = filter("name", vec![format!("^/?{}-[0-9]", kind::REPOSITORY)]);
        let builders =
            self.docker.list_containers(Some(ListContainersOptions { all: true, filters, ..Default::default() }));
        let builders = within(ENGINE_DEADLINE, builders).await?.into_iter().filter_map(|one| one.names?.pop());
        let mut all: Vec<_> = builders.map(|name| Cached::Builder(name.trim_start_matches('/').to_owned())).collect();
        let filters = filter("label", vec![CACHE_LABEL.to_owned()]);
        let volumes = within(ENGINE_DEADLINE, self.docker.list_volumes(Some(ListVolumesOptions { filters }))).await?;
        all.extend(volumes.volumes.into_iter().flatten().map(|volume| Cached::Volume(volume.name)));
        // An image goes before the one that it was built on.
        for repository in [kind::REPOSITORY].into_iter().chain(Recipe::ALL.map(|recipe| recipe.repository)) {
            let options =
                ListImagesOptions { filters: filter("reference", vec![repository.into()]), ..Default::default() };
            let images = within(ENGINE_DEADLINE, self.docker.list_images(Some(options))).await?;
            let names = images.into_iter().flat_map(|image| image.repo_tags);
            // Podman spells a name out.
            let is_ours = |name: &String| {
                let short = name.trim_start_matches("docker.io/library/").trim_start_matches("localhost/");
                short.split(':').next() == Some(repository)
            };
            all.extend(names.filter(is_ours).map(Cached::Image));
        }
        // ROLLPROOF_CACHE may name a folder that has other things too. Each of ours was made under a lock of its name.
        let locks = self.cache.folder("locks")?;
        for folder in ["releases", "bin"] {
            let entries = fs::read_dir(self.cache.folder(folder)?)?.flatten();
            let ours = entries.filter(|entry| locks.join(entry.file_name()).exists());
            all.extend(ours.map(|entry| Cached::Download(entry.path())));
        }
        Ok(all)
    }

    /// The engine refuses for what a container has, such as one of a kept cluster.
    pub async fn remove(&self, item: &Cached) -> Result<()> {
        match item {
            Cached::Builder(name) => {
                within(ENGINE_DEADLINE, self.docker.remove_container(name, None::<RemoveContainerOptions>)).await
            }
            Cached::Volume(name) => {
                within(ENGINE_DEADLINE, self.docker.remove_volume(name, None::<RemoveVolumeOptions>)).await
            }
            Cached::Image(name) => {
                within(ENGINE_DEADLINE, self.docker.remove_image(name, None::<RemoveImageOptions>, None))
                    .await
                    .map(drop)
            }
            Cached::Download(path) if path.is_dir() => fs::remove_dir_all(path).context("cannot remove it"),
            Cached::Download(path) => fs::remove_file(path).context("cannot remove it"),
        }
    }
}
