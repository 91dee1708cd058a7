//! Containers, networks and volumes, through the engine's API alone.

mod endpoint;
mod host;
mod image_container;
mod limits;
mod network;
mod owner;
mod privilege;
mod relay;
mod sandbox;
mod ssh;
mod sweep;
mod transport;

use std::io::ErrorKind;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use bollard::Docker;
use bollard::errors::Error;

use rollproof_agent::wait::within;
use rollproof_core::text::cause;

use crate::environment::setting;
use endpoint::{Address, Endpoint};

pub(crate) use endpoint::config_folder;
pub use host::{Cgroups, EngineHost, EngineKind};
pub use image_container::{ImageContainerSpec, NodeImageOptions};
pub use network::Traffic;
pub use relay::Relay;
pub use sandbox::{ContainerSpec, Disk, Ownership, Sandbox, Stdio};
pub use sweep::RunState;

/// On every container, network and volume of a run, with the run's id. Clean-up needs no other state.
pub const RUN_LABEL: &str = "rollproof.run";

const ANSWER_DEADLINE: Duration = Duration::from_secs(15);
/// A CI job starts beside its engine, and dockerd waits 16 s before it listens on plain TCP.
const START_DEADLINE: Duration = Duration::from_secs(45);

#[derive(Clone)]
pub struct Engine {
    pub docker: Docker,
    pub host: EngineHost,
    endpoint: Endpoint,
}

impl Engine {
    pub async fn connect() -> Result<Self> {
        let endpoint = Endpoint::find(setting, Path::exists)?;
        Self::reach(endpoint.clone()).await.map_err(|error| {
            anyhow!(
                "no container engine answers at {endpoint}: {}\n  help: start Docker and check that `docker info` works for \
                 this user; for Podman, run `systemctl --user start podman.socket`",
                cause(&error)
            )
        })
    }

    async fn reach(endpoint: Endpoint) -> Result<Self> {
        let (unpinned, began) = (transport::client(&endpoint.address)?, Instant::now());
        let (may_be_starting, mut announced) = (matches!(endpoint.address, Address::Tcp { .. }), false);
        let docker = loop {
            match within(ANSWER_DEADLINE, transport::pin_version(unpinned.clone())).await {
                Err(error) if may_be_starting && is_refusal(&error) && began.elapsed() < START_DEADLINE => {
                    if !std::mem::replace(&mut announced, true) {
                        tracing::warn!("waiting for the engine at {endpoint} to start");
                    }
                    tokio::time::sleep(Duration::from_millis(500)).await;
                }
                pinned => break pinned?,
            }
        };
        let (version, info) =
            within(ANSWER_DEADLINE, futures::future::try_join(docker.version(), docker.info())).await?;
        Ok(Self { docker, host: EngineHost::of(&version, &info), endpoint })
    }

    /// How many its containers can use. It counts those of its machine, whatever the CPU quota, and ours is the only
    /// quota that shows. On one machine, as in a CI job, that is the engine's too.
    pub fn processors(&self) -> usize {
        let is_local = matches!(self.endpoint.address, Address::Unix(_));
        let ours = std::thread::available_parallelism().ok().filter(|_| is_local);
        ours.map_or(self.host.processors, |ours| self.host.processors.min(ours.get()))
    }

    pub fn memory_mib(&self) -> usize {
        usize::try_from(self.host.memory >> 20).unwrap_or_default()
    }

    /// `None` if the engine does not have it.
    pub async fn image_id(&self, name: &str) -> Option<String> {
        self.docker.inspect_image(name).await.ok()?.id
    }

    /// Such as `Docker 20.10.24 at unix:///var/run/docker.sock, API 1.41, cgroup v1, 2 CPUs, 23.5 GiB`.
    pub fn describe(&self) -> String {
        let EngineHost { kind, version, is_rootless, cgroups, memory, .. } = &self.host;
        format!(
            "{}{kind:?} {version} at {}, API {}, {cgroups}, {} CPUs, {:.1} GiB",
            if *is_rootless { "rootless " } else { "" },
            self.endpoint,
            self.docker.client_version(),
            self.processors(),
            *memory as f64 / f64::from(1 << 30)
        )
    }
}

fn is_refusal(error: &anyhow::Error) -> bool {
    error.root_cause().downcast_ref::<std::io::Error>().is_some_and(|it| it.kind() == ErrorKind::ConnectionRefused)
}

/// Whether the engine answered a request, and would not do it.
pub fn is_declined(error: &anyhow::Error) -> bool {
    error.chain().any(|cause| cause.downcast_ref().and_then(status_of).is_some())
}

fn status_of(error: &Error) -> Option<u16> {
    match error {
        Error::DockerResponseServerError { status_code, .. } => Some(*status_code),
        _ => None,
    }
}

fn unless(status: u16, result: Result<(), Error>) -> Result<(), Error> {
    result.or_else(|error| if status_of(&error) == Some(status) { Ok(()) } else { Err(error) })
}
