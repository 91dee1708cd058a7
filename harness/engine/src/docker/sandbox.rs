//! All that one run owns in the engine.

use std::collections::{BTreeSet, HashMap};
use std::net::{Ipv4Addr, SocketAddr};
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use bollard::container::LogOutput;
use bollard::models::{
    ContainerCreateBody, HostConfig, HostConfigLogConfig, Mount, MountType, MountVolumeOptions, VolumeCreateRequest,
};
use bollard::query_parameters::{
    AttachContainerOptionsBuilder, CreateContainerOptionsBuilder, StopContainerOptionsBuilder,
};
use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use tokio::io::AsyncWrite;
use tokio::sync::OnceCell;
use tokio_util::task::TaskTracker;

use rollproof_agent::wait::within;
use rollproof_core::value::Privilege;

use super::limits::NodeLimits;
use super::network::{Network, Traffic};
use super::owner::{self, OWNER_LABEL};
use super::sweep::KEPT_LABEL;
use super::{Engine, EngineHost, EngineKind, RUN_LABEL, Relay, privilege, unless};

pub(super) const CALL_DEADLINE: Duration = Duration::from_secs(60);
/// Podman waits this long even when it removes a container by force.
pub(super) const NO_GRACE: Option<i64> = Some(0);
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
    pub mounts: Vec<(String, String)>,
    pub disk: Disk,
    pub privileges: BTreeSet<Privilege>,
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

/// What another module needs to create a container that is removed with the run.
pub struct Ownership {
    pub labels: HashMap<String, String>,
    pub creations: TaskTracker,
}

pub struct Sandbox {
    pub(super) engine: Engine,
    id: String,
    network: OnceCell<Network>,
    relay: OnceCell<Relay>,
    /// The engine finishes what it was asked to make even if the caller has gone, so removal waits for these.
    pub(super) creations: TaskTracker,
}

impl Sandbox {
    pub fn new(engine: Engine, id: String) -> Arc<Self> {
        Arc::new(Self { engine, id, network: OnceCell::new(), relay: OnceCell::new(), creations: TaskTracker::new() })
    }

    pub fn ownership(&self) -> Ownership {
        Ownership { labels: self.labels(), creations: self.creations.clone() }
    }

    pub(super) fn labels(&self) -> HashMap<String, String> {
        HashMap::from([(RUN_LABEL.to_owned(), self.id.clone()), (OWNER_LABEL.to_owned(), owner::this_process())])
    }

    pub fn host(&self) -> &EngineHost {
        &self.engine.host
    }

    pub fn container_name(&self, hostname: &str) -> String {
        format!("rollproof-{}-{hostname}", self.id)
    }

    /// Makes the network.
    pub async fn open(self: &Arc<Self>, traffic: Traffic) -> Result<()> {
        let this = self.clone();
        let open = async move {
            let create = || Network::create(&this.engine, &this.id, this.labels(), traffic);
            this.network.get_or_try_init(create).await.map(drop)
        };
        within(CALL_DEADLINE, self.creations.spawn(open)).await.context("the engine makes no network")?
    }

    pub fn address(&self, host: u8) -> Ipv4Addr {
        self.network.get().map_or(Ipv4Addr::UNSPECIFIED, |network| network.address(host))
    }

    /// Makes the containers reachable from this machine: directly if it is on their network, else through `relay`.
    pub async fn connect(self: &Arc<Self>, relay: ContainerSpec) -> Result<()> {
        if self.network()?.is_directly_reachable() {
            return Ok(());
        }
        let hostname = relay.hostname.clone();
        let open = async {
            let stdio = self.start(relay).await?;
            // Podman makes the bridge only for the first container.
            if self.host().kind == EngineKind::Podman && self.network()?.is_directly_reachable() {
                return self.discard(&hostname).await;
            }
            self.relay.get_or_try_init(|| within(CALL_DEADLINE, Relay::over(stdio))).await.map(drop)
        };
        open.await.context("cannot open a relay into the engine's network")
    }

    fn network(&self) -> Result<&Network> {
        self.network.get().context("the run has no network")
    }

    pub fn is_relayed(&self) -> bool {
        self.relay.initialized()
    }

    /// Where this machine connects, to reach `inside`.
    pub fn connect_address(&self, inside: SocketAddr) -> SocketAddr {
        self.relay.get().map_or(inside, |relay| relay.forward_to(inside))
    }

    /// Completes if the relay breaks.
    pub async fn relay_failure(&self) -> String {
        match self.relay.get() {
            Some(relay) => format!("the relay into the engine's network broke: {}", relay.broken.wait().await),
            None => std::future::pending().await,
        }
    }

    pub async fn start(self: &Arc<Self>, spec: ContainerSpec) -> Result<Stdio> {
        let (this, hostname) = (self.clone(), spec.hostname.clone());
        let created = within(CALL_DEADLINE * 2, self.creations.spawn(async move { this.create(spec).await })).await;
        created.flatten().with_context(|| format!("cannot start {hostname}"))?;
        self.attach(&hostname).await
    }

    async fn create(&self, spec: ContainerSpec) -> Result<()> {
        let (name, network) = (self.container_name(&spec.hostname), spec.host.map(|_| self.network()).transpose()?);
        let disk = self.container_name(&spec.disk.owner);
        self.create_disk(&disk, spec.disk.bytes).await?;
        let hosts = spec.neighbours.iter().map(|(name, host)| format!("{name}:{}", self.address(*host)));
        let mounts = spec.mounts.into_iter().map(|(volume, path)| volume_mount(volume, path, true));
        let mut host = HostConfig {
            mounts: Some(mounts.chain([volume_mount(disk, spec.disk.path.to_owned(), false)]).collect()),
            extra_hosts: Some(hosts.collect()),
            network_mode: Some(network.map_or("none", |network| &network.name).to_owned()),
            // Docker would ask a resolver on the host's loopback from the host, past the node's rule against its gateway.
            dns: network.filter(|_| self.host().kind == EngineKind::Docker).map(|it| vec![it.address(1).to_string()]),
            log_config: Some(no_log()),
            ..Default::default()
        };
        privilege::grant(&spec.privileges, self.host(), &mut host);
        NodeLimits::on(self.host())?.apply(&mut host);
        let body = ContainerCreateBody {
            image: Some(spec.image),
            hostname: Some(spec.hostname),
            cmd: Some(spec.command),
            env: Some(spec.env.iter().map(|(name, value)| format!("{name}={value}")).collect()),
            labels: Some(self.labels()),
            open_stdin: Some(true),
            stop_timeout: NO_GRACE,
            host_config: Some(host),
            networking_config: network.zip(spec.host).map(|(network, host)| network.place(host)),
            ..Default::default()
        };
        let docker = &self.engine.docker;
        docker.create_container(Some(CreateContainerOptionsBuilder::new().name(&name).build()), body).await?;
        Ok(docker.start_container(&name, None).await?)
    }

    pub async fn limit_memory(&self, hostname: &str, mib: Option<u32>) -> Result<()> {
        let limits = NodeLimits::on(self.host())?.lowered_to(mib);
        within(CALL_DEADLINE, self.engine.docker.update_container(&self.container_name(hostname), limits)).await
    }

    /// SIGKILL to everything in it. Returns when it has stopped.
    pub async fn kill(&self, hostname: &str) -> Result<()> {
        let options = StopContainerOptionsBuilder::new().t(0).build();
        within(CALL_DEADLINE, self.engine.docker.stop_container(&self.container_name(hostname), Some(options))).await
    }

    /// Starts a container that was killed.
    pub async fn restart(&self, hostname: &str) -> Result<Stdio> {
        within(CALL_DEADLINE, self.engine.docker.start_container(&self.container_name(hostname), None)).await?;
        self.attach(hostname).await
    }

    /// Removes one container. Its disk goes with the run.
    pub async fn discard(&self, hostname: &str) -> Result<()> {
        let remove = async { unless(404, self.engine.remove_container(&self.container_name(hostname)).await) };
        within(CALL_DEADLINE, remove).await.with_context(|| format!("cannot remove {hostname}"))
    }

    async fn create_disk(&self, name: &str, bytes: u64) -> Result<()> {
        let options =
            [("type", "tmpfs".to_owned()), ("device", "tmpfs".to_owned()), ("o", format!("size={bytes},mode=755"))];
        self.create_volume(name, options.into_iter().map(|(key, value)| (key.to_owned(), value)).collect()).await
    }

    /// Podman leaves the labels off a volume that it makes for a container's mount.
    pub(super) async fn create_volume(&self, name: &str, options: HashMap<String, String>) -> Result<()> {
        let request = VolumeCreateRequest {
            name: Some(name.to_owned()),
            labels: Some(self.labels()),
            driver_opts: Some(options),
            ..Default::default()
        };
        Ok(self.engine.docker.create_volume(request).await.map(drop)?)
    }

    pub(super) async fn attach(&self, hostname: &str) -> Result<Stdio> {
        // Podman looks for Ctrl-P, Ctrl-Q even without a terminal, and the relay's stream is binary.
        let options =
            AttachContainerOptionsBuilder::new().stdin(true).stdout(true).stream(true).detach_keys("").build();
        let name = self.container_name(hostname);
        let attached = within(CALL_DEADLINE, self.engine.docker.attach_container(&name, Some(options))).await?;
        let output = attached.output.map_ok(LogOutput::into_bytes).map_err(std::io::Error::other).boxed();
        Ok(Stdio { input: attached.input, output })
    }

    /// Removes everything that carries the run's label.
    pub async fn remove(&self) -> Result<()> {
        let remove = async {
            // The sweep would go on trying an engine that has gone.
            let answers = self.engine.docker.ping().await;
            self.finish_creations().await;
            answers?;
            self.engine.sweep(&self.id).await
        };
        within(REMOVAL_DEADLINE, remove).await.context("cannot remove the run's containers; try `rollproof clean`")
    }

    /// Leaves everything as it is when this process ends, and marks it so that `clean` spares it.
    pub async fn keep(&self) -> Result<()> {
        self.finish_creations().await;
        // A container's labels cannot be changed, so an empty volume has the mark.
        let labels = self.labels().into_iter().chain([(KEPT_LABEL.to_owned(), String::new())]).collect();
        let name = Some(self.container_name("Kept"));
        let request = VolumeCreateRequest { name, labels: Some(labels), ..Default::default() };
        within(CALL_DEADLINE, self.engine.docker.create_volume(request)).await.map(drop)
    }

    async fn finish_creations(&self) {
        self.creations.close();
        let _ = tokio::time::timeout(REMOVAL_DEADLINE / 2, self.creations.wait()).await;
    }
}

/// A container's output is its agent's channel, which the engine need not keep a copy of.
pub(super) fn no_log() -> HostConfigLogConfig {
    HostConfigLogConfig { typ: Some("none".into()), config: None }
}

pub(super) fn volume_mount(volume: String, path: String, read_only: bool) -> Mount {
    Mount {
        typ: Some(MountType::VOLUME),
        source: Some(volume),
        target: Some(path),
        read_only: Some(read_only),
        volume_options: Some(MountVolumeOptions { no_copy: Some(true), ..Default::default() }),
        ..Default::default()
    }
}
