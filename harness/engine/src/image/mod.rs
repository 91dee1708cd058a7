//! Finds, verifies and caches components, and puts them where containers can run them.
//!
//! Nodes share one base image. Each build of each package sits in a [`BinaryVolume`] of its own, which is filled
//! once through the engine's API.

mod agent;
mod apt;
mod base;
mod cache;
mod checksum;
mod download;
mod filler;
mod helper;
mod kind;
mod kubectl;
mod local;
mod login;
mod node_image;
mod package;
mod program;
mod progress;
mod prune;
mod pull;
mod source;
mod tool;
mod upload;
mod volume;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use bollard::Docker;
use futures::future::try_join_all;
use indicatif::MultiProgress;

use rollproof_core::component::Component;
use rollproof_core::value::Program;
use rollproof_core::version::{Build, Minor, Version};

use crate::docker::Ownership;
use crate::environment::{architecture, setting};
use agent::Agent;
use base::{BaseImage, Recipe};
use filler::{VolumeFiller, WantedBuild};
use helper::Helper;
use progress::DownloadBars;
use source::Sources;

pub use cache::{Cache, Lock, cache_dir};
pub use checksum::{of_file as checksum_of, short_digest};
pub use local::LocalBuild;
pub use node_image::{NodeImage, UpgradeBundle};
pub use package::Package;
pub use program::{NAME as PROGRAM_NAME, Runnable};
pub use prune::Pruner;
pub use volume::BinaryVolume;

/// The engine answers an upload or an import only once it has stored all of it.
const ENGINE_DEADLINE: Duration = Duration::from_secs(15 * 60);

/// One build of one package, ready to mount.
#[derive(Clone, Debug)]
pub struct CachedBuild {
    pub build: Build,
    /// The binaries are at `{mount}/{name}`.
    pub volume: BinaryVolume,
    /// The names in the volume. A user's own build may hold only part of its package.
    pub binaries: BTreeSet<String>,
    pub version: Version,
    /// Where it came from, such as "conda-forge kubernetes-server 1.34.3".
    pub origin: String,
}

impl CachedBuild {
    pub fn has(&self, component: Component) -> bool {
        Package::K3s
            .binaries()
            .iter()
            .filter(|_| component != Component::Containerd)
            .chain([&component.name()])
            .any(|name| self.binaries.contains(*name))
    }
}

/// All that the containers of one run are made from.
#[derive(Clone, Debug)]
pub struct RunImages {
    /// The base image, as `name:tag`.
    pub image: String,
    /// If Vault is wanted.
    pub database_image: Option<String>,
    pub agent: BinaryVolume,
    /// The start of a command line that runs this very executable in a container that mounts `agent`.
    pub agent_command: Vec<String>,
    pub items: Vec<CachedBuild>,
    pub programs: BTreeMap<Program, Runnable>,
    pub node_images: BTreeMap<Version, NodeImage>,
}

pub struct Images {
    docker: Docker,
    cache: Cache,
    progress: DownloadBars,
    sources: Sources,
}

impl Images {
    pub fn new(docker: Docker, bars: MultiProgress) -> Result<Self> {
        let cache = Cache::at(cache_dir()?);
        let progress = DownloadBars::new(bars);
        let sources = Sources::from_environment(cache.clone(), progress.clone())?;
        Ok(Self { docker: docker.with_timeout(ENGINE_DEADLINE), cache, progress, sources })
    }

    /// Makes the base image, the agent and every wanted build ready. May be dropped at any point.
    ///
    /// Leaves behind one stopped container under `ownership`, which keeps other runs from pruning these volumes. The
    /// caller removes it when the run ends.
    pub async fn prepare(
        &self,
        wanted: &BTreeSet<(Package, Build)>,
        wanted_programs: &BTreeSet<Program>,
        ownership: &Ownership,
    ) -> Result<RunImages> {
        let (agent, _lock) = (Agent::of_this_process()?, self.cache.lock_shared().await?);
        let wanted_builds =
            wanted.iter().map(|(package, build)| WantedBuild::new(*package, build)).collect::<Result<Vec<_>>>()?;
        let image = self.image(Recipe::BASE).ensure().await?;
        let mut database_image = None;
        if wanted.iter().any(|(package, _)| *package == Package::Vault) {
            database_image = Some(self.image(Recipe::DATABASE).ensure().await?);
        }

        let (mut programs, mut binaries) = (BTreeMap::new(), Vec::new());
        for program in wanted_programs {
            let runnable = match program {
                Program::Image(name) => program::image(&self.docker, &self.progress, name).await?,
                Program::Binary(path) => {
                    let entry = program::entry(path)?;
                    binaries.push((entry.clone(), path));
                    Runnable::Mounted(entry.volume)
                }
            };
            programs.insert(program.clone(), runnable);
        }

        let entries = wanted_builds.iter().map(|wanted| &wanted.entry).chain(binaries.iter().map(|(entry, _)| entry));
        let helper =
            Helper::create(&self.docker, &image, ownership, entries.chain([&agent.entry]).cloned().collect()).await?;
        let filler =
            VolumeFiller { helper: &helper, cache: &self.cache, sources: &self.sources, progress: &self.progress };
        let items = try_join_all(wanted_builds.iter().map(|wanted| filler.package(wanted)));
        let copies = try_join_all(binaries.iter().map(|(entry, path)| filler.program(entry, path.to_path_buf())));
        match futures::future::try_join3(items, copies, filler.agent(&agent)).await {
            Ok((items, ..)) => Ok(RunImages {
                image,
                database_image,
                agent_command: agent.command(),
                agent: agent.entry.volume,
                items,
                programs,
                node_images: BTreeMap::new(),
            }),
            Err(error) => {
                helper.abandon().await;
                Err(error)
            }
        }
    }

    /// A kubectl on the host: that version or, if it cannot be had, the catalogue's nearest within one minor.
    pub async fn host_kubectl(&self, version: &Version) -> Result<PathBuf> {
        kubectl::install(&self.cache, &self.sources, version).await
    }

    pub async fn newest_patch(&self, minor: Minor) -> Result<Version> {
        self.sources.newest_patch(minor).await
    }

    /// Fails if it cannot be had.
    pub async fn check_etcd(&self, version: &Version) -> Result<()> {
        self.sources.check_etcd(version).await
    }

    /// A folder in the cache with these files of a release of Cluster API.
    pub async fn cluster_api_release(&self, version: &Version, files: &[&str]) -> Result<PathBuf> {
        self.sources.cluster_api(version, files).await
    }

    fn image(&self, recipe: Recipe) -> BaseImage<'_> {
        BaseImage { recipe, docker: &self.docker, cache: &self.cache, progress: &self.progress }
    }
}
