//! All that one run owns in the engine.

use std::collections::HashMap;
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
use testcontainers::bollard::models::{HostConfigLogConfig, Mount, MountType, MountVolumeOptions, VolumeCreateRequest};
use testcontainers::bollard::query_parameters::AttachContainerOptionsBuilder;
use testcontainers::runners::AsyncRunner;
use testcontainers::{ContainerAsync, GenericImage, ImageExt};
use tokio::io::AsyncWrite;
use tokio::sync::OnceCell;
use tokio_util::task::TaskTracker;

use super::network::Network;
use super::owner::{self, OWNER_LABEL};
use super::{Engine, RUN_LABEL};
use crate::wait::within;

const REMOVAL_DEADLINE: Duration = Duration::from_secs(120);

pub struct ContainerSpec {
    pub hostname: String,
    pub image: String,
    pub command: Vec<String>,
    /// The last byte of its address.
    pub host: u8,
    /// Shared volumes, and where to mount each read-only.
    pub shelves: Vec<(String, String)>,
    /// Where to mount a volume of its own, and that volume's size in bytes. It is kept in memory.
    pub disk: (String, u64),
    pub capabilities: &'static [&'static str],
}

pub struct Stdio {
    pub input: Pin<Box<dyn AsyncWrite + Send>>,
    pub output: BoxStream<'static, std::io::Result<Bytes>>,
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

    pub fn labels(&self) -> HashMap<String, String> {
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
        let (disk_path, disk_bytes) = spec.disk;
        self.create_disk(&name, disk_bytes).await?;
        let shelves = spec.shelves.into_iter().map(|(volume, path)| volume_mount(volume, path, true));
        let mounts: Vec<_> = shelves.chain([volume_mount(name.clone(), disk_path, false)]).collect();
        let (image, tag) = spec.image.rsplit_once(':').unwrap_or((&spec.image, "latest"));
        let request = GenericImage::new(image, tag)
            .with_container_name(&name)
            .with_hostname(&spec.hostname)
            .with_labels(self.labels())
            .with_cmd(spec.command)
            .with_open_stdin(true)
            .with_host_config_modifier(move |host| {
                host.mounts = Some(mounts.clone());
                host.cap_add = Some(spec.capabilities.iter().map(ToString::to_string).collect());
                // testcontainers cannot give a fixed address, so the container starts with none and is moved.
                host.network_mode = Some("none".into());
                host.publish_all_ports = Some(false);
                // Its output is the agent's channel, which the engine need not keep a copy of.
                host.log_config = Some(HostConfigLogConfig { typ: Some("none".into()), config: None });
            });
        let container = request.start().await?;
        self.containers.lock().insert(spec.hostname, container);
        self.network().await?.adopt(&self.engine.docker, &name, spec.host).await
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
