//! All that one run owns in the engine.

use std::collections::{BTreeSet, HashMap};
use std::net::Ipv4Addr;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use parking_lot::Mutex;
use testcontainers::bollard::container::LogOutput;
use testcontainers::bollard::models::{
    ContainerCreateBody, HealthConfig, HostConfig, HostConfigLogConfig, Mount, MountType, MountVolumeOptions,
    VolumeCreateRequest,
};
use testcontainers::bollard::query_parameters::{
    AttachContainerOptionsBuilder, CreateContainerOptionsBuilder, RemoveContainerOptionsBuilder,
    StopContainerOptionsBuilder,
};
use testcontainers::runners::AsyncRunner;
use testcontainers::{ContainerAsync, GenericImage, ImageExt};
use tokio::io::AsyncWrite;
use tokio::sync::OnceCell;
use tokio_util::task::TaskTracker;

use super::network::Network;
use super::owner::{self, OWNER_LABEL};
use super::power::{self, Power};
use super::{Engine, RUN_LABEL};
use crate::wait::within;

const CALL_DEADLINE: Duration = Duration::from_secs(60);
const REMOVAL_DEADLINE: Duration = Duration::from_secs(120);

pub struct ContainerSpec {
    pub hostname: String,
    pub image: String,
    pub command: Vec<String>,
    pub env: Vec<(String, String)>,
    /// The last byte of its address. Without one it has no network.
    pub host: Option<u8>,
    /// Names that it can resolve, each with the last byte of its address.
    pub neighbours: Vec<(String, u8)>,
    /// Shared volumes, and where to mount each read-only.
    pub shelves: Vec<(String, String)>,
    pub disk: Disk,
    pub powers: BTreeSet<Power>,
}

/// A container of a foreign image, which shares the network and the processes of `host`, as in a pod.
pub struct GuestSpec {
    pub host: String,
    pub image: String,
    pub command: Vec<String>,
    pub env: Vec<(String, String)>,
    pub shelves: Vec<(String, String)>,
}

/// A volume that is kept in memory. It loses its contents whenever no running container has it.
pub struct Disk {
    /// The hostname that it is named after.
    pub owner: String,
    pub path: &'static str,
    pub bytes: u64,
}

pub struct Stdio {
    pub input: Pin<Box<dyn AsyncWrite + Send>>,
    pub output: BoxStream<'static, std::io::Result<Bytes>>,
}

/// Lets another module make a container that the run's removal will find.
pub struct Claim {
    pub labels: HashMap<String, String>,
    pub making: TaskTracker,
}

pub struct Sandbox {
    engine: Engine,
    id: String,
    network: OnceCell<Network>,
    containers: Mutex<HashMap<String, ContainerAsync<GenericImage>>>,
    /// The engine finishes what it was asked to make even if the asker has gone, so removal waits for these.
    making: TaskTracker,
}

impl Sandbox {
    pub fn new(engine: Engine, id: String) -> Arc<Self> {
        Arc::new(Self {
            engine,
            id,
            network: OnceCell::new(),
            containers: Mutex::default(),
            making: TaskTracker::new(),
        })
    }

    pub fn claim(&self) -> Claim {
        Claim { labels: self.labels(), making: self.making.clone() }
    }

    fn labels(&self) -> HashMap<String, String> {
        HashMap::from([(RUN_LABEL.to_owned(), self.id.clone()), (OWNER_LABEL.to_owned(), owner::this_process())])
    }

    pub fn container_name(&self, hostname: &str) -> String {
        format!("rollproof-{}-{hostname}", self.id)
    }

    /// Makes the network, unless that has been done.
    pub async fn open(self: &Arc<Self>) -> Result<()> {
        let this = self.clone();
        self.making.spawn(async move { this.network().await.map(drop) }).await?
    }

    async fn network(&self) -> Result<&Network> {
        let create = || Network::create(&self.engine.docker, format!("rollproof-{}", self.id), self.labels());
        self.network.get_or_try_init(create).await
    }

    pub fn address(&self, host: u8) -> Ipv4Addr {
        self.network.get().map_or(Ipv4Addr::UNSPECIFIED, |network| network.address(host))
    }

    pub async fn start(self: &Arc<Self>, spec: ContainerSpec) -> Result<Stdio> {
        let (this, hostname) = (self.clone(), spec.hostname.clone());
        self.making
            .spawn(async move { this.create(spec).await })
            .await?
            .with_context(|| format!("cannot start {hostname}"))?;
        self.attach(&hostname).await
    }

    async fn create(&self, spec: ContainerSpec) -> Result<()> {
        let name = self.container_name(&spec.hostname);
        let disk = self.container_name(&spec.disk.owner);
        self.create_disk(&disk, spec.disk.bytes).await?;
        let hosts: Vec<_> =
            spec.neighbours.iter().map(|(name, host)| format!("{name}:{}", self.address(*host))).collect();
        let shelves = spec.shelves.into_iter().map(|(volume, path)| volume_mount(volume, path, true));
        let mounts: Vec<_> = shelves.chain([volume_mount(disk, spec.disk.path.to_owned(), false)]).collect();
        let (image, tag) = spec.image.rsplit_once(':').unwrap_or((&spec.image, "latest"));
        let request = GenericImage::new(image, tag)
            .with_container_name(&name)
            .with_hostname(&spec.hostname)
            .with_labels(self.labels())
            .with_cmd(spec.command)
            .with_open_stdin(true)
            .with_host_config_modifier(move |host| {
                host.mounts = Some(mounts.clone());
                host.extra_hosts = Some(hosts.clone());
                power::grant(&spec.powers, host);
                // testcontainers cannot give a fixed address, so the container starts with none and is moved.
                host.network_mode = Some("none".into());
                host.publish_all_ports = Some(false);
                host.log_config = Some(no_log());
            });
        let request = spec.env.into_iter().fold(request, |request, (name, value)| request.with_env_var(name, value));
        let container = request.start().await?;
        self.containers.lock().insert(spec.hostname, container);
        let Some(host) = spec.host else { return Ok(()) };
        self.network().await?.adopt(&self.engine.docker, &name, host).await
    }

    /// Not through testcontainers, which knows an image by its name and tag alone. The sweep removes it.
    pub async fn start_guest(&self, spec: GuestSpec) -> Result<Stdio> {
        let shared = Some(format!("container:{}", self.container_name(&spec.host)));
        let host_config = HostConfig {
            mounts: Some(spec.shelves.into_iter().map(|(volume, path)| volume_mount(volume, path, true)).collect()),
            network_mode: shared.clone(),
            pid_mode: shared,
            log_config: Some(no_log()),
            ..Default::default()
        };
        let body = ContainerCreateBody {
            image: Some(spec.image),
            entrypoint: Some(spec.command),
            env: Some(spec.env.iter().map(|(name, value)| format!("{name}={value}")).collect()),
            user: Some("0:0".into()),
            open_stdin: Some(true),
            healthcheck: Some(HealthConfig { test: Some(vec!["NONE".into()]), ..Default::default() }),
            labels: Some(self.labels()),
            host_config: Some(host_config),
            ..Default::default()
        };
        let (docker, name) = (self.engine.docker.clone(), self.container_name(&guest_of(&spec.host)));
        let start = self.making.spawn(async move {
            docker.create_container(Some(CreateContainerOptionsBuilder::new().name(&name).build()), body).await?;
            docker.start_container(&name, None).await
        });
        within(CALL_DEADLINE, start).await?.with_context(|| format!("cannot start the image on {}", spec.host))?;
        self.attach(&guest_of(&spec.host)).await
    }

    pub async fn discard_guest(&self, host: &str) -> Result<()> {
        let (name, options) = (self.container_name(&guest_of(host)), RemoveContainerOptionsBuilder::new());
        within(CALL_DEADLINE, self.engine.docker.remove_container(&name, Some(options.force(true).v(true).build())))
            .await
    }

    /// SIGKILL to everything in it. Returns when it has stopped.
    pub async fn kill(&self, hostname: &str) -> Result<()> {
        let options = StopContainerOptionsBuilder::new().t(0).build();
        within(CALL_DEADLINE, self.engine.docker.stop_container(&self.container_name(hostname), Some(options))).await
    }

    /// Starts a container that was killed.
    pub async fn revive(&self, hostname: &str) -> Result<Stdio> {
        within(CALL_DEADLINE, self.engine.docker.start_container(&self.container_name(hostname), None)).await?;
        self.attach(hostname).await
    }

    /// Removes one container. Its disk goes with the run.
    pub async fn discard(self: &Arc<Self>, hostname: &str) -> Result<()> {
        let Some(container) = self.containers.lock().remove(hostname) else { return Ok(()) };
        within(CALL_DEADLINE, self.making.spawn(container.rm()))
            .await?
            .with_context(|| format!("cannot remove {hostname}"))
    }

    async fn create_disk(&self, name: &str, bytes: u64) -> Result<()> {
        let options =
            [("type", "tmpfs".to_owned()), ("device", "tmpfs".to_owned()), ("o", format!("size={bytes},mode=755"))];
        let request = VolumeCreateRequest {
            name: Some(name.to_owned()),
            labels: Some(self.labels()),
            driver_opts: Some(options.into_iter().map(|(key, value)| (key.to_owned(), value)).collect()),
            ..Default::default()
        };
        Ok(self.engine.docker.create_volume(request).await.map(drop)?)
    }

    async fn attach(&self, hostname: &str) -> Result<Stdio> {
        let options = AttachContainerOptionsBuilder::new().stdin(true).stdout(true).stream(true).build();
        let attached = self.engine.docker.attach_container(&self.container_name(hostname), Some(options)).await?;
        let output = attached.output.map_ok(LogOutput::into_bytes).map_err(std::io::Error::other).boxed();
        Ok(Stdio { input: attached.input, output })
    }

    /// Removes everything that carries the run's label.
    pub async fn remove(&self) -> Result<()> {
        let remove = async {
            // What fails here is left to the sweep, which says why.
            futures::future::join_all(self.take_containers().await.map(ContainerAsync::rm)).await;
            self.engine.sweep(&self.id).await
        };
        within(REMOVAL_DEADLINE, remove).await.context("cannot remove the run's containers; try `rollproof clean`")
    }

    /// Leaves everything as it is when this process ends.
    pub async fn keep(&self) {
        // testcontainers removes a container when its handle is dropped.
        self.take_containers().await.for_each(std::mem::forget);
    }

    async fn take_containers(&self) -> impl Iterator<Item = ContainerAsync<GenericImage>> + use<> {
        self.making.close();
        let _ = tokio::time::timeout(REMOVAL_DEADLINE / 2, self.making.wait()).await;
        std::mem::take(&mut *self.containers.lock()).into_values()
    }
}

fn guest_of(host: &str) -> String {
    format!("{host}_image")
}

/// A container's output is its agent's channel, which the engine need not keep a copy of.
fn no_log() -> HostConfigLogConfig {
    HostConfigLogConfig { typ: Some("none".into()), config: None }
}

fn volume_mount(volume: String, path: String, read_only: bool) -> Mount {
    Mount {
        typ: Some(MountType::VOLUME),
        source: Some(volume),
        target: Some(path),
        read_only: Some(read_only),
        volume_options: Some(MountVolumeOptions { no_copy: Some(true), ..Default::default() }),
        ..Default::default()
    }
}
