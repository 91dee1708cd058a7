//! The engine reads and writes a volume only through a container. This is that container; it is never started.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use bollard::errors::Error as EngineError;
use bollard::models::{ContainerCreateBody, HostConfig, Mount, MountType, MountVolumeOptions, VolumeCreateRequest};
use bollard::query_parameters::{
    ContainerArchiveInfoOptions, DownloadFromContainerOptions, ListVolumesOptions, LogsOptions, RemoveContainerOptions,
    RemoveVolumeOptions, UploadToContainerOptions,
};
use bollard::{Docker, body_stream};
use futures::{StreamExt, TryStreamExt};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use super::upload::{self, Contents, Sizes};
use super::volume::{CACHE_LABEL, CacheEntry};
use super::{ENGINE_DEADLINE, tool};
use crate::docker::Ownership;

/// Written last: a volume without it is not to be used.
const MARKER: &str = ".stocked.json";
const COMMAND_DEADLINE: Duration = Duration::from_secs(60);

#[derive(Serialize, Deserialize)]
struct Marker<T> {
    inventory: T,
    sizes: Sizes,
}

pub struct Helper<'a> {
    docker: &'a Docker,
    image: String,
    ownership: &'a Ownership,
    entries: Vec<CacheEntry>,
    id: String,
    /// What has been put on each volume.
    uploaded: parking_lot::Mutex<HashMap<String, Sizes>>,
}

impl<'a> Helper<'a> {
    /// If another run prunes a volume in between, it is made again with the container.
    pub async fn create(
        docker: &'a Docker,
        image: &str,
        ownership: &'a Ownership,
        entries: Vec<CacheEntry>,
    ) -> Result<Self> {
        // Podman would make them without their labels.
        for entry in &entries {
            let (name, labels) = (Some(entry.volume.name.clone()), Some(labels_of(entry)));
            let created = docker.create_volume(VolumeCreateRequest { name, labels, ..Default::default() }).await;
            created.with_context(|| format!("the engine cannot create the volume {}", entry.volume.name))?;
        }
        let mounts = entries.iter().map(|entry| mount(entry, false)).collect();
        let id = create_container(docker, image, ownership, mounts, vec!["true".to_owned()]).await?;
        Ok(Self { docker, image: image.to_owned(), ownership, entries, id, uploaded: Default::default() })
    }

    /// What [`Self::mark`] wrote, or `None` if the volume has yet to be filled, or is damaged.
    pub async fn marker<T: DeserializeOwned>(&self, entry: &CacheEntry) -> Result<Option<T>> {
        let options = DownloadFromContainerOptions { path: format!("{}/{MARKER}", entry.volume.mount) };
        let chunks = self.docker.download_from_container(&self.id, Some(options)).try_collect::<Vec<_>>();
        let cannot_read = || format!("the engine cannot read the volume {}", entry.volume.name);
        let tar = match timeout(ENGINE_DEADLINE, chunks).await.with_context(cannot_read)? {
            Ok(chunks) => chunks.concat(),
            Err(error) if is_not_found(&error) => return Ok(None),
            Err(error) => return Err(error).with_context(cannot_read),
        };
        let mut archive = tar::Archive::new(tar.as_slice());
        let marker = archive.entries()?.next().and_then(|file| serde_json::from_reader(file.ok()?).ok());
        let Some(Marker { inventory, sizes }) = marker else { return Ok(None) };
        for (name, size) in &sizes {
            if !self.is_intact(entry, name, *size).await.with_context(cannot_read)? {
                tracing::debug!("{name} in the volume {} is damaged", entry.volume.name);
                return Ok(None);
            }
        }
        Ok(Some(inventory))
    }

    /// Any write moves a file's date. A checksum would cost every run seconds.
    async fn is_intact(&self, entry: &CacheEntry, name: &str, size: u64) -> Result<bool> {
        let options = ContainerArchiveInfoOptions { path: format!("{}/{name}", entry.volume.mount) };
        match timeout(ENGINE_DEADLINE, self.docker.get_container_archive_info(&self.id, Some(options))).await? {
            Ok(file) => {
                // The engine gives it in its own time zone.
                let is_untouched = |date: &str| date.starts_with("1970") || date.starts_with("1969");
                let is_whole = file.size.unsigned_abs() == size && file.file_mode == 0o755;
                Ok(is_whole && file.modification_time.as_deref().is_none_or(is_untouched))
            }
            Err(error) if is_not_found(&error) => Ok(false),
            Err(error) => Err(error.into()),
        }
    }

    pub async fn mark(&self, entry: &CacheEntry, inventory: &impl Serialize) -> Result<()> {
        let sizes = self.uploaded.lock().remove(&entry.volume.name).unwrap_or_default();
        let json = serde_json::to_vec(&Marker { inventory, sizes })?;
        self.upload(entry, move |contents| contents.add_bytes(MARKER, &json)).await
    }

    pub async fn upload<T: Send + 'static>(
        &self,
        entry: &CacheEntry,
        write: impl FnOnce(&mut Contents) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (tar, writer) = upload::stream(|contents| Ok((write(contents)?, contents.sizes.clone())));
        let options = UploadToContainerOptions { path: entry.volume.mount.clone(), ..Default::default() };
        let uploaded = self.docker.upload_to_container(&self.id, Some(options), body_stream(tar)).await;
        let cannot_fill = || format!("the engine cannot fill the volume {} (is its disk full?)", entry.volume.name);
        let (outcome, sizes) = match timeout(COMMAND_DEADLINE, writer).await.with_context(cannot_fill)?? {
            Err(error) if !upload::was_cut_off(&error) => return Err(error),
            written => uploaded.map_err(anyhow::Error::from).and(written).with_context(cannot_fill)?,
        };
        self.uploaded.lock().insert(entry.volume.name.clone(), sizes);
        Ok(outcome)
    }

    /// Runs a command with the volume mounted, in a container with no network, and returns what it printed.
    pub async fn output_of(&self, entry: &CacheEntry, command: Vec<String>) -> Result<String> {
        self.run(&self.image, mount(entry, true), command, COMMAND_DEADLINE).await
    }

    /// The same in `image`, with the volume writable.
    pub async fn fill_from(&self, image: &str, entry: &CacheEntry, command: Vec<String>) -> Result<String> {
        self.run(image, mount(entry, false), command, ENGINE_DEADLINE).await
    }

    async fn run(&self, image: &str, mount: Mount, command: Vec<String>, limit: Duration) -> Result<String> {
        let id = create_container(self.docker, image, self.ownership, vec![mount], command).await?;
        let output = run_to_end(self.docker, &id, limit).await;
        self.remove_container(&id).await;
        output
    }

    /// Removes the volumes that `entry` replaces. The engine refuses for one that a container still has.
    pub async fn prune_family_of(&self, entry: &CacheEntry) {
        let filters = HashMap::from([("label".to_owned(), vec![format!("{CACHE_LABEL}={}", entry.family)])]);
        let Ok(family) = self.docker.list_volumes(Some(ListVolumesOptions { filters: Some(filters) })).await else {
            return;
        };
        for volume in family.volumes.into_iter().flatten().filter(|volume| volume.name != entry.volume.name) {
            self.remove_volume(&volume.name).await;
        }
    }

    /// Removes this container and the unfilled volumes, so that a mistyped version leaves nothing behind.
    pub async fn abandon(self) {
        let mut unfilled = Vec::new();
        for entry in &self.entries {
            if matches!(self.marker::<serde::de::IgnoredAny>(entry).await, Ok(None)) {
                unfilled.push(&entry.volume.name);
            }
        }
        self.remove_container(&self.id).await;
        for volume in unfilled {
            self.remove_volume(volume).await;
        }
    }

    async fn remove_container(&self, id: &str) {
        let options = RemoveContainerOptions { force: true, v: true, ..Default::default() };
        if let Err(error) = self.docker.remove_container(id, Some(options)).await {
            tracing::debug!("the container {id} stays until the run ends: {error}");
        }
    }

    async fn remove_volume(&self, name: &str) {
        if let Err(error) = self.docker.remove_volume(name, None::<RemoveVolumeOptions>).await {
            tracing::debug!("the volume {name} stays: {error}");
        }
    }
}

/// Starts a container, and returns what it printed.
pub async fn run_to_end(docker: &Docker, id: &str, limit: Duration) -> Result<String> {
    let run = async {
        docker.start_container(id, None).await?;
        let exit = docker.wait_container(id, None).next().await;
        let options = LogsOptions { stdout: true, stderr: true, ..Default::default() };
        let output: String = docker.logs(id, Some(options)).map_ok(|chunk| chunk.to_string()).try_collect().await?;
        match exit.transpose() {
            Err(EngineError::DockerContainerWaitError { code, .. }) => {
                bail!("it exited with {code}:\n{}", tool::tail(&output))
            }
            exit => Ok(exit.map(|_| output)?),
        }
    };
    timeout(limit, run).await.with_context(|| format!("it was not done after {}", humantime::format_duration(limit)))?
}

pub fn is_not_found(error: &EngineError) -> bool {
    matches!(error, EngineError::DockerResponseServerError { status_code: 404, .. })
}

async fn create_container(
    docker: &Docker,
    image: &str,
    ownership: &Ownership,
    mounts: Vec<Mount>,
    command: Vec<String>,
) -> Result<String> {
    let host_config = HostConfig { mounts: Some(mounts), network_mode: Some("none".to_owned()), ..Default::default() };
    let body = ContainerCreateBody {
        image: Some(image.to_owned()),
        entrypoint: Some(command),
        labels: Some(ownership.labels.clone()),
        host_config: Some(host_config),
        ..Default::default()
    };
    let docker = docker.clone();
    let created = ownership.creations.spawn(async move { docker.create_container(None, body).await }).await?;
    Ok(created.context("the engine cannot create a helper container")?.id)
}

fn labels_of(entry: &CacheEntry) -> HashMap<String, String> {
    HashMap::from([(CACHE_LABEL.to_owned(), entry.family.clone())])
}

fn mount(entry: &CacheEntry, read_only: bool) -> Mount {
    let labels = labels_of(entry);
    Mount {
        typ: Some(MountType::VOLUME),
        source: Some(entry.volume.name.clone()),
        target: Some(entry.volume.mount.clone()),
        read_only: Some(read_only),
        volume_options: Some(MountVolumeOptions { no_copy: Some(true), labels: Some(labels), ..Default::default() }),
        ..Default::default()
    }
}
